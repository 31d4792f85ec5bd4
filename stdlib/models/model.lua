-- Makes the table that `tl.models.load` and `tl.models.new` return.
local tl, host = ...
local arguments, new_network = host.load("models/arguments"), host.load("models/network")
local lazily = host.load("common/lazily")
local splits, weights = host.load("parallel/splits"), host.load("models/weights")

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
    local results = { network.forward(params, as_batch(ids), inputs) }
    return unpack(tl.tree.map(function(x) return is_one_row and x:squeeze(0) or x end, results))
  end
end

local function add_generation(model, network, read_params)
  local generator = lazily(function() return host.load("models/generate")(model, network) end)
  model.generate = host.strict("model.generate", function(params, prompts, count, options)
    return generator().generate(read_params("model.generate", params), prompts, count, options)
  end)
  model.cache = host.strict("model.cache", function() return generator().new_cache() end)
end

local function add_retrieval(model, network, read_params, network_options)
  local embed = lazily(function() return host.load("models/embed")(model, network_options) end)
  local rerank = lazily(function() return host.load("models/rerank")(model, network) end)
  model.embed = host.strict("model.embed", function(params, texts, options)
    return embed()(read_params("model.embed", params), texts, options)
  end)
  model.rerank = host.strict("model.rerank", function(params, query, documents, options)
    return rerank()(read_params("model.rerank", params), query, documents, options)
  end)
end

-- A tokenizer takes a while to read, and a program that has ids needs none.
local function with_lazy_tokenizer(model)
  local tokenizer = lazily(function()
    if model.folder then return tl.tokenizer.load(model.folder) end
    host.fail("model.tokenizer", "a model from tl.models.new has none; set model.tokenizer = tl.tokenizer.load(source)")
  end)
  local function index(self, key)
    if key ~= "tokenizer" then return nil end
    self.tokenizer = tokenizer()
    return self.tokenizer
  end
  return setmetatable(model, { __index = index })
end

---@param config ModelConfig
---@param options { dtype: string, plan: Plan|false, recompute: boolean, folder: string?, abstract: boolean? }
---@param fill fun(definition: Definition, params: table): table turns abstract parameters into those of the model
---@return Model
return function(config, options, fill)
  local plan = options.plan
  local network_options = { hooks = plan and hooks_of(plan), recompute = options.recompute, dtype = options.dtype }
  local network = new_network(config, network_options)
  local definition, read_params = network.definition, arguments.params_reader(network)
  splits.declare(definition)
  local abstract = weights.abstract(definition.root, options.dtype)
  local model = {
    config = config,
    folder = options.folder,
    params = fill(definition, plan and plan:params(abstract) or abstract),
    forward = host.strict("model.forward", forward_of(network, read_params)),
    lora = host.strict("model.lora", function(source)
      return host.load("models/lora")(network, read_params, options, source)
    end),
  }
  add_generation(model, network, read_params)
  add_retrieval(model, network, read_params, network_options)
  return with_lazy_tokenizer(model)
end
