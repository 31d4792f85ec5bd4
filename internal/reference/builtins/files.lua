-- luacheck: ignore

---Reads a tensor from a .npy file, or a flat table of them by path from a .npz or .safetensors file.
---@param path string
---@param options? { attr: DistAttr|table|nil } with dist-attrs, each device reads only its block
---@return any
function tl.load(path, options) end

---Writes a tensor to a .npy file, or a tree to a .npz or .safetensors file. A failure leaves the old file whole.
---@param path string
---@param tree Tree
function tl.save(path, tree) end

---The paths of the files in a folder and in all folders under it, in order of their names.
---@param folder string
---@return string[]
function tl.list_files(folder) end

---The value of a JSON text. A null is `tl.json.null` in a list, and reads as nil in an object. A whole number that a
---Lua number would round is an int64.
---@param text string
---@return any
function tl.json.decode(text) end

---The value of a JSON file, as `tl.json.decode` gives it.
---@param path string
---@return any
function tl.json.load(path) end

---A value as JSON, with tensors as nested lists. An empty table is `[]`, unless it was decoded from `{}`.
---@param value any
---@return string
function tl.json.encode(value) end

---Whether a key of a decoded object or list is null, and not merely missing.
---@param object table
---@param key string|integer
---@return boolean
function tl.json.is_null(object, key) end

---The class of `tl.json.null`.
---@class Null

---What a null in a JSON list becomes. `tl.json.encode` writes it as null anywhere.
---@type Null
tl.json.null = nil

---A whole number that a Lua number would round. It has `==`, `..` and `tostring`, and `tl.tensor` takes it exactly.
---@class Int64
local Int64 = {}

---The nearest Lua number.
---@return number
function Int64:tonumber() end

---The nearest Lua number, for code that turns tensors and their elements alike into plain Lua values.
---@return number
function Int64:totable() end
