-- The changes of an estimate's settings that should shorten its longest wait.
local _, host = ...
local devices, split_problem = host.load("estimate/advice/devices"), host.load("estimate/settings").split_problem
local merged = host.load("common/helpers").merged

-- The last trial is kept for a larger batch, which helps against every wait but changes what is trained.
local MAX_LAYOUTS = 2

-- What a change multiplies a device's activations and its state by, at a guess, so that those which cannot fit are
-- not tried.
local function growth(settings, changes)
  local function ratio(key) return (changes[key] or settings[key]) / settings[key] end
  local activations = ratio("micro_batch") / (ratio("tp") * ratio("cp"))
  return activations, 1 / (ratio("tp") * ratio("pp") * ratio("fsdp") * ratio("ep"))
end

local function may_fit(settings, changes, memory, spare)
  local of_activations, of_state = growth(settings, changes)
  local state = memory.parameters + memory.gradients + (settings.dp_shards and 0 or memory.optimizer)
  return (of_activations - 1) * (memory.activations + memory.temporaries) + (of_state - 1) * state <= spare
end

local function add_larger_micro_batches(add, settings)
  for _, factor in ipairs { 8, 4, 2 } do
    local leaves_enough = settings.micro_batches % factor == 0 and settings.micro_batches / factor >= settings.pp
    if leaves_enough then add { micro_batch = settings.micro_batch * factor } end
  end
end

local function add_more_tp(add, settings, from)
  if 2 * settings.tp <= settings.node_size then add(devices.moved(settings, from, "tp", 2)) end
end

-- The bubble is the time that one micro-batch takes through all stages but one, over the interleaving.
local function against_bubble(add, settings)
  if settings.micro_batch > 1 then add { micro_batch = 1 } end
  local layers_in_chunk = settings.config.layers / (settings.pp * settings.interleave)
  if settings.micro_batches >= settings.pp and settings.schedule ~= "dualpipe" then
    for _, factor in ipairs { 2, 3, 5 } do
      if layers_in_chunk % factor == 0 then
        add { interleave = settings.interleave * factor }
        break
      end
    end
  end
  add_more_tp(add, settings, "pp")
  add(devices.moved(settings, "pp", "fsdp", settings.pp))
  add_more_tp(add, settings, devices.data_degree(settings))
end

local function against_launches(add, settings)
  add_larger_micro_batches(add, settings)
  for _, degree in ipairs { "tp", "cp" } do
    add(devices.moved(settings, degree, devices.data_degree(settings), settings[degree]))
    add(devices.moved(settings, degree, devices.data_degree(settings), 2))
  end
end

-- A degree that reaches past a node is brought back into one, and any other is halved.
local function add_fewer(add, settings, degree)
  local factor = math.max(settings[degree] / settings.node_size, 2)
  for _, other in ipairs { devices.data_degree(settings), "fsdp", "pp" } do
    add(devices.moved(settings, degree, other, factor))
  end
end

local function against_communication(add, settings, axes)
  local degree = (axes[1] or ""):match("^%a*") -- An axis that experts share is named like "tp_ep".
  if degree == "tp" or degree == "cp" then
    add_fewer(add, settings, degree)
  elseif degree == "ep" then
    if settings.ep > settings.node_size then add { ep = settings.node_size } end
    if settings.ep % 2 == 0 then add { ep = settings.ep / 2 } end
  elseif degree == "pp" then
    if settings.interleave > 1 then add { interleave = 1 } end
  else
    if settings.gather == "layer" then add_larger_micro_batches(add, settings) end -- Each gathers the weights again.
    if settings.experts then add { ep = 2 * settings.ep } end
    add(devices.moved(settings, "fsdp", "dp", settings.fsdp / settings.node_size))
    add_more_tp(add, settings, devices.data_degree(settings))
  end
end

-- Where each micro-batch has its own waits, more of them would not help. They must be larger.
local function larger_batch(settings, problem)
  local waits_in_each = problem == "launches" or problem == "communication" and settings.gather == "layer"
  if waits_in_each then return { global_batch = 2 * settings.global_batch, micro_batch = 2 * settings.micro_batch } end
  return { global_batch = 4 * settings.global_batch }
end

local AGAINST = { bubble = against_bubble, launches = against_launches, communication = against_communication }

---@param settings table complete ones
---@param advice Advice that of their report
---@param memory table<string, integer> likewise
---@param spare number the bytes that a device has left
---@return table[] changes the most promising first
return function(settings, advice, memory, spare)
  local moves = {}
  local function add(changes)
    if not changes or #moves == MAX_LAYOUTS or not may_fit(settings, changes, memory, spare) then return end
    local changed = merged(settings, changes)
    local divides_batch = changed.global_batch % (changed.dp * changed.fsdp * changed.micro_batch) == 0
    if divides_batch and not split_problem(changed) then table.insert(moves, changes) end
  end
  if AGAINST[advice.problem] then AGAINST[advice.problem](add, settings, advice.axes) end
  table.insert(moves, larger_batch(settings, advice.problem))
  return moves
end
