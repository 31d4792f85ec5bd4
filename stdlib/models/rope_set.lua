-- The fields of a config whose kinds of layer have rotary positions of their own, nested in `rope_parameters`.
local _, host = ...
local check, helpers = host.load("arguments/check"), host.load("common/helpers")
local rope = host.load("models/rope")

---@class RopeSetOptions
---@field [integer] { key: string, name: string, default: table } Our key, the file's name, and the default `rope`.
---@field fraction? number The default of partial_rotary_factor in a file's parameters that have no scaling.
---@field whole_heads? boolean The architecture cannot rotate only a fraction of a head.
---@field older? fun(file: Reader, config: table, parameters: table?): table? Nests those of a file that does not.

local function read(file, config, options)
  local nested = file:optional("rope_parameters")
  if options.older then nested = options.older(file, config, nested) end
  local by_name = file:inner(nested or {}, "rope_parameters")
  for _, member in ipairs(options) do
    local parameters = by_name:optional(member.name)
    if parameters then
      local given = file:inner(parameters, "rope_parameters." .. member.name)
      local own = rope.translated(given, { theta = member.default.theta, positions = config.positions })
      local is_scaled = (own.type or "default") ~= "default"
      if not is_scaled then own.fraction = own.fraction or options.fraction end
      config[member.key] = own
    end
  end
  if next(by_name.left) then file.fail("rope_parameters has %s, which is no type of layer", (next(by_name.left))) end
end

local function field_of(member, takes_fraction)
  local field = { member.key, false, check.table, member.default }
  function field.finish(given, key)
    return rope.checked(given, key, { theta = member.default.theta, fraction = takes_fraction and 1 or nil })
  end
  function field.write(json, own)
    local parameters = rope.parameters(own)
    if takes_fraction then parameters.partial_rotary_factor = own.fraction or 1 end
    json.rope_parameters = helpers.merged(json.rope_parameters or {}, { [member.name] = parameters })
  end
  return field
end

---@param options RopeSetOptions
---@return Field[]
return function(options)
  local fields = {}
  for i, member in ipairs(options) do fields[i] = field_of(member, not options.whole_heads) end
  fields[1].read = function(file, config)
    read(file, config, options)
    return config[options[1].key]
  end
  return fields
end
