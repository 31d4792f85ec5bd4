-- The changes of an estimate's settings that should save memory, with a guess at how much each saves.
local _, host = ...
local devices = host.load("estimate/advice/devices")

-- The shares of the activations that a change saves. They are guesses, which only order the trials.
local SAVED_BY = { one_forward_one_backward = 0.5, flash = 0.5, sequence_parallel = 0.3, selective = 0.4, full = 0.85 }

-- The bytes of state that every replica of dp holds whole.
local function replicated_state(settings, memory)
  return memory.parameters + memory.gradients + (settings.dp_shards and 0 or memory.optimizer)
end

local function add_free_moves(add, settings, activations)
  if settings.schedule == "gpipe" then add({ schedule = "1f1b" }, SAVED_BY.one_forward_one_backward * activations) end
  if not settings.flash_attention then add({ flash_attention = true }, SAVED_BY.flash * activations) end
  if settings.tp > 1 and not settings.sequence_parallel then
    add({ sequence_parallel = true }, SAVED_BY.sequence_parallel * activations)
  end
  if settings.micro_batch % 2 == 0 then add({ micro_batch = settings.micro_batch / 2 }, activations / 2) end
  if settings.micro_batch > 2 then add({ micro_batch = 1 }, activations * (1 - 1 / settings.micro_batch)) end
end

local function add_layouts(add, settings, memory, activations)
  local state, data = replicated_state(settings, memory), devices.data_degree(settings)
  local gathers_each_layer = settings.pp == 1
  if gathers_each_layer or not settings.dp_shards then
    local split = gathers_each_layer and state or memory.optimizer
    add(devices.moved(settings, "dp", "fsdp", settings.dp), split * (1 - 1 / settings.dp))
  end
  if settings.experts and settings.gather == "step" then
    for _, factor in ipairs { 2, 8 } do add({ ep = settings.ep * factor }, state * (1 - 1 / factor)) end
  end

  local state_to_split = (settings.gather == "step" or data == "dp") and state or 0
  for _, factor in ipairs { 2, 4, 8 } do
    local share = 1 - 1 / factor
    if settings.tp * factor <= settings.node_size then
      add(devices.moved(settings, data, "tp", factor), share * (activations + state_to_split))
    end
    add(devices.moved(settings, data, "pp", factor), share * state_to_split)
    add(devices.moved(settings, data, "cp", factor), share * activations)
  end
end

local function add_recomputation(add, settings, activations)
  local selective_saves = settings.switches.selective ~= "attention" or not settings.flash_attention
  if settings.recompute == "none" and selective_saves then
    add({ recompute = "selective" }, SAVED_BY.selective * activations)
  end
  if settings.recompute ~= "full" then add({ recompute = "full" }, SAVED_BY.full * activations) end
end

---First come the changes that should be enough, from the least costly in time. Then the others, by what they save.
---@param settings table complete ones
---@param memory table<string, integer> that of their report
---@param excess number the bytes to save
---@return table[] changes
return function(settings, memory, excess)
  local moves, activations = {}, memory.activations + memory.temporaries
  local function add(changes, saved)
    if not changes or saved <= 0 then return end
    table.insert(moves, { changes = changes, saved = math.min(saved, excess), rank = #moves })
  end
  add_free_moves(add, settings, activations)
  add_layouts(add, settings, memory, activations)
  add_recomputation(add, settings, memory.activations)

  table.sort(moves, function(a, b)
    if a.saved ~= b.saved then return a.saved > b.saved end
    return a.rank < b.rank
  end)
  for i, move in ipairs(moves) do moves[i] = move.changes end
  return moves
end
