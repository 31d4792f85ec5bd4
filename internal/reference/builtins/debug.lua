-- luacheck: ignore

---Is `print`, but inside `jit`, `grad`, `vmap`, a loop, a branch or `shard_map` it prints the values of its tensors
---each time the program comes to it.
---@param ... any
function tl.debug.print(...) end

---Calls `f(...)` with the values of the tensors among its arguments, each time the program comes to it.
---@param f function
---@param ... any
function tl.debug.callback(f, ...) end

---Returns `x`, and prints the label and the gradient that comes back through the result.
---@generic T: Tree
---@param label string
---@param x T
---@return T
function tl.debug.print_gradient(label, x) end

---Returns `x`, and calls `f` with the gradient that comes back through the result.
---@generic T: Tree
---@param f fun(gradient: T)
---@param x T
---@return T
function tl.debug.on_gradient(f, x) end

---Makes it an error to compute a NaN, or an infinity from finite values. The error names the op, its line, its pass
---and its inputs. With `infinity = false` only a NaN stops. The flag `--stop-on-nan` turns it on for a whole script.
---@param on? boolean True by default.
---@param options? { infinity?: boolean }
function tl.debug.stop_on_nan(on, options) end
