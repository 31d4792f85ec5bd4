-- luacheck: ignore

---An op that a script or a host has defined. Call it like any other.
---@class CustomOp
---@overload fun(...: any): any
local CustomOp = {}

---The work of a custom op, as one kernel.
---@class OpCost
---@field flops? number Its arithmetic.
---@field bytes? number Its memory traffic. By default it reads its arguments and writes its results once.
---@field vector? boolean The flops are not those of the matrix units.

---Defines an op. With a rule in `spmd`, `forward` runs on each device's blocks, and otherwise on replicated inputs.
---`grad(dy, y, ...)` returns a gradient or nil for each argument; without it, `forward` is differentiated.
---`cost(...)` returns an `OpCost` for abstract arguments; without it, a prediction prices the ops of `forward`.
---@param name string
---@param definition? { forward: function?, grad: function?, spmd: ShardingRule|string|function|nil, cost: function? }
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

---Sets or removes the function that states its cost.
---@param cost? fun(...: any): OpCost
---@return CustomOp
function CustomOp:set_cost(cost) end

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
