-- The part of a config that describes rotary positions, and how config.json spells it.
local tl, host = ...
local check, helpers = host.load("arguments/check"), host.load("common/helpers")
local fields, Reader = host.load("models/fields"), host.load("models/reader")
local rope = {}

local positive, count = check.positive, check.count
local ORIGINAL = "original_max_position_embeddings"

local FACTOR = { "factor", "factor", positive }
local ORIGINAL_POSITIONS = { "original_positions", ORIGINAL, count }
local ATTENTION_FACTOR = { "attention_factor", "attention_factor", positive, optional = true }
local FRACTION = {
  "fraction", "partial_rotary_factor", check.numbers("above 0 and at most 1", function(n) return n > 0 and n <= 1 end),
  optional = true,
}

-- The fields of each kind of scaling.
local SCALINGS = {
  default = {},
  linear = { FACTOR },
  proportional = { { "factor", "factor", positive, 1 } },
  dynamic = { FACTOR, ORIGINAL_POSITIONS },
  llama3 = {
    FACTOR, ORIGINAL_POSITIONS,
    { "low_freq_factor", "low_freq_factor", positive },
    { "high_freq_factor", "high_freq_factor", positive },
  },
  yarn = {
    FACTOR, ORIGINAL_POSITIONS, ATTENTION_FACTOR,
    { "beta_fast", "beta_fast", positive, 32 },
    { "beta_slow", "beta_slow", positive, 1 },
    { "truncate", "truncate", check.boolean, true },
    { "mscale_all_dim", "mscale_all_dim", check.number, optional = true }, -- DeepSeek scales its scores by it too.
  },
  longrope = {
    FACTOR, ORIGINAL_POSITIONS, ATTENTION_FACTOR,
    { "short_factor", "short_factor", check.list(positive) },
    { "long_factor", "long_factor", check.list(positive) },
  },
}

local TYPE = fields.one_of(helpers.sorted_keys(SCALINGS))

local function fields_of(kind, options)
  local theta = options.theta_in_table or options.theta or 10000
  local common = { { "type", "rope_type", TYPE, kind }, { "theta", "rope_theta", positive, theta } }
  if options.fraction then table.insert(common, FRACTION) end
  return helpers.joined(common, SCALINGS[kind])
end

local function log_of_stretch(factor) return math.max(math.log(factor), 0) end

---A checked and complete copy of a config's `rope`.
---@param given table
---@param key string its name, for errors
---@param options RopeOptions
---@return table
function rope.checked(given, key, options)
  local kind = check.argument("models.config", key .. ".type", given.type or "default", TYPE)
  local result = fields.checked(given, fields_of(kind, options), key .. ".")
  if kind == "yarn" then
    result.attention_factor = result.attention_factor or 1 + 0.1 * log_of_stretch(result.factor)
  elseif kind == "longrope" then
    local growth = log_of_stretch(result.factor) / math.log(result.original_positions)
    result.attention_factor = result.attention_factor or math.sqrt(1 + growth)
  end
  if result.fraction == 1 then result.fraction = nil end
  return result
end

local function are_numbers(...)
  for i = 1, select("#", ...) do
    if type((select(i, ...))) ~= "number" then return false end
  end
  return true
end

local function read_yarn(given)
  local result = given.left
  for _, key in ipairs { "beta_fast", "beta_slow", "mscale", "mscale_all_dim" } do
    if Reader.is_falsy(result[key]) then result[key] = nil end
  end
  result.truncate = given:flag("truncate", true)

  local mscale, mscale_all_dim = given:optional("mscale"), result.mscale_all_dim
  if result.attention_factor ~= nil or not mscale or not mscale_all_dim then return end
  if not are_numbers(result.factor, mscale, mscale_all_dim) then
    given.fail("factor, mscale and mscale_all_dim must be numbers")
  end
  local growth = 0.1 * log_of_stretch(result.factor)
  result.attention_factor = (1 + mscale * growth) / (1 + mscale_all_dim * growth)
end

---Translates one object of parameters. What is left of it keeps its name, and is checked with the rest of the config.
---@param given Reader
---@param outer { theta: number, positions: integer, original_positions: integer?, fraction: number?, aliases: table? }
---@return table
function rope.translated(given, outer)
  local result = given.left
  local kind, older_kind = given:value("rope_type"), given:optional("type")
  kind = kind or older_kind
  result.type = (outer.aliases or {})[kind or ""] or kind
  result.theta = given:value("rope_theta", outer.theta)
  result.fraction = given:optional("partial_rotary_factor", outer.fraction)

  -- These divide the frequencies among the axes of an image, whose positions are all one for text.
  given:take("mrope_section")
  given:take("mrope_interleaved")

  -- The theta of the parameters wins over the outer one, but the outer original length wins over theirs.
  local original = given:value(ORIGINAL, outer.positions)
  if result.type == "dynamic" then
    result.original_positions = outer.positions
  elseif result.type == "llama3" or result.type == "yarn" or result.type == "longrope" then
    result.original_positions = outer.original_positions or original
  end

  local may_derive_factor = result.type == "longrope" or result.type == "yarn" and tl.json.is_null(result, "factor")
  if may_derive_factor and result.factor == nil and are_numbers(outer.positions, result.original_positions) then
    result.factor = outer.positions / result.original_positions
  end
  if result.type == "yarn" then read_yarn(given) end
  if result.type == "llama3" and are_numbers(result.low_freq_factor, result.high_freq_factor) then
    -- With the two the wrong way round, there is no band between slowed and unchanged frequencies.
    result.high_freq_factor = math.max(result.high_freq_factor, result.low_freq_factor)
  end
  return result
end

---The inverse of `translated`.
---@param checked table
---@return table
function rope.parameters(checked)
  local json = {}
  for _, field in ipairs(fields_of(checked.type, { fraction = true })) do json[field[2]] = checked[field[1]] end
  if checked.type == "dynamic" then json[ORIGINAL] = nil end -- Transformers takes max_position_embeddings for it.
  return json
end

---@class RopeOptions
---@field key? string "rope" by default.
---@field theta? number The default; 10,000 if it is not given.
---@field theta_in_table? number The default in a table, if it is another.
---@field fraction? number The default of partial_rotary_factor. Without it, the whole of each head rotates.
---@field original_positions? integer The default of the outer original_max_position_embeddings.
---@field default? table What a config.json with no parameters has.
---@field aliases? table<string, string> Older names of kinds of scaling.

local function read(file, config, options)
  local scaling, parameters = file:take("rope_scaling"), file:optional("rope_parameters")
  local object = not Reader.is_falsy(scaling) and scaling or parameters or helpers.merged(options.default or {})
  local has_own_theta = type(object) == "table" and object.rope_theta ~= nil
  if has_own_theta then file:take("rope_theta") end
  local result = rope.translated(file:inner(object, "rope_parameters"), {
    theta = not has_own_theta and file:value("rope_theta", options.theta) or nil,
    positions = config.positions,
    original_positions = file:optional(ORIGINAL, options.original_positions),
    fraction = file:optional("partial_rotary_factor", options.fraction),
    aliases = options.aliases,
  })
  if result.fraction == 1 and not options.fraction then result.fraction = nil end
  if result.fraction and not options.fraction then
    file.fail("partial_rotary_factor = %s is not supported for this architecture", tl.json.encode(result.fraction))
  end
  return result
end

---The field of a config for `rope_parameters`, or the older `rope_theta` and `rope_scaling`.
---@param options RopeOptions
---@return Field
function rope.field(options)
  local field = { options.key or "rope", false, check.table, {} }
  function field.read(file, config) return read(file, config, options) end
  function field.finish(given, key) return rope.checked(given, key, options) end
  function field.write(json, value)
    json.rope_parameters = rope.parameters(value)
    if options.fraction then json.rope_parameters.partial_rotary_factor = value.fraction or 1 end
    if options.original_positions then json[ORIGINAL] = value.original_positions end
  end
  return field
end

return rope
