-- What a search says when nothing fits: the layout that comes closest, and how many devices would do.
local tl, host = ...
local branch_and_bound, new_bounds = host.load("search/branch_and_bound"), host.load("search/bounds")
local format, space = host.load("search/format"), host.load("search/space")
local merged = host.load("common/helpers").merged

local MAX_DEVICES = 2 ^ 20

-- Where the bounds on memory are loose, it takes thousands of estimates to prove that a cluster is too small.
local MAX_ESTIMATES = 64

local NO_LAYOUT = "No layout uses all %d devices: dp*fsdp must divide global_batch, and tp, pp and cp the heads, "
  .. "layers and sequence. Change global_batch, the cluster, or a degree that you gave."

local function by_memory(_, bytes) return bytes end

-- Doubles the devices until a layout fits. Memory does not depend on the chip, so it tries them on backend cpu, which
-- has any number.
local function advice_on_devices(settings, problem)
  local capacity, devices = problem.bounds.capacity, problem.root.devices
  local function if_it_fits(_, bytes) return bytes <= capacity and bytes or nil end
  settings = merged(settings, { backend = tl.backend("cpu") })

  local too_few, all_proven = devices, true
  while 2 * devices <= MAX_DEVICES do
    devices = 2 * devices
    local found, is_proven = branch_and_bound(merged(problem, {
      root = space.root(settings, problem.root.given, devices),
      bounds = new_bounds(settings),
      score = if_it_fits,
      count = 1,
      any_will_do = true,
      max_estimates = MAX_ESTIMATES,
    }))
    if #found > 0 then return ("It would fit on %d devices, but not on %d."):format(devices, too_few) end
    if is_proven then too_few = devices end
    all_proven = all_proven and is_proven
  end
  local verdict = all_proven and "More devices would not help" or "No larger cluster was found that it fits on"
  return verdict .. ": shorten seq, or give fewer settings."
end

---@param settings table from `read` in estimate/settings.lua
---@param problem SearchProblem the one that had no solution
---@return string
return function(settings, problem)
  local closest = branch_and_bound(merged(problem, { score = by_memory, count = 1 }))[1]
  if not closest then return NO_LAYOUT:format(problem.root.devices) end
  return ("Nothing fits in %s. The closest is predicted to need %s:\n  %s\n%s"):format(
    format.gigabytes(problem.bounds.capacity),
    format.gigabytes(closest.estimate.bytes),
    format.command(space.settings(closest)) or format.degrees(closest),
    advice_on_devices(settings, problem))
end
