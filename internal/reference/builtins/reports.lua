-- luacheck: ignore

---What `tl.simulate` predicts of one run. Sizes are those of the worst device.
---@class Report
---@field backend string
---@field devices integer
---@field step_seconds number
---@field compute_seconds number
---@field exposed_seconds number
---@field idle_seconds number
---@field comm_seconds number
---@field settings table Those of an estimate.
---@field tokens_per_second number That of an estimate.
---@field flops number
---@field mfu number From 0 to 1.
---@field peak_bytes integer
---@field capacity_bytes integer
---@field fits boolean
---@field memory table<string, integer> The peak, by what the bytes are for.
---@field largest { what: string, where: string, bytes: integer }[] The largest values that are alive at the peak.
---@field comm_bytes number What the worst device receives.
---@field collectives { kind: string, axes: string[], bytes: number, count: integer, seconds: number, where: string, why: string }[]
---@field notes string[]
---@field meshes table[]
---@field timeline table[]
local Report = {}

---The fields as a plain table.
---@return table
function Report:totable() end

---Writes the report to a file.
---@param path string
function Report:save(path) end
