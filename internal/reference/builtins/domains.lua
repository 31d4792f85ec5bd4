-- luacheck: ignore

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
