-- What a search says when nothing fits: the layout that comes closest, and how many devices would do.
local tl, host = ...
local branch_and_bound, new_bounds = host.load("search/branch_and_bound"), host.load("search/bounds")
local format, space = host.load("search/format"), host.load("search/space")
local merged = host.load("common/helpers").merged

local MAX_DEVICES = 2 ^ 20

-- Where the bounds on memory are loose, it takes thousands of estimates to prove that a cluster is too small.
local MAX_ESTIMATES = 16

local NO_LAYOUT = "No layout uses all %d devices: dp*fsdp must divide global_batch, and tp, pp and cp the heads, "
  .. "layers and sequence. Change global_batch, the cluster, or a degree that you gave."

local BY_MEMORY = { objective = "bytes", count = 1, max_estimates = MAX_ESTIMATES }

-- Doubles the devices until a layout fits. Memory does not depend on the chip, so it tries them on backend cpu, which
-- has any number.
local function advice_on_devices(settings, problem, is_too_small)
  local devices = problem.root.devices
  settings = merged(settings, { backend = tl.backend("cpu") })
  local bounds = new_bounds(settings)

  local too_few, all_proven = is_too_small and devices, true
  while 2 * devices <= MAX_DEVICES do
    devices = 2 * devices
    local larger = { root = space.root(settings, problem.root.given, devices), bounds = bounds, any_will_do = true }
    local found, is_proven = branch_and_bound(merged(problem, BY_MEMORY, larger))
    if #found > 0 then
      return ("It would fit on %d devices%s."):format(devices, too_few and (", but not on %d"):format(too_few) or "")
    end
    if is_proven then too_few = devices end
    all_proven = all_proven and is_proven
  end
  local verdict = all_proven and "More devices would not help" or "No larger cluster was found that it fits on"
  return verdict .. ": shorten seq, or give fewer settings."
end

---@param settings table from `read` in estimate/settings.lua
---@param problem SearchProblem the one for which nothing was found
---@param is_proven boolean whether there is nothing to find
---@return string? text nil if a layout fits after all
---@return table? closest
return function(settings, problem, is_proven)
  local closest = branch_and_bound(merged(problem, BY_MEMORY, { capacity = math.huge }))[1]
  if not closest then return NO_LAYOUT:format(problem.root.devices) end
  if closest.estimate.bytes <= problem.capacity then return nil, closest end
  local memory = settings.backend:spec().memory
  return ("%s in %s. The closest is predicted to need %s:\n  %s\n%s"):format(
    is_proven and "Nothing fits" or "Nothing was found that fits",
    format.gigabytes(memory),
    format.gigabytes(closest.estimate.bytes + memory - problem.capacity),
    format.command(space.settings(closest)) or format.degrees(closest),
    advice_on_devices(settings, problem, is_proven))
end
