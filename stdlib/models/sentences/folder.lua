-- Reads what sentence-transformers keeps beside a model: modules.json, the folders of its modules, and its settings.
local tl, host = ...
local check, helpers = host.load("arguments/check"), host.load("common/helpers")
local pooling = host.load("models/sentences/pooling")
local folder = {}

local NAME = "model.embed"

local function fail(path, message, ...) host.fail(NAME, path .. ": " .. message:format(...)) end

-- A file that is not there reads as an empty table.
local function read_json(path, kind)
  if not host.exists(path) then return {} end
  return check.argument(NAME, path, tl.json.load(path), kind)
end

local function needed(path)
  if not host.exists(path) then fail(path, "it is missing, though modules.json lists its module") end
  return path
end

-- "torch.nn.modules.activation.Tanh" is a Tanh.
local function class_name(path) return path:match("[^.]*$") end

local ACTIVATIONS = {
  Identity = function(x) return x end, Tanh = tl.tanh, Sigmoid = tl.sigmoid, ReLU = tl.relu, GELU = tl.gelu,
  SiLU = tl.silu,
}

---@param name string of the caller
---@param class string one of PyTorch's, with its package
---@return fun(x: Tensor): Tensor
function folder.activation(name, class)
  return ACTIVATIONS[class_name(class)] or host.fail(name, host.unknown("activation", class_name(class), ACTIVATIONS))
end

-- Older files have a switch for each mode. The vectors of several modes are joined in this order.
local POOLING_SWITCHES = {
  { "pooling_mode_cls_token", "cls" },
  { "pooling_mode_max_tokens", "max" },
  { "pooling_mode_mean_tokens", "mean" },
  { "pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens" },
  { "pooling_mode_weightedmean_tokens", "weightedmean" },
  { "pooling_mode_lasttoken", "lasttoken" },
}

local function read_pooling(path)
  local config, modes = read_json(needed(path), check.table), {}
  for _, switch in ipairs(POOLING_SWITCHES) do
    if config[switch[1]] then table.insert(modes, switch[2]) end
  end
  if config.pooling_mode then modes = tl.tree.leaves(config.pooling_mode) end
  for _, mode in ipairs(modes) do
    if not pooling[mode] then fail(path, "%s", host.unknown("pooling mode", tostring(mode), pooling)) end
  end
  return #modes > 0 and modes or { "mean" }, config.include_prompt ~= false
end

local function read_weights(path, names)
  local stored, tensors = tl.load(needed(path .. "/model.safetensors")), {}
  for i, name in ipairs(names) do tensors[i] = stored[name] or fail(path, "the weight %s is missing", name) end
  return unpack(tensors)
end

-- What may follow the pooling. Each reads its folder, and returns a function of the vectors, [texts, width].
local STEPS = {}

local DENSE = check.fields {
  activation_function = check.optional(check.text),
  module_input_name = check.optional(host.load("models/fields").one_of { "sentence_embedding" }),
  module_output_name = check.optional(host.load("models/fields").one_of { "sentence_embedding" }),
}

function STEPS.Dense(path)
  local config = read_json(needed(path .. "/config.json"), DENSE)
  local activation = folder.activation(NAME, config.activation_function or "Tanh")
  local weight = read_weights(path, { "linear.weight" })
  local bias = config.bias ~= false and read_weights(path, { "linear.bias" }) or 0
  local needs_projection = config.use_residual and weight:size(0) ~= weight:size(1)
  local projection = needs_projection and read_weights(path, { "residual.weight" })
  return function(x)
    local y = activation(tl.einsum("ti,oi->to", x, weight) + bias)
    if not config.use_residual then return y end
    return y + (projection and tl.einsum("ti,oi->to", x, projection) or x)
  end
end

function STEPS.LayerNorm(path)
  local scale, bias = read_weights(path, { "norm.weight", "norm.bias" })
  return function(x) return tl.layer_norm(x, scale, bias) end
end

function STEPS.Normalize()
  return function(x) return x / tl.linalg.norm(x, 1, { keepdims = true }):maximum(1e-12) end
end

function STEPS.Dropout() return ACTIVATIONS.Identity end

local MODULES = check.list(check.fields { type = check.text, path = check.optional(check.text) })

local function read_modules(path) return read_json(path .. "/modules.json", MODULES) end

---Whether a folder holds a model for sentence embeddings.
---@param path string
---@return boolean
function folder.has_pooling(path)
  local second = read_modules(path)[2]
  return second ~= nil and class_name(second.type) == "Pooling"
end

local TRANSFORMER = check.fields {
  max_seq_length = check.optional(check.count), do_lower_case = check.optional(check.boolean),
}

local SETTINGS = check.fields {
  prompts = check.optional(check.values(check.text)),
  default_prompt_name = check.optional(check.text),
  activation_fn = check.optional(check.text),
}

---@class SentenceSettings
---@field max_length integer? The most tokens of a text.
---@field lowercase boolean?
---@field prompts table<string, string> Texts to put before a query, a document and so on.
---@field default_prompt string? The name of one.
---@field activation string? A cross-encoder's.

---@param path string?
---@return SentenceSettings
function folder.settings(path)
  if not path then return { prompts = {} } end
  local transformer = read_json(path .. "/sentence_bert_config.json", TRANSFORMER)
  local settings = read_json(path .. "/config_sentence_transformers.json", SETTINGS)
  return {
    max_length = transformer.max_seq_length,
    lowercase = transformer.do_lower_case,
    prompts = settings.prompts or {},
    default_prompt = settings.default_prompt_name,
    activation = settings.activation_fn,
  }
end

---@class SentenceModules
---@field modes string[] Of pooling.
---@field pools_prompt boolean Whether the tokens of a prompt count.
---@field steps (fun(x: Tensor): Tensor)[]

---@param path string
---@return SentenceModules? modules nil if the folder lists none
function folder.modules(path)
  local listed, file = read_modules(path), path .. "/modules.json"
  if #listed == 0 then return nil end
  if class_name(listed[1].type) ~= "Transformer" or not folder.has_pooling(path) then
    fail(file, "the first two modules must be a Transformer and a Pooling")
  end
  local function path_of(module)
    if not (module.path or ""):find("^[%w_%-]*$") then fail(file, "%q is not the name of a folder", module.path) end
    return path .. "/" .. (module.path or "")
  end
  local modules = { steps = {} }
  modules.modes, modules.pools_prompt = read_pooling(path_of(listed[2]) .. "/config.json")
  for i = 3, #listed do
    local class = class_name(listed[i].type)
    local read = STEPS[class] or fail(file, "the module %s is not supported after a Pooling; these are: %s",
      listed[i].type, table.concat(helpers.sorted_keys(STEPS), ", "))
    table.insert(modules.steps, read(path_of(listed[i])))
  end
  return modules
end

return folder
