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

---The value of a JSON text.
---@param text string
---@return any
function tl.json.decode(text) end

---The value of a JSON file.
---@param path string
---@return any
function tl.json.load(path) end

---A value as JSON, with tensors as nested lists.
---@param value any
---@return string
function tl.json.encode(value) end
