-- luacheck: ignore

---What the devices counted during one run. The first two figures are those of the worst device.
---@class Measurement
---@field peak_bytes integer The most that it held at once.
---@field comm_bytes integer What it received.
---@field devices table<string, { peak_bytes: integer, comm_bytes: integer }> Each device that took part, by name.
local Measurement = {}

---Runs `f(...)` as `tl.jit` would, while each device counts the memory and traffic that `tl.simulate` predicts.
---The results of `f` follow.
---@param f function
---@param ... any
---@return Measurement
---@return any ...
function tl.measure(f, ...) end
