-- luacheck: ignore

---Compiles `f`, and again whenever the types of its tensors, or any other argument or variable that it reads, have
---changed. Make a changing number a 0-d tensor. The memory of a donated argument may be reused, and using it again
---is an error.
---@generic F: function
---@param f F
---@param options? { donate: integer[]? } arguments count from 0
---@return F
function tl.jit(f, options) end

---A function that returns the gradient of `f`'s first result by its first argument, a tree,
---and then its further results.
---@param f function
---@return function
function tl.grad(f) end

---As `tl.grad`, with the value of `f` before the gradient.
---@param f function
---@return function
function tl.value_and_grad(f) end

---A function that applies `f` to each index along an axis of its arguments, and stacks the results. It batches the ops,
---and is not a loop. Each example has its own random draws, branches and number of iterations.
---@param f function
---@param options? { in_axes: MappedAxes?, out_axes: MappedAxes? }
---@return function
function tl.vmap(f, options) end

---One axis for all arguments or results, by default 0, or a list with one for each. False is for one that all the
---examples share.
---@alias MappedAxes integer|false|(integer|false)[]

---Forward mode: the first result of `f(unpack(primals))`, its derivative along the tangents, and any further results.
---@param f function
---@param primals any[] the arguments, which are trees of floats
---@param tangents any[] one like each of those
---@return Tree value
---@return Tree tangent
---@return any ...
function tl.jvp(f, primals, tangents) end

---Reverse mode: the first result of `f(...)`, its pullback, and any further results. The pullback maps a tree like that
---result to a gradient for each argument.
---@param f function
---@param ... any trees of floats
---@return Tree value
---@return fun(cotangent: Tree): ... pullback
---@return any ...
function tl.vjp(f, ...) end

---A function that returns the derivative of `f`'s first result by its first argument, and then its further results.
---That of a tensor y by a tensor x has the axes of y and then those of x. Trees nest in that order too.
---@param f function
---@return function
function tl.jacobian(f) end

---The Jacobian of the Jacobian: for a 0-d result, the matrix of second derivatives.
---@param f function
---@return function
function tl.hessian(f) end

---A function like `f` whose backward pass recomputes its activations instead of keeping them. `keep` is asked
---about each matmul and attention in order, with the name of its call and its number from 1, and may spare it.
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

---@class SimulateOptions
---@field backend? string|Backend
---@field stack? table
---@field remedies? boolean
---@field timeline? boolean
---@field own_layouts? boolean Lay a StableHLO module out as tlua does to run it, and not as XLA would.

---Predicts the time, memory and traffic of `f(...)` on the backend.
---It computes no values, so arguments may be abstract.
---A table may come before `f`, with a `backend`, the switches of a `stack`, and false for `remedies` or `timeline`.
---@param f function
---@param ... any
---@return Report
---@overload fun(options: SimulateOptions, f: function, ...): Report
function tl.simulate(f, ...) end

---`f(...)` if the condition is true, and otherwise `g(...)`. Both must return alike.
---@param condition Tensor|boolean
---@param f function
---@param g function
---@param ... any
---@return any ...
function tl.cond(condition, f, g, ...) end

---Replaces the state by `body(state)` while `cond(state)` is true. It has a `tl.jvp`, but no gradient.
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
