-- Makes the table that `tl.models.load` and `tl.models.new` return.
local tl, host = ...
local arguments, new_network = host.load("models/arguments"), host.load("models/network")
local splits, weights = host.load("parallel/splits"), host.load("models/weights")

---@class Model
---@field config ModelConfig
---@field params table `embed`, a list of `layers`, and `head`
---@field folder? string Where it was loaded from.
---@field tokenizer table Read from that folder on first use.
---@field forward fun(params: table, ids: Tensor|table, options: table?): Tensor The logits, or what the task gives.
---@field generate fun(params: table, ids: Tensor|table, count: integer, options: table?): Tensor `ids` and what follows

local function hooks_of(plan)
  return {
    residual = function(x) return plan:residual(x) end,
    layer_input = function(x) return plan:layer_input(x) end,
  }
end

local function forward_of(network, read_params)
  local name = "model.forward"
  return function(params, ids, options)
    params, ids = read_params(name, params), arguments.ids(name, ids)
    options = host.options(name, options, { mask = false, types = false })
    local is_one_row = ids:rank() == 1
    local function as_batch(x) return is_one_row and x:unsqueeze(0) or x end
    local inputs = {}
    for key, dtype in pairs { mask = "bool", types = "i32" } do
      if not rawequal(options[key], false) then
        inputs[key] = as_batch(arguments.for_each_id(name, key, options[key], ids)):cast(dtype)
      end
    end
    local result = network.forward(params, as_batch(ids), inputs)
    return is_one_row and result:squeeze(0) or result
  end
end

local function generate_of(network, read_params)
  local generate = host.load("models/generate")(network)
  return function(params, ids, count, options)
    params, ids = read_params("model.generate", params), arguments.ids("model.generate", ids)
    if ids:rank() == 2 then return generate(params, ids, count, options) end
    return generate(params, ids:unsqueeze(0), count, options):squeeze(0)
  end
end

-- A tokenizer takes a while to read, and a program that has ids needs none.
local LAZY_TOKENIZER = {}

function LAZY_TOKENIZER.__index(model, key)
  if key ~= "tokenizer" then return nil end
  if not model.folder then
    host.fail("model.tokenizer", "a model from tl.models.new has none; set model.tokenizer = tl.tokenizer.load(source)")
  end
  model.tokenizer = tl.tokenizer.load(model.folder)
  return model.tokenizer
end

---@param config ModelConfig
---@param options { dtype: string, plan: Plan|false, recompute: boolean, folder: string? }
---@param fill fun(definition: Definition, params: table): table turns abstract parameters into those of the model
---@return Model
return function(config, options, fill)
  local plan = options.plan
  local network = new_network(config, { hooks = plan and hooks_of(plan), recompute = options.recompute })
  local definition, read_params = network.definition, arguments.params_reader(network)
  splits.declare(definition)
  local abstract = weights.abstract(definition.root, options.dtype)
  local model = {
    config = config,
    folder = options.folder,
    params = fill(definition, plan and plan:params(abstract) or abstract),
    forward = host.strict("model.forward", forward_of(network, read_params)),
    generate = host.strict("model.generate", generate_of(network, read_params)),
  }
  return setmetatable(model, LAZY_TOKENIZER)
end
