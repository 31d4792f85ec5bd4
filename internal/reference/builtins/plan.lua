-- luacheck: ignore

---The layouts of a function's arguments and ops. It prints as a chunk of Lua that returns it.
---@class ShardingPlan
---@field mesh Mesh
---@field attrs table The arguments, with a dist-attr in place of each tensor. A loaded plan has none.
---@field report Report What `tl.simulate` says of the applied function. A loaded plan has none.
local ShardingPlan = {}

---The function, sharded and jitted. It takes plain or sharded arguments.
---@param f? function by default the one that was planned
---@return function
function ShardingPlan:apply(f) end

---Chooses the dist-attr of every value of `f`, for the least predicted time within a device's memory.
---By default `mesh` is the best one over all devices, and `memory_limit` their capacity in bytes.
---@param f function|Computation
---@param args table a list of its arguments, which may be abstract
---@param options? { mesh: Mesh|string?, memory_limit: number? }
---@return ShardingPlan
function tl.plan(f, args, options) end

---Makes a plan of the table that one prints.
---@param layouts { version: integer, mesh: Mesh|string, args: table, ops: table? }
---@return ShardingPlan
function tl.load_plan(layouts) end
