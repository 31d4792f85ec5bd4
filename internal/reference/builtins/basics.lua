---@meta
-- The files of this folder declare the functions and classes of tl that are written in Go, other than the ops of
-- the table. To add one, write its comment and an empty function, and run `go generate ./...`. They are never run.
-- luacheck: ignore

---A tensor, or what `tl.tensor` makes one of.
---@alias TensorLike Tensor|number|boolean|table

---A tensor, or nested tables of them, in the order list part, then sorted keys.
---@alias Tree Tensor|table

---An immutable array: concrete, sharded, traced or abstract. The operators + - * / % ^ are elementwise. `x[i]`
---indexes axis 0, from 0, and `x[{0, {1, -1}, {}}]` takes an index, a range and all.
---@class Tensor
---@operator add(TensorLike): Tensor
---@operator sub(TensorLike): Tensor
---@operator mul(TensorLike): Tensor
---@operator div(TensorLike): Tensor
---@operator mod(TensorLike): Tensor
---@operator pow(TensorLike): Tensor
---@operator unm: Tensor
local Tensor = {}

---The size of each axis of the whole tensor.
---@return integer[]
function Tensor:shape() end

---The type of the elements.
---@return DType
function Tensor:dtype() end

---The number of axes.
---@return integer
function Tensor:rank() end

---The size of an axis, or the number of elements.
---@param axis? integer
---@return integer
function Tensor:size(axis) end

---Where the tensor is, such as "gpu:0". For a sharded one, the first device of its mesh; for one without values, nil.
---@return string?
function Tensor:device() end

---The axes from minor to major, as they are stored.
---@return integer[]
function Tensor:layout() end

---The one element, as a Lua number or boolean, or as an int64 where a number would round it.
---@return any
function Tensor:item() end

---The elements as nested lists or, for a 0-d tensor, the one element.
---@return any
function Tensor:totable() end

---The elements as little-endian bytes, in row-major order.
---@return string
function Tensor:bytes() end

---The flat list of the elements in memory order.
---@return any[]
function Tensor:storage() end

---The layout over a mesh, or nil for a plain tensor.
---@return DistAttr?
function Tensor:dist_attr() end

---Each device's block, in mesh order.
---@return Tensor[]
function Tensor:shards() end

---A tensor of any size that has no values and takes no memory. Ops on it give abstract tensors, and `tl.simulate`
---takes it as an argument.
---@param shape integer[]
---@param dtype? DType "f32" by default
---@param attr? DistAttr
---@return Tensor
function tl.abstract(shape, dtype, attr) end

---A sharded tensor from each device's block, in mesh order. Replicas must agree.
---@param blocks Tensor[]
---@param attr DistAttr
---@return Tensor
function tl.from_shards(blocks, attr) end

---Restarts the random stream. Values depend only on the seed and the order of calls.
---@param seed integer
function tl.random.seed(seed) end

---The state of the random stream, a 0-d u64 that can be saved with a checkpoint.
---@return Tensor
function tl.random.state() end

---Goes back to a state from `tl.random.state`, or to the whole number that JSON made of one.
---@param state Tensor|integer|Int64
function tl.random.set_state(state) end

---Monotonic seconds since the runtime began.
---@return number
function tl.clock() end

---The text of one page of the manual, or of all.
---@param page? string
---@return string
function tl.manual(page) end

---Prints help on a function, a table of tl, a value or a word. The command also has it as the global `help`.
---@param topic? any
function tl.help(topic) end
