-- Takes keys out of an object of a config.json, so that what is left at the end is what nobody understood. As in
-- transformers, a null is not the same as a missing key.
local tl, host = ...
local excerpt = host.load("models/python_json").excerpt
local NULL = tl.json.null

---@class Reader
---@field left table What has not been taken.
---@field fail fun(message: string, ...) Stops with an error that names the file.
local Reader = {}
Reader.__index = Reader

---@param object table
---@param ignore string[] keys that read as missing
---@param fail fun(message: string, ...)
---@return Reader
function Reader.new(object, ignore, fail)
  local gone = {}
  for _, key in ipairs(ignore) do
    object[key], gone[key] = nil, true
  end
  return setmetatable({ left = object, gone = gone, ignore = ignore, fail = fail }, Reader)
end

---What Python's `if` takes as false.
---@param value any
---@return boolean
function Reader.is_falsy(value)
  if type(value) ~= "table" then return not value or value == NULL or value == 0 or value == "" end
  if next(value) then return false end
  local text = tl.json.encode(value) -- Unlike `next`, this sees a key that is null.
  return text == "{}" or text == "[]"
end

---A reader of an object within this one.
---@param object any
---@param key string its name, for an error
---@return Reader
function Reader:inner(object, key)
  if type(object) ~= "table" or #object > 0 then
    self.fail("%s must be an object, got %s", key, excerpt(object))
  end
  return Reader.new(object, self.ignore, self.fail)
end

---The value of a key: nil if it is missing, and `tl.json.null` if it is null.
---@param key string
---@return any
function Reader:take(key)
  local value = self.left[key]
  if tl.json.is_null(self.left, key) and not self.gone[key] then value = NULL end
  self.left[key] = nil
  return value
end

---A key that may be missing, but not null.
---@param key string
---@param default any
---@return any
function Reader:value(key, default)
  local value = self:take(key)
  if value == NULL then self.fail("%s cannot be null", key) end
  if value == nil then return default end
  return value
end

---The same, and it must be of a kind.
---@param key string
---@param kind Kind
---@param default any
---@return any
function Reader:checked(key, kind, default) return self:of_kind(key, kind, self:value(key, default)) end

---Gives back the value of a key, unless it is there and not of a kind.
---@param key string
---@param kind Kind
---@param value any
---@return any
function Reader:of_kind(key, kind, value)
  if value == nil then return nil end
  local wanted, path, part = kind(value)
  if not wanted then return value end
  if path then key, value = key .. path, part end
  self.fail("%s must be %s, got %s", key, wanted, excerpt(value))
end

---A key for which null means "none", whatever its default.
---@param key string
---@param default any
---@return any
function Reader:optional(key, default)
  local value = self:take(key)
  if value == NULL then return nil end
  if value == nil then return default end
  return value
end

---A switch. Null is off, even where the default is on.
---@param key string
---@param default? boolean
---@return boolean
function Reader:flag(key, default)
  local value = self:optional(key, default) or false
  if type(value) ~= "boolean" then self.fail("%s must be true or false, got %s", key, excerpt(value)) end
  return value
end

return Reader
