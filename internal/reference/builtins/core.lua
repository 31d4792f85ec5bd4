---@meta
-- The files of this folder declare the functions and classes of tl that are written in Go, other than the ops of
-- the table. To add one, write its comment and an empty function, and run `go generate ./...`. They are never run.
-- luacheck: ignore

---@alias DType "bool"|"i8"|"i16"|"i32"|"i64"|"u8"|"u16"|"u32"|"u64"|"f16"|"bf16"|"f32"|"f64"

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

---The one element, as a Lua number or boolean.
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

---Goes back to a state from `tl.random.state`.
---@param state Tensor
function tl.random.set_state(state) end

---A tree like the first, of `f` applied to the matching leaves of each.
---@param f fun(leaf: any, ...: any): any
---@param tree Tree
---@param ... Tree
---@return any
function tl.tree.map(f, tree, ...) end

---As `tl.tree.map`, but `f` first gets the leaf's path, such as "blocks.0.q".
---@param f fun(path: string, leaf: any, ...: any): any
---@param tree Tree
---@param ... Tree
---@return any
function tl.tree.map_with_path(f, tree, ...) end

---The list of a tree's leaves.
---@param tree Tree
---@return any[]
function tl.tree.leaves(tree) end

---A tree's leaves by path, such as "blocks.0.q".
---@param tree Tree
---@return table<string, any>
function tl.tree.flatten(tree) end

---The inverse of `tl.tree.flatten`.
---@param flat table<string, any>
---@return any
function tl.tree.unflatten(flat) end

---Compiles `f`, once for each combination of shapes, dtypes, devices, dist-attrs and non-tensor arguments. Pass a
---changing number as a 0-d tensor. The memory of a donated argument may be reused, and using it again is an error.
---@generic F: function
---@param f F
---@param options? { donate: integer[]? } arguments count from 0
---@return F
function tl.jit(f, options) end

---A function that returns the gradient of `f`'s first result by its first argument, a tree, and then its further results.
---@param f function
---@return function
function tl.grad(f) end

---As `tl.grad`, with the value of `f` before the gradient.
---@param f function
---@return function
function tl.value_and_grad(f) end

---A function like `f` whose backward pass recomputes its activations instead of keeping them. `keep` is asked
---about each matrix product and attention in turn, with the name of its call and its number from 1, and may spare it.
---@generic F: function
---@param f F
---@param options? { keep: fun(name: string, number: integer): boolean }
---@return F
function tl.checkpoint(f, options) end

---Records `f(...)` as a computation, without running it.
---@param f function
---@param ... any
---@return Computation
function tl.trace(f, ...) end

---Predicts the time, memory and traffic of `f(...)` on the backend. It computes no values, so arguments may be abstract.
---A table may come before `f`, with a `backend`, the switches of a `stack`, and false for `remedies` or `timeline`.
---@param f function
---@param ... any
---@return Report
---@overload fun(options: { backend: string|Backend|nil, stack: table?, remedies: boolean?, timeline: boolean? }, f: function, ...): Report
function tl.simulate(f, ...) end

---`f(...)` if the condition is true, and otherwise `g(...)`. Both must return alike.
---@param condition Tensor|boolean
---@param f function
---@param g function
---@param ... any
---@return any ...
function tl.cond(condition, f, g, ...) end

---Replaces the state by `body(state)` while `cond(state)` is true. It has no gradient.
---@param cond fun(state: any): Tensor
---@param body fun(state: any): any
---@param state Tree|number
---@return any
function tl.while_loop(cond, body, state) end

---Calls `f(carry, x)` for each slice of `xs` along axis 0. It gives the next carry and a `y`, and those are stacked.
---@param f fun(carry: any, x: any): any, any
---@param carry Tree|number
---@param xs? Tree
---@param options? { length: integer?, reverse: boolean? }
---@return any carry
---@return any ys
function tl.scan(f, carry, xs, options) end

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

---A backend, and whether programs may run on it.
---@class Client
local Client = {}

---A client of a backend, by default the current one. A compile-only client refuses to execute.
---@param options? { kind: "local"|"compile_only"|nil, backend: string|Backend|nil }
---@return Client
function tl.client(options) end

---The backend.
---@return Backend
function Client:backend() end

---A builder of a computation for this client.
---@param name? string
---@return Builder
function Client:builder(name) end

---Compiles a computation for the backend.
---@param computation Computation
---@return Executable
function Client:compile(computation) end

---Runs a computation on a list of arguments, which must be on its devices already.
---@param computation Computation|Executable
---@param arguments? Tree[]
---@return any ...
function Client:execute(computation, arguments) end

---Copies a tensor to the host.
---@param x Tensor
---@return Tensor
function Client:transfer(x) end

---A compiled computation. Call it to run it.
---@class Executable
---@overload fun(...: any): any

---A program. Call it to run it, or print it to read it.
---@class Computation
---@overload fun(...: any): any
local Computation = {}

---An abstract tensor for each parameter.
---@return Tensor[]
function Computation:parameters() end

---The text of one device's program, with its collectives.
---@return string
function Computation:partitioned() end

---The devices of the parameters and results, and the copies between devices.
---@return { parameters: string[], results: string[], copies: { from: string, to: string, where: string }[] }
function Computation:placement() end

---Builds a computation from parameters and constants, to which ops apply as to any tensor.
---@class Builder
local Builder = {}

---A builder for the current backend.
---@param name? string
---@return Builder
function tl.builder(name) end

---A constant, as `tl.tensor` makes.
---@param data TensorLike
---@param dtype? DType
---@return Tensor
function Builder:constant(data, dtype) end

---A parameter. They count from 0.
---@param number integer
---@param shape integer[]
---@param dtype? DType
---@param name? string
---@param attr? DistAttr
---@return Tensor
function Builder:parameter(number, shape, dtype, name, attr) end

---Random numbers from `low` up to but not including `high`.
---@param low Tensor|number
---@param high Tensor|number
---@param shape integer[]
---@return Tensor
function Builder:rng_uniform(low, high, shape) end

---Normally distributed numbers.
---@param mean Tensor|number
---@param std Tensor|number
---@param shape integer[]
---@return Tensor
function Builder:rng_normal(mean, std, shape) end

---Whether a value depends on no parameter and no random value.
---@param value Tensor
---@return boolean
function Builder:is_constant(value) end

---Computes a constant value, on cpu:0.
---@param value Tensor
---@param options? { layout: integer[]? } the axes from minor to major
---@return Tensor
function Builder:compute_constant(value, options) end

---The computation that has these results.
---@param ... Tree
---@return Computation
function Builder:build(...) end

---An op that a script or a host has defined. Call it like any other.
---@class CustomOp
---@overload fun(...: any): any
local CustomOp = {}

---Defines an op. With a rule in `spmd`, `forward` runs on each device's blocks, and otherwise on replicated inputs.
---`grad(dy, y, ...)` returns a gradient or nil for each argument; without it, `forward` is differentiated.
---@param name string
---@param definition? { forward: function?, grad: function?, spmd: ShardingRule|string|function|nil }
---@return CustomOp
function tl.define_op(name, definition) end

---The custom op with a name, or nil.
---@param name string
---@return CustomOp?
function tl.op(name) end

---The name.
---@return string
function CustomOp:name() end

---The sharding rule, or nil.
---@return ShardingRule?
function CustomOp:spmd_rule() end

---Sets or removes the sharding rule.
---@param rule? ShardingRule|string|function
---@return CustomOp
function CustomOp:set_spmd_rule(rule) end

---Sets or removes the function that computes the op.
---@param forward? function
---@return CustomOp
function CustomOp:set_forward(forward) end

---Sets or removes the gradient.
---@param grad? function
---@return CustomOp
function CustomOp:set_grad(grad) end

---How an op's arguments and results may be split over a mesh.
---@class ShardingRule

---The sharding rule of a built-in op, for a custom op to use.
---@param name string
---@return ShardingRule
function tl.spmd.rule(name) end

---A sharding rule from factors, such as "m k, k n -> m n". "..." stands for any leading axes. A factor that no result
---has is reduced, and those in `whole` are never split.
---@param factors string
---@param options? { whole: string[]?, reduce: "sum"|"max"|"min"|"prod"|nil }
---@return ShardingRule
function tl.spmd.factors(factors, options) end

---The dist-attrs that an op needs of its tensor arguments, and those of its results.
---@param op string|CustomOp
---@param ... any the op's arguments
---@return table inputs
---@return DistAttr[] outputs
function tl.spmd.infer(op, ...) end

---As `tl.spmd.infer`, but from the dist-attrs that the results should have.
---@param op string|CustomOp
---@param outputs DistAttr[]
---@param ... any the op's arguments
---@return table inputs
---@return DistAttr[] outputs
function tl.spmd.infer_backward(op, outputs, ...) end

---Tries an op under every sharding on small meshes, against the whole result.
---@param op string|CustomOp
---@param ... any the op's arguments
---@return boolean ok
---@return string? counterexample
function tl.spmd.verify(op, ...) end

---Runs `f(...)` sharded and whole side by side, and returns its results. An error names the first op that differs.
---@param f function
---@param ... any
---@return any ...
function tl.spmd.check(f, ...) end

---A function that runs `body` on each device's blocks of its arguments. The devices exchange data only through `tl.comm`.
---@param body function
---@param inputs DistAttr|table a dist-attr, or a tree of them, for each argument
---@param outputs DistAttr|table the same for each result
---@return function
function tl.shard_map(body, inputs, outputs) end

---Values that must share a device.
---@class Domain

---The unification by which the planner chooses devices.
---@class SetOfDomains
local SetOfDomains = {}

---An empty set of device domains.
---@return SetOfDomains
function tl.domains() end

---A new domain whose device is open.
---@return Domain
function SetOfDomains:free() end

---The domain of a device, written type[:id][/scope].
---@param device string
---@return Domain
function SetOfDomains:for_device(device) end

---The domain of a value of a builder or a trace.
---@param value Tensor
---@return Domain
function SetOfDomains:for_value(value) end

---The domain of the op that made a value, as a function.
---@param value Tensor
---@return Domain
function SetOfDomains:for_callee(value) end

---The domain of a function.
---@param parameters Domain[]
---@param result Domain
---@return Domain
function SetOfDomains:func(parameters, result) end

---Joins two domains. If they conflict it returns nil and changes nothing.
---@param a Domain
---@param b Domain
---@return Domain?
function SetOfDomains:unify(a, b) end

---The device of a domain or of its result, or nil while that is open.
---@param domain Domain
---@return string?
function SetOfDomains:device(domain) end

---The partitions of a shape.
---@class PartitionIterator
local PartitionIterator = {}

---How many pieces to cut each axis into, outermost first, for at most `target` in all.
---@param shape integer[]
---@param target integer
---@param options? { layout: integer[]? } the axes from minor to major; row-major by default
---@return integer[]
function tl.partition.assign(shape, target, options) end

---The partitions of a shape whose outer axes are cut into `counts` pieces.
---@param shape integer[]
---@param counts integer[]
---@param options? { layout: integer[]? } the axes from minor to major; row-major by default
---@return PartitionIterator
function tl.partition.iterator(shape, counts, options) end

---The number of partitions.
---@return integer
function PartitionIterator:count() end

---The start and size of a partition along each axis that is cut. Partitions count from 0.
---@param index integer
---@return integer[][]
function PartitionIterator:get(index) end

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

---@class PlotOptions
---@field title? string
---@field xlabel? string
---@field ylabel? string
---@field width? integer In pixels; 800 by default.
---@field height? integer In pixels; 500 by default.

---Draws curves to a .png or .svg file. A curve is a list of numbers, a vector, or `{ x = ..., y = ... }`. Give one
---curve, or a table of them by name.
---@param path string
---@param curves Tensor|table
---@param options? PlotOptions|{ log_y: boolean? }
function tl.plot.lines(path, curves, options) end

---Draws a matrix to a .png or .svg file, with row 0 on top and a colour bar.
---@param path string
---@param matrix Tensor|number[][]
---@param options? PlotOptions|{ min: number?, max: number?, rows: string[]?, columns: string[]? }
function tl.plot.heatmap(path, matrix, options) end
