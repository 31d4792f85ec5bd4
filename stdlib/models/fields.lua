-- The keys of a config. From a list of fields come the reading of config.json, the checking of a table, and the writing
-- of config.json.
local _, host = ...
local check, helpers = host.load("arguments/check"), host.load("common/helpers")
local activations = host.load("models/activations")

---`{ key, key in config.json, kind, default }`. The second may be a list, of which the first that a file has wins and
---the last is written, or false if only tables have the field.
---@class Field
---@field optional? boolean It may be null in a file or left out of a table, and is then nil whatever the default.
---@field never_null? boolean With `optional`: only a table may be without it.
---@field required? boolean A table must have it, whatever the default.
---@field per_layer? boolean It is a list with an entry for each layer.
---@field in_table? any The default in a table, if it is another.
---@field read? fun(file: Reader, config: table): any In place of a key of config.json. Earlier fields are in `config`.
---@field write? fun(json: table, value: any, config: table)
---@field finish? fun(value: any, key: string): any Checks the inside of a table, and gives a complete copy.

local fields = {
  count = check.count, size = check.size, positive = check.positive, boolean = check.boolean, list = check.list,
  table = check.table,
}

-- Lua loops run over these, so a slip of the finger must not make them endless.
local LIMITS = { layers = 4096, experts = 4096, head_dim = 65536 }

---Gives back the value of a key, unless it is too large.
---@param key string
---@param value any
---@return any
function fields.within_limit(key, value)
  if LIMITS[key] and type(value) == "number" and value > LIMITS[key] then
    host.fail("models.config", ("%s must be at most %d, got %s"):format(key, LIMITS[key], value))
  end
  return value
end

---The kind of a value that is one of some strings.
---@param names string[]
---@return Kind
function fields.one_of(names)
  return check.kind("one of " .. table.concat(names, ", "), function(value) return helpers.contains(names, value) end)
end

fields.activation = fields.one_of(helpers.sorted_keys(activations.by_name))

---A checked copy of a table, with the defaults of what it leaves out.
---@param given table
---@param list Field[]
---@param prefix? string for errors, such as "rope."
---@return table
function fields.checked(given, list, prefix)
  prefix = prefix or ""
  local known, result = {}, {}
  for _, field in ipairs(list) do known[field[1]] = true end
  for key in pairs(given) do
    local what = prefix:gsub("%.", " ") .. "key"
    if not known[key] then host.fail("models.config", host.unknown(what, tostring(key), known)) end
  end
  for _, field in ipairs(list) do
    local key, _, kind, default = unpack(field, 1, 4)
    local value = given[key]
    if value == nil and not field.optional and not field.required then value = field.in_table or default end
    if value ~= nil or not field.optional then
      check.argument("models.config", prefix .. key, value, kind)
      if field.finish then value = field.finish(value, prefix .. key) end
      result[key] = fields.within_limit(key, value)
    end
  end
  return result
end

---A list of fields with further ones. One with the key of an earlier one replaces it, or with no kind removes it.
---@param base Field[]
---@param further? Field[]
---@return Field[]
function fields.extended(base, further)
  local latest, list = {}, {}
  local all = helpers.joined(base, further or {})
  for _, field in ipairs(all) do latest[field[1]] = field end
  for _, field in ipairs(all) do
    local chosen = latest[field[1]]
    if chosen and chosen[3] then table.insert(list, chosen) end
    latest[field[1]] = nil
  end
  return list
end

local LLAMA = {
  layers = 32, hidden = 4096, ffn = 11008, heads = 32, vocab = 32000, positions = 2048, activation = "silu",
  norm_eps = 1e-6, tied = false, theta = 10000,
}

---The fields of a decoder that spells its config.json as Llama does.
---@param defaults? table transformers' defaults by our keys, where they are not Llama's, and `theta`
---@param further? Field[]
---@return Field[]
function fields.decoder(defaults, further)
  defaults = helpers.merged(LLAMA, defaults or {})
  return fields.extended({
    { "layers", "num_hidden_layers", check.count, defaults.layers, required = true },
    { "hidden", "hidden_size", check.count, defaults.hidden, required = true },
    { "ffn", "intermediate_size", check.count, defaults.ffn, required = true },
    { "heads", "num_attention_heads", check.count, defaults.heads, required = true },
    { "vocab", "vocab_size", check.count, defaults.vocab, required = true },
    { "kv_heads", "num_key_value_heads", check.count, defaults.kv_heads, optional = true },
    { "head_dim", "head_dim", check.count, defaults.head_dim, optional = true },
    { "positions", "max_position_embeddings", check.count, defaults.positions, optional = true, never_null = true },
    { "activation", "hidden_act", fields.activation, defaults.activation },
    { "norm_eps", "rms_norm_eps", check.positive, defaults.norm_eps },
    { "tied", "tie_word_embeddings", check.boolean, defaults.tied },
    { "causal", "is_causal", check.boolean, true },
    host.load("models/rope").field { theta = defaults.theta },
  }, further)
end

---A field that a config may have, with one of some values for each layer.
---@param key string
---@param name string in config.json
---@param values (string|number)[]
---@return Field
function fields.per_layer(key, name, values)
  return { key, name, check.list(fields.one_of(values)), optional = true, per_layer = true }
end

---Such a list from a shorter way to write it: "FS" with `{ F = "full", S = "shared" }` gives `{ "full", "shared" }`.
---What has no meaning stays, for the field's check to name it.
---@param short string|any[]
---@param meanings table
---@return any[]
function fields.spelled_out(short, meanings)
  local list = {}
  for i = 1, #short do
    local item = type(short) == "string" and short:sub(i, i) or short[i]
    list[i] = meanings[item] or item
  end
  return list
end

---The field `layer_types`, a list with the kind of each layer's attention.
---@param kinds? string[] "full_attention" and "sliding_attention" by default
---@return Field
function fields.layer_types(kinds)
  return fields.per_layer("layer_types", "layer_types", kinds or { "full_attention", "sliding_attention" })
end

---Such a list.
---@param layers integer
---@param has_window fun(index: integer): boolean of a layer, counted from 0
---@return string[]
function fields.sliding_where(layers, has_window)
  local types = {}
  for i = 1, layers do types[i] = has_window(i - 1) and "sliding_attention" or "full_attention" end
  return types
end

return fields
