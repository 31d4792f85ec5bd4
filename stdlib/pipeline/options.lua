-- Checks the options of tl.pipeline.new, and fills in what they leave out.
local _, host = ...
local check = host.load("arguments/check")

local function fail(message, ...) host.fail("pipeline", message:format(...)) end

local DEFAULTS = {
  mesh = false, axis = "pp", stages = false, first = false, layer = false, last = false, tied = {},
  micro_batches = false, schedule = "1f1b", interleave = false, recipes = {}, gather = false, dtype = false,
  accumulate = "f32", chunks = false, stacks = {},
}

local KINDS = {
  stages = check.list(check.callable),
  chunks = check.list(check.either(check.size, check.list(check.size))),
  stacks = check.list(check.count),
  first = check.callable,
  layer = check.callable,
  last = check.callable,
  tied = check.list(check.text),
  micro_batches = check.count,
  interleave = check.count,
  gather = check.text,
  dtype = check.float_dtype,
}

local SCHEDULES = { gpipe = true, ["1f1b"] = true, interleaved = true, zero_bubble = true, dualpipe = true }
local GOES_ROUND_TWICE = { interleaved = true, dualpipe = true }

local function check_model(options)
  local has_all_three = options.first and options.layer and options.last
  local has_any_of_three = options.first or options.layer or options.last
  if options.stages and has_any_of_three or not (options.stages or has_all_three) then
    fail("give either a list of stages, or the functions first, layer and last")
  end
  if not options.stages and (options.chunks or #options.stacks > 0) then
    fail("chunks and stacks describe a list of stages, so they do not apply to first, layer and last")
  end
end

-- The chunk of each part of a list. On 2 stages, parts 1 to 5 are by default in chunks 0, 0, 1, 1 and 1.
local function chunks_of(options)
  local parts, count = #options.stages, options.stage_count * options.interleave
  if options.chunks then
    if #options.chunks ~= parts or options.chunks[parts] ~= count - 1 then
      fail("chunks must have a number for each of the %d parts, and end with %d", parts, count - 1)
    end
    return options.chunks
  end
  if parts < count then
    fail("%d stages with interleave %d need at least %d parts, got %d",
      options.stage_count, options.interleave, count, parts)
  end
  local chunks = {}
  for i = 1, parts do chunks[i] = math.ceil(i * count / parts) - 1 end
  return chunks
end

local function stacks_as_set(options)
  local is_stack = {}
  for _, part in ipairs(options.stacks) do
    if part == 1 or part >= #options.stages then
      fail("stacks must number parts between the first and the last of the %d, got %d", #options.stages, part)
    end
    is_stack[part] = true
  end
  return is_stack
end

-- A stack has a list of chunks, and any other part one.
local function with_lists_for_stacks(chunks, is_stack)
  local result = {}
  for part, given in ipairs(chunks) do
    local is_list = type(given) == "table"
    if is_list and (#given == 0 or not is_stack[part]) then
      fail("part %d has a list of chunks, so it must be in stacks, and have one for each layer", part)
    end
    result[part] = is_stack[part] and not is_list and { given } or given
  end
  return result
end

local function add_stages_of_chunks(options)
  local count = options.stage_count
  function options.stage_of(chunk)
    local is_on_way_back = options.turns_back and chunk >= count
    return is_on_way_back and count - 1 - chunk % count or chunk % count
  end
  options.last_round = {}
  for i = 1, count do options.last_round[i] = (options.interleave - 1) * count + i - 1 end
end

---@param given PipelineOptions
---@return table options all of them, `stage_count`, `turns_back`, `stage_of(chunk)`, the chunks of the `last_round`,
---and for a list of stages the set `is_stack`
return function(given)
  local options = check.options("pipeline", given, DEFAULTS, KINDS)
  if getmetatable(options.mesh) ~= "mesh" then fail('it needs a mesh, such as tl.mesh("pp=4,dp=2")') end
  if not SCHEDULES[options.schedule] then fail("%s", host.unknown("schedule", options.schedule, SCHEDULES)) end
  options.stage_count = options.mesh:size(options.axis)
  options.micro_batches = options.micro_batches or options.stage_count
  options.interleave = options.interleave or (GOES_ROUND_TWICE[options.schedule] and 2 or 1)
  options.turns_back = options.schedule == "dualpipe"
  if options.turns_back and options.interleave ~= 2 then
    fail("dualpipe goes through the stages and back, so interleave must be 2, got %d", options.interleave)
  end
  options.gather = options.gather or (options.stage_count > 1 and "step" or "layer")
  if options.gather ~= "layer" and options.gather ~= "step" then
    fail('gather must be "layer" or "step", got %s', options.gather)
  end
  check_model(options)
  add_stages_of_chunks(options)
  if options.stages then
    options.is_stack = stacks_as_set(options)
    options.chunks = with_lists_for_stacks(chunks_of(options), options.is_stack)
  end
  return options
end
