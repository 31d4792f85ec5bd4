-- luacheck: ignore

---Returns a function that does what `f` does, under a name by which reports and profiles rank its time and memory.
---Its gradient counts too. Inside another scope the name is a path, like "attention/norm".
---@generic F: function
---@param name string
---@param f F
---@return F
function tl.scope(name, f) end

---What `tl.simulate` predicts of one run. Sizes are those of the worst device.
---@class Report
---@field backend string
---@field devices integer
---@field step_seconds number The sum of the next three, which are those of the device that computes longest.
---@field compute_seconds number
---@field exposed_seconds number Its waits for its own collectives.
---@field idle_seconds number Its waits for other devices.
---@field bubble_seconds number The part of those that is a pipeline's bubble.
---@field launch_seconds number The part in which it waits for the host to launch kernels.
---@field blocks { scope: string, seconds: number }[] Its compute time by `tl.scope`, the slowest first.
---@field lines ScriptLine[] The same by script line.
---@field comm_seconds number All its collectives, hidden or not.
---@field program string? The name of a StableHLO module, and otherwise nil.
---@field settings table? Those of an estimate, and otherwise nil.
---@field tokens_per_second number? That of an estimate, and otherwise nil.
---@field parameters integer? Of an estimate's model, or those that a gradient is taken by.
---@field active_parameters integer? Those that a token meets, in a mixture of experts.
---@field training TrainingBudget? That of an estimate with `tokens`, and otherwise nil.
---@field flops number
---@field mfu number From 0 to 1.
---@field peak_bytes integer Of live tensors.
---@field reserved_bytes integer What the framework's allocator takes from the device to hold them.
---@field runtime_bytes integer What the driver and the collectives take besides.
---@field capacity_bytes integer
---@field fits boolean Whether the reserved bytes and the runtime's are within the capacity.
---@field memory table<string, integer> The peak, by what the bytes are for.
---@field fullest_device string The one with that peak.
---@field largest { what: string, scope: string, where: string, bytes: integer }[] The lines that own most of the peak.
---@field comm_bytes number What the worst device receives.
---@field collectives Collective[]
---@field advice Advice[] Empty unless it does not fit, or waits for much of its step.
---@field notes string[]
---@field parts PartCost[] One layer of each part of a pipeline.
---@field meshes { names: string[], shape: integer[], links: string[], first: string }[]
---@field timeline Lane[] A lane for each class of device.
local Report = {}

---All the fields as a plain table, with the same contents as a saved .json file.
---@return table
function Report:totable() end

---Writes a page (.html), JSON (.json) or a trace for Perfetto (.trace.json).
---@param path string
function Report:save(path) end

---@class Collective
---@field kind string
---@field axes string[]
---@field bytes number
---@field count integer
---@field seconds number
---@field scope string
---@field where string
---@field why string

---The kernels of one op at one script line.
---@class ScriptLine
---@field scope string
---@field where string
---@field what string
---@field count integer
---@field seconds number The next two are parts of it.
---@field backward_seconds number
---@field recomputed_seconds number
---@field allocated_bytes integer? In a profile, what they asked for.
---@field fused string[]? In a profile, the other lines whose ops they compute.

---@class Advice
---@field problem "memory"|"bubble"|"launches"|"communication"|"idle"|"layouts"
---@field cause string
---@field try string
---@field axes string[] Those whose collectives take longest.
---@field changes table The settings of an estimate to change, if another estimate has shown that they help.
---@field constraints { where: string, what: string, spec: string }[]? Those to add to a JAX program.

---@class TrainingBudget
---@field tokens number
---@field steps number
---@field days number
---@field device_hours number
---@field price number That of the cluster, for a device and an hour; 0 if it has none.
---@field cost number

---@alias PartCost { forward_seconds: number, backward_seconds: number, kept_bytes: integer }

---@alias Lane { device: string, events: table[], memory: table[], peak_bytes: integer }

---Calls `f(...)`, and measures its real time and memory by script line and by kernel. Tracing, compiling and Lua are
---counted apart. The flag `--profile` does so for a whole script.
---@param f function
---@param ... any
---@return Profile
---@return any ... The results of `f`.
function tl.profile(f, ...) end

---What `tl.profile` has measured.
---@class Profile
---@field seconds number The time on the clock, and the sum of the next six.
---@field lua_seconds number The script, and all that it calls which runs no program.
---@field tracing_seconds number With the Lua of the traced functions.
---@field compiling_seconds number
---@field dispatch_seconds number What running programs take outside their kernels and collectives.
---@field kernel_seconds number
---@field collective_seconds number
---@field blocks { scope: string, seconds: number }[] The last two by `tl.scope`, the slowest first.
---@field lines ScriptLine[] The same by script line.
---@field kernels { what: string, count: integer, seconds: number, allocated_bytes: integer }[] The same by op.
---@field calls ProfiledCall[] Tracing, compiling and dispatch by script line.
---@field peak_bytes integer The most that one program held, with its arguments.
---@field largest { what: string, scope: string, where: string, bytes: integer }[] The lines that own most of the peak.
---@field allocated_bytes integer The total that kernels asked for.
---@field heap_bytes integer The most that the process was seen to have on its heap.
---@field notes string[]
---@field timeline Lane[]
local Profile = {}

---@return table
function Profile:totable() end

---Writes a page (.html), a trace for Perfetto (.trace.json), or JSON (.json).
---@param path string
function Profile:save(path) end

---@class ProfiledCall
---@field where string
---@field traces integer
---@field runs integer
---@field tracing_seconds number
---@field compiling_seconds number
---@field dispatch_seconds number
