-- luacheck: ignore

---Devices arranged along named axes.
---@class Mesh
local Mesh = {}

---A mesh from a text such as "dp=2,tp=4", or from its shape, the names of its axes and its device ids.
---@param description string|{ shape: integer[], names: string[]?, ids: integer[]? }
---@return Mesh
function tl.mesh(description) end

---The number of devices along each axis.
---@return integer[]
function Mesh:shape() end

---The names of the axes.
---@return string[]
function Mesh:names() end

---The device ids, in row-major order.
---@return integer[]
function Mesh:ids() end

---The number of devices along an axis, or in all.
---@param axis? string|integer
---@return integer
function Mesh:size(axis) end

---The mesh of the devices at one index of an axis.
---@param axis string|integer
---@param index integer
---@return Mesh
function Mesh:sub(axis, index) end

---The mesh of the devices at some indices of an axis, in their order. It keeps that axis.
---@param axis string|integer
---@param indices integer[]
---@return Mesh
function Mesh:pick(axis, indices) end

---A dist-attr from a text such as "-,x,y". It has an entry for each axis of the tensor: "-" is whole, "x" is split
---over that mesh axis, and "x*y" over both. `partial` lists the mesh axes with a reduction pending.
---@param spec string
---@param options? { partial: (string|integer)[]?, reduce: "sum"|"max"|"min"|"prod"|nil }
---@return DistAttr
function Mesh:spec(spec, options) end

---How a tensor is laid out over a mesh.
---@class DistAttr
local DistAttr = {}

---A dist-attr from numbers. `dims_mapping` has for each axis of the tensor -1, a mesh axis or a list of them.
---@param description { mesh: Mesh, dims_mapping: table, partial: table?, reduce: string?, dynamic_dims: boolean[]? }
---@return DistAttr
function tl.dist_attr(description) end

---The mesh.
---@return Mesh
function DistAttr:mesh() end

---The mesh axes with a reduction pending.
---@return integer[]
function DistAttr:partial() end

---For each axis of the tensor: -1, the mesh axis that splits it, or a list of several.
---@return (integer|integer[])[]
function DistAttr:dims_mapping() end

---The shape of one device's block of a tensor.
---@param shape integer[]
---@param id? integer the mesh's first device by default
---@return integer[]
function DistAttr:local_shape(shape, id) end

---A function that runs `body` on each device's blocks of its arguments.
---The devices exchange data only through `tl.comm`.
---@param body function
---@param inputs DistAttr|table a dist-attr, or a tree of them, for each argument
---@param outputs DistAttr|table the same for each result
---@return function
function tl.shard_map(body, inputs, outputs) end
