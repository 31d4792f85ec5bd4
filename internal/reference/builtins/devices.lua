-- luacheck: ignore

---A set of devices: this machine, or a simulated cluster.
---@class Backend
local Backend = {}

---The backend with a name or in a `.json` file, or the current one.
---@param name? string|Backend
---@return Backend
function tl.backend(name) end

---Puts new tensors on a backend, such as "h100_8". Existing ones stay where they are, but `shard`
---takes those of "cpu" to this backend, and `tl.simulate` prices them on it.
---@param backend string|Backend
function tl.use_backend(backend) end

---@class ClusterDescription
---@field chip string
---@field devices? integer The chips of all slices.
---@field topology? string The chips of one slice, like "4x4x8".
---@field slices? integer
---@field network? string "infiniband", "ethernet" or "dcn".
---@field network_bandwidth? number In bytes a second for each chip.
---@field node_size? integer The chips in a node.
---@field price? number Of one device for an hour.

---A simulated backend.
---@param description ClusterDescription
---@return Backend
function tl.cluster(description) end

---Adds a chip to simulate, as in `tl.define_chip("mine", { like = "h100", memory = 96e9 })`.
---`tl.manual("clusters")` lists the figures, those of its links and network too. Among them may be the functions
---`compute(kernel, usual)` and `communicate(traffic, usual)`, which return the seconds of a kernel and of a collective.
---@param name string
---@param figures table<string, number|string|function>
function tl.define_chip(name, figures) end

---The name that `tl.use_backend` takes.
---@return string
function Backend:name() end

---@class BackendSpec
---@field chip? string
---@field memory integer The bytes that one device offers.
---@field runtime_memory integer What the driver and its libraries take of those.
---@field memory_bandwidth number
---@field flops table<string, number> The peak on each format, such as "16-bit" or "fp8".
---@field node_size integer How many devices with neighbouring ids share the fastest links.
---@field price? number Of one device for an hour.
---@field measured table<string, boolean> Whether kernels, collectives, training and serving were measured on the chip.

---The data sheet of one device.
---@return BackendSpec
function Backend:spec() end

---The names of the devices, such as "gpu:0".
---@return string[]
function Backend:devices() end

---What its devices are called, such as "gpu".
---@return string
function Backend:kind() end

---The number of its devices, or 0 for as many as a mesh asks for.
---@return integer
function Backend:count() end
