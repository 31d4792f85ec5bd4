-- Language models: GPT-2, Llama and Mixtral. The code is in the folder models.
local tl, host = ...
local check, type_text = host.load("arguments/check"), host.load("common/helpers").type_text
local config_of, transformer = host.load("models/config"), host.load("models/transformer")
local models = {}

local OPTIONS = {
  ignore = check.list(check.text), abstract = check.boolean,
  plan = check.kind("from tl.parallel.plan", function(v) return type(v) == "table" and host.callable(v.params) end),
}

local DTYPES = { f16 = true, bf16 = true, f32 = true, f64 = true }

---@class ModelConfig
---@field family "gpt"|"llama"|"mixtral"
---@field layers integer
---@field hidden integer
---@field ffn integer
---@field heads integer
---@field kv_heads integer
---@field head_dim integer
---@field vocab integer
---@field positions? integer
---@field experts? integer
---@field experts_per_token? integer
---@field activation string
---@field tied boolean
---@field attention_bias boolean
---@field mlp_bias? boolean
---@field norm_eps number
---@field rope? table
---@field window? integer
---@field attention_scale? number
---@field scale_by_layer boolean

---The checked and complete description of a model.
---@param model string|table a preset such as "llama3-8b", a config.json or its folder, or a table
---@param options? { ignore: string[]? } keys of config.json to pass over
---@return ModelConfig
function models.config(model, options)
  options = check.options("models.config", options, { ignore = {} }, OPTIONS)
  return config_of(model, options.ignore)
end

---@class Model
---@field config ModelConfig
---@field params table `embed`, `layers` and `head`. Each tensor of `layers` has a first axis of layers
---@field forward fun(params: table, ids: Tensor|table): Tensor The logits, with the axes of `ids` and one more
---@field generate fun(params: table, ids: Tensor|table, count: integer, options: table?): Tensor `ids` and what follows

-- The kind of the trees that have a tensor wherever this one has.
local function like(tree)
  if type(tree) ~= "table" then return check.tensor end
  local kinds = {}
  for key, part in pairs(tree) do kinds[key] = like(part) end
  return check.fields(kinds)
end

local function are_ids(x)
  if not check.is_tensor(x) or not x:dtype():find("^[iu]") then return false end
  return (x:rank() == 1 or x:rank() == 2) and x:size(-1) > 0
end

-- Calls a function of ids that are [batch, seq], though they may be given as lists, and as a single sequence.
local function on_batch(name, ids, f)
  if type(ids) == "table" then
    for _, id in ipairs(tl.tree.leaves(ids)) do
      if type(id) == "number" then check.argument(name, "each id", id, check.size) end
    end
    ids = tl.tensor(ids, "i32")
  end
  if not are_ids(ids) then
    local got = check.is_tensor(ids) and type_text(ids) or type(ids)
    host.fail(name, "ids must be integers, [batch, seq] or [seq], with at least one token; got " .. got)
  end
  if ids:rank() == 2 then return f(ids) end
  return f(ids:unsqueeze(0)):squeeze(0)
end

local TIED_OUTPUT = check.absent("the config has tied = true")

local function check_params(name, config, params, kind)
  if type(params) ~= "table" or not params.embed then
    host.fail(name, ("the first argument must be parameters, as in %s(model.params, ids)"):format(name))
  end
  check.argument(name, "params", params, kind)
  if config.tied then check.argument(name, "params.head.output", params.head.output, TIED_OUTPUT) end
end

-- `fill` turns abstract parameters into those of the model.
local function model_of(name, config, plan, dtype, fill)
  if not DTYPES[dtype] then host.fail(name, "dtype must be f16, bf16, f32 or f64, got " .. dtype) end

  local shapes = transformer.shapes(config)
  local function typed(x) return tl.abstract(x:shape(), dtype) end
  local function stacked(x) return tl.abstract({ config.layers, unpack(x:shape()) }, dtype) end
  local abstract = tl.tree.map(typed, { embed = shapes.embed, head = shapes.head })
  abstract.layers = tl.tree.map(stacked, shapes.layer)
  local hooks = plan and {
    residual = function(x) return plan:residual(x) end,
    layer_input = function(x) return plan:layer_input(x) end,
  }
  local PARAMS, generate_batch = like(abstract), host.load("models/generate")(config)

  local function forward(params, ids)
    check_params("model.forward", config, params, PARAMS)
    return on_batch("model.forward", ids, function(batch) return transformer.forward(params, batch, config, hooks) end)
  end

  local function generate(params, ids, count, options)
    check_params("model.generate", config, params, PARAMS)
    return on_batch("model.generate", ids, function(batch) return generate_batch(params, batch, count, options) end)
  end

  return {
    config = config,
    params = fill(plan and plan:params(abstract) or abstract),
    forward = host.strict("model.forward", forward),
    generate = host.strict("model.generate", generate),
  }
end

---A model with the weights that Hugging Face transformers saved in a folder: config.json, and
---model.safetensors or its parts. With a plan, each device reads a part of each tensor.
---@param folder string
---@param options? { dtype: string?, plan: Plan?, ignore: string[]? } f32 by default, whatever the files hold
---@return Model
function models.load(folder, options)
  options = check.options("models.load", options, { dtype = "f32", plan = false, ignore = {} }, OPTIONS)
  if type(folder) ~= "string" then host.fail("models.load", "the folder must be a string, got " .. type(folder)) end
  local config = config_of(folder .. "/config.json", options.ignore)
  return model_of("models.load", config, options.plan, options.dtype, function(params)
    return host.load("models/checkpoint")(folder, config, params)
  end)
end

local function initial(path, x)
  local init = tl.nn.init
  local is_matrix, is_scale = path:find("%.w$"), path:find("%.scale$")
  local fill = is_matrix and init.normal(0.02) or init.constant(is_scale and 1 or 0)
  return fill(x:shape(), { dtype = x:dtype(), attr = x:dist_attr() })
end

---An untrained model. Its weights are normal with std 0.02, or with `abstract` have no values and take no
---memory, for `tl.simulate`.
---@param model string|table as for `tl.models.config`
---@param options? { dtype: string?, plan: Plan?, abstract: boolean? }
---@return Model
function models.new(model, options)
  options = check.options("models.new", options, { dtype = "f32", plan = false, abstract = false }, OPTIONS)
  return model_of("models.new", config_of(model), options.plan, options.dtype, function(params)
    return options.abstract and params or tl.tree.map_with_path(initial, params)
  end)
end

return models
