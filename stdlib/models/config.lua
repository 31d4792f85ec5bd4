-- Checks the description of a model, and fills in what it leaves out.
local _, host = ...
local check = host.load("arguments/check")
local activations, presets = host.load("models/activations"), host.load("models/presets")
local hugging_face = host.load("models/hugging_face")

local function fail(message, ...) host.fail("models.config", message:format(...)) end

local function keys_of(t)
  local keys = {}
  for key in pairs(t) do keys[#keys + 1] = key end
  table.sort(keys)
  return keys
end

local positive, count, boolean, record = check.positive, check.count, check.boolean, check.table

local function one_of(t) return function(v) return not t[v] and "one of " .. table.concat(keys_of(t), ", ") end end

local function checked(given, key, kind, prefix)
  return check.argument("models.config", prefix .. key, given[key], kind)
end

-- Copies a table by lists of fields. A field is { key, kind }, with a default or marked as optional.
local function filled(given, prefix, ...)
  local result, known = {}, {}
  for _, fields in ipairs { ... } do
    for _, field in ipairs(fields) do known[field[1]] = field end
  end
  for key in pairs(given) do
    if not known[key] then fail("%s", host.unknown(prefix:gsub("%.", " ") .. "key", tostring(key), known)) end
  end
  for _, fields in ipairs { ... } do
    for _, field in ipairs(fields) do
      local key = field[1]
      result[key] = field.default
      local is_required = field.default == nil and not field.optional
      if given[key] ~= nil or is_required then
        result[key] = checked(given, key, field[2], prefix)
      end
    end
  end
  return result
end

local ROPES = {
  default = {},
  linear = { { "factor", positive } },
  llama3 = {
    { "factor", positive }, { "original_positions", count }, { "low_freq_factor", positive },
    { "high_freq_factor", positive },
  },
  yarn = {
    { "factor", positive }, { "original_positions", count }, { "attention_factor", positive, optional = true },
    { "beta_fast", positive, default = 32 }, { "beta_slow", positive, default = 1 },
    { "truncate", boolean, default = true },
  },
}

local function checked_rope(given)
  local kind = given.type == nil and "default" or checked(given, "type", one_of(ROPES), "rope.")
  local common = { { "type", one_of(ROPES), default = kind }, { "theta", positive, default = 10000 } }
  local rope = filled(given, "rope.", common, ROPES[kind])
  if kind == "yarn" and not rope.attention_factor then
    rope.attention_factor = 1 + 0.1 * math.max(math.log(rope.factor), 0)
  end
  return rope
end

local activation = one_of(activations)

local FAMILIES = {
  gpt = {
    { "activation", activation, default = "gelu_new" }, { "tied", boolean, default = true },
    { "attention_bias", boolean, default = true }, { "mlp_bias", boolean, default = true },
  },
  llama = {
    { "activation", activation, default = "silu" }, { "tied", boolean, default = false },
    { "attention_bias", boolean, default = false }, { "mlp_bias", boolean, default = false },
    { "rope", record, default = {} },
  },
  mixtral = {
    { "activation", activation, default = "silu" }, { "tied", boolean, default = false },
    { "attention_bias", boolean, default = false }, { "rope", record, default = {} },
    { "experts", count, default = 8 }, { "experts_per_token", count, default = 2 },
  },
}

local COMMON = {
  { "family", one_of(FAMILIES) }, { "layers", count }, { "hidden", count }, { "ffn", count }, { "heads", count },
  { "vocab", count }, { "kv_heads", count, optional = true }, { "head_dim", count, optional = true },
  { "positions", count, optional = true }, { "window", count, optional = true },
  { "norm_eps", positive, default = 1e-5 }, { "attention_scale", positive, optional = true },
  { "scale_by_layer", boolean, default = false },
}

-- Lua loops run over these, so a slip of the finger must not make them endless.
local LIMITS = { layers = 4096, experts = 4096, head_dim = 65536 }

local function normalised(given)
  local config = filled(given, "", COMMON, FAMILIES[checked(given, "family", one_of(FAMILIES), "")])
  config.kv_heads = config.kv_heads or config.heads
  config.head_dim = config.head_dim or config.hidden / config.heads
  config.rope = config.rope and checked_rope(config.rope)
  for key, limit in pairs(LIMITS) do
    if (config[key] or 0) > limit then fail("%s must be at most %d, got %s", key, limit, config[key]) end
  end
  if config.head_dim % 1 ~= 0 then
    fail("heads (%d) must divide hidden (%d), unless head_dim is given", config.heads, config.hidden)
  elseif config.heads % config.kv_heads ~= 0 then
    fail("kv_heads (%d) must divide heads (%d)", config.kv_heads, config.heads)
  elseif config.rope and config.head_dim % 2 ~= 0 then
    fail("rotary positions need an even head_dim, got %d", config.head_dim)
  elseif config.experts and config.experts_per_token > config.experts then
    fail("experts_per_token (%d) must be at most experts (%d)", config.experts_per_token, config.experts)
  end
  return config
end

---@param model string|table a preset, a path or a table
---@param ignore? string[] keys of config.json to pass over
---@return ModelConfig
return function(model, ignore)
  ignore = ignore or {}
  if #ignore > 0 and (type(model) == "table" or presets[model]) then
    fail("ignore lists keys of a config.json, so it does not apply to a preset or a table")
  end
  if type(model) == "table" then return normalised(model) end
  if type(model) ~= "string" then fail("a model is a preset, a path or a table, got %s", type(model)) end
  if presets[model] then return normalised(presets[model]) end
  local path = model:lower():find("%.json$") and model or model .. "/config.json"
  if path ~= model and not host.exists(path) then
    fail("%s; nor is there a file %s", host.unknown("preset", model, presets), path)
  end
  return normalised(hugging_face(path, ignore))
end
