-- Checks the options of tl.pipeline.new, and fills in what they leave out.
local _, host = ...
local check = host.load("arguments/check")

local function fail(message, ...) host.fail("pipeline", message:format(...)) end

local DEFAULTS = {
  mesh = false, axis = "pp", stages = false, first = false, layer = false, last = false, tied = {},
  micro_batches = false, schedule = "1f1b", interleave = false, recipes = {}, gather = false, dtype = false,
  accumulate = "f32",
}

local KINDS = {
  stages = check.list(check.callable),
  first = check.callable,
  layer = check.callable,
  last = check.callable,
  tied = check.list(check.text),
  micro_batches = check.count,
  interleave = check.count,
  gather = check.text,
  dtype = check.float_dtype,
}

local SCHEDULES = { gpipe = true, ["1f1b"] = true, interleaved = true }

local function check_model(options)
  local has_all_three = options.first and options.layer and options.last
  local has_any_of_three = options.first or options.layer or options.last
  if options.stages and has_any_of_three or not (options.stages or has_all_three) then
    fail("give either a list of stages, or the functions first, layer and last")
  end
  if not options.stages then return end
  if #options.tied > 0 then fail("tied joins first and last, so it does not apply to a list of stages") end
  local chunks = options.stage_count * options.interleave
  if #options.stages < chunks then
    fail("%d stages with interleave %d need at least %d parts, got %d",
      options.stage_count, options.interleave, chunks, #options.stages)
  end
end

---@param given PipelineOptions
---@return table options all of them, and `stage_count`
return function(given)
  local options = check.options("pipeline", given, DEFAULTS, KINDS)
  if getmetatable(options.mesh) ~= "mesh" then fail('it needs a mesh, such as tl.mesh("pp=4,dp=2")') end
  if not SCHEDULES[options.schedule] then fail("%s", host.unknown("schedule", options.schedule, SCHEDULES)) end
  options.stage_count = options.mesh:size(options.axis)
  options.micro_batches = options.micro_batches or options.stage_count
  options.interleave = options.interleave or (options.schedule == "interleaved" and 2 or 1)
  options.gather = options.gather or (options.stage_count > 1 and "step" or "layer")
  if options.gather ~= "layer" and options.gather ~= "step" then
    fail('gather must be "layer" or "step", got %s', options.gather)
  end
  check_model(options)
  return options
end
