-- Language models, built of blocks. The code is in the folder models.
local tl, host = ...
local check, merged = host.load("arguments/check"), host.load("common/helpers").merged
local config_of = host.load("models/config")
local models = {}

local OPTIONS = {
  ignore = check.list(check.text),
  abstract = check.boolean,
  recompute = check.boolean,
  dtype = host.load("models/fields").one_of { "f16", "bf16", "f32", "f64" },
  quantize = host.load("models/fields").one_of { "int8", "int4" },
  plan = check.kind("from tl.parallel.plan", function(v) return type(v) == "table" and host.callable(v.params) end),
}

local DEFAULTS = { dtype = "f32", plan = false, recompute = false, quantize = false }

---A family's file in stdlib/models/architectures lists its further keys.
---@class ModelConfig
---@field family string
---@field task string What `forward` gives: "lm" for logits, and "base" for the last hidden state.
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
---@field attention_bias? boolean
---@field mlp_bias? boolean
---@field norm_eps number
---@field rope? table
---@field window? integer
---@field attention_scale? number
---@field scale_by_layer? boolean
---@field causal? boolean
---@field labels? string[] The names of a classifier's outputs.
---@field quantization? string The format of the weights that a config.json describes.

---The checked and complete description of a model.
---@param model string|table a preset such as "llama3-8b", a config.json, its folder or cached name, or a table
---@param options? { ignore: string[]? } keys of config.json to pass over
---@return ModelConfig
function models.config(model, options)
  options = check.options("models.config", options, { ignore = {} }, OPTIONS)
  return config_of(model, options.ignore)
end

-- The model that `fill` gives the parameters of, for a definition and abstract ones. To quantise them, it is given
-- those of the plain model, and a function that converts each as it comes.
local function filled_model(config, options, fill)
  local new_model = host.load("models/model")
  if not options.quantize then return new_model(config, options, fill) end
  return new_model(merged(config, { quantization = options.quantize }), options, function(_, params)
    local plain = host.load("models/definition")(config)
    local abstract = host.load("models/weights").abstract(plain.root, options.dtype)
    return fill(plain, abstract, host.load("models/quantization").converter(plain, params))
  end)
end

local function check_stored_format(folder, stored, asked)
  if not host.load("models/quantization").is_supported(stored) then
    local problem = "%s: the weights are quantised as %s (quantization_config), which is not supported"
    host.fail("models.load", problem:format(folder, stored))
  elseif asked and asked ~= stored then
    local problem = "%s: the weights are quantised as %s already; for %s, load the original model"
    host.fail("models.load", problem:format(folder, stored, asked))
  end
end

---@class Model
---@field config ModelConfig
---@field params table `embed`, a list of `layers`, and `head`
---@field folder? string Where it was loaded from.
---@field tokenizer table Read from that folder on first use.
---@field forward fun(params: table, ids: Tensor|table, options: table?): Tensor The logits, or what the task gives.
---@field generate fun(params: table, prompts: any, count: integer, options: table?): any Ids, text or chat.
---@field cache fun(): table An empty cache, for `generate` to keep between calls.
---@field embed fun(params: table, texts: string|string[], options: table?): Tensor A vector for each text.
---@field rerank fun(params: table, query: string, documents: string[], options: table?): table[] The best first.
---@field lora fun(options: table|string|nil): table New adapters, or those that a folder holds.

---@class LoadOptions
---@field dtype? string "f32" by default, whatever the files hold.
---@field quantize? "int8"|"int4"
---@field plan? Plan
---@field recompute? boolean Activation checkpointing of each layer.
---@field task? string In place of that of the config.
---@field ignore? string[] Keys of config.json to pass over.

---A model with the weights that Hugging Face transformers saved: config.json, and model.safetensors or its parts.
---With a plan, each device reads a part of each tensor.
---The dtype is f32 by default. `quantize` is "int8" or "int4".
---@param source string a folder, or a name such as "Qwen/Qwen3-0.6B" that `tlua pull` has fetched
---@param options? LoadOptions
---@return Model
function models.load(source, options)
  options = check.options("models.load", options, merged(DEFAULTS, { ignore = {}, task = false }), OPTIONS)
  check.argument("models.load", "the source", source, check.text)
  local folder = host.model_folder(source)
  local config = config_of(folder .. "/config.json", options.ignore)
  -- Sentence-transformers saves an encoder without the head of pretraining that its config may still name.
  local lacks_head = config.task == "masked_lm" and host.load("models/sentences/folder").has_pooling(folder)
  if lacks_head then config.task = "base" end
  if options.task then config = config_of(merged(config, { task = options.task })) end
  if config.quantization then
    check_stored_format(folder, config.quantization, options.quantize)
    options.quantize = false
  end
  return filled_model(config, merged(options, { folder = folder }), function(definition, params, convert)
    return host.load("models/checkpoint")(folder, definition, params, convert)
  end)
end

local function initialised(definition, params, convert)
  local by_path = host.load("models/weights").by_path(definition.root)
  return tl.tree.map_with_path(function(path, x)
    local init = by_path[path].weight.init or tl.nn.init.normal(0.02)
    x = init(x:shape(), { dtype = x:dtype(), attr = x:dist_attr() })
    return convert and convert(path, x) or x
  end, params)
end

---An untrained model. Its matrices are normal with std 0.02, or with `abstract` have no values and take no
---memory, for `tl.simulate`.
---@param model string|table as for `tl.models.config`
---@param options? { dtype: string?, quantize: string?, plan: Plan?, recompute: boolean?, abstract: boolean? }
---@return Model
function models.new(model, options)
  options = check.options("models.new", options, merged(DEFAULTS, { abstract = false }), OPTIONS)
  local config = config_of(model)
  if host.load("models/quantization").is_supported(config.quantization) then
    options.quantize = options.quantize or config.quantization
  end
  if not options.abstract then return filled_model(config, options, initialised) end
  config.quantization = options.quantize or config.quantization
  return host.load("models/model")(config, options, function(_, params) return params end)
end

local MODEL = check.fields({ config = check.table, params = check.table }, "a model of tl.models")

---Writes a folder that transformers and `tl.models.load` read: config.json, model.safetensors with `model.params`,
---and the model's tokenizer and generation_config.json if it has them.
---@param folder string it is made if need be
---@param model Model
function models.save(folder, model)
  check.argument("models.save", "the folder", folder, check.text)
  check.argument("models.save", "model", model, MODEL)
  if folder == "" then host.fail("models.save", "the folder must have a name") end
  host.load("models/save")(folder, model)
end

---Parameters with a first axis of layers, as earlier releases saved them, in today's layout. Others stay as they are.
---@param params table or a tree like them, such as a moment of an optimiser
---@return table
function models.upgrade(params)
  check.argument("models.upgrade", "params", params, check.table)
  check.argument("models.upgrade", "params", params, check.tensors)
  local upgrade = host.load("models/upgrade")
  return upgrade.is_needed(params) and upgrade.params("models.upgrade", params) or params
end

---Adds a family of models, which `config`, `new`, `load`, `save`, `tl.estimate` and `tl.search` then know.
---@param describe fun(blocks: table, fields: table, decoder: table): table is given the parts to build it of
function models.register(describe)
  check.argument("models.register", "the argument", describe, check.callable)
  local architecture = describe(host.load("models/blocks"), host.load("models/fields"), host.load("models/decoder"))
  host.load("models/architectures").register(architecture)
end

return models
