-- What the report of an estimate says besides the simulator's figures.
local _, host = ...
local weights, model = host.load("models/weights"), host.load("estimate/model")
local helpers = host.load("common/helpers")

-- The stacks and the families of models in scripts/fit/runs.json. A test there holds these to that file.
local MEASURED_STACKS = {
  "llm_foundry", "maxtext", "megatron", "megatron_2022", "megatron_deepspeed", "nanotron", "torchtitan",
  "torchtitan_compiled",
}
local MEASURED_FAMILIES = { "deepseek_v2", "deepseek_v3", "gpt", "gpt_oss", "llama", "llama4", "mixtral", "qwen3_moe" }

-- Families that are made of the same kinds of block as a measured one: dense attention, and an MLP or experts.
local LIKE_MEASURED = { "gemma2", "gemma3", "minimax_m2", "mistral", "olmo2", "phi3", "qwen2", "qwen3" }

local function notes_on_evidence(settings)
  local notes, family = {}, settings.config.family
  if not helpers.contains(helpers.joined(MEASURED_FAMILIES, LIKE_MEASURED), family) then
    table.insert(notes, ("no measured run is behind the prediction for a model like %s"):format(family))
  end
  local stack = settings.stack
  if type(stack) == "table" then stack = stack.like end
  if not helpers.contains(MEASURED_STACKS, stack) then
    local name = stack and "the stack " .. stack or "a stack that is like no known one"
    table.insert(notes, "no measured run is behind the prediction for " .. name)
  end
  return notes
end

-- The weights of a block, and those of them that a token meets. Of experts it meets only the share that it `uses`.
local function count_weights(block)
  local all, active = 0, 0
  weights.map(block, function(weight)
    if weights.is_table_of_integers(weight) then return end
    local size, is_routed = helpers.product(weight.shape), weight.uses and weight.uses > 0 and weight.uses < 1
    all, active = all + size, active + size * (is_routed and weight.uses or 1)
  end)
  return all, active
end

-- It counts the model as it is published, and not as a framework rearranges, adapts or quantises it.
local function count_parameters(settings)
  local definition, uses = model.definition(settings.config, settings.seq), {}
  local blocks = helpers.joined({ definition.embed, definition.head }, definition.layers)
  for _, block in ipairs(blocks) do uses[block] = (uses[block] or 0) + 1 end
  local all, active = 0, 0
  for _, block in ipairs(helpers.joined({ definition.embed, definition.head }, definition.kinds)) do
    local own, own_active = count_weights(block)
    all, active = all + uses[block] * own, active + uses[block] * own_active
  end
  return all, math.floor(active + 0.5)
end

---@param settings table complete ones
---@return table facts as `host.estimate` takes them
return function(settings)
  local parameters, active = count_parameters(settings)
  return {
    settings = settings.shown,
    notes = helpers.joined(settings.notes, notes_on_evidence(settings)),
    parameters = parameters,
    active_parameters = active < parameters and active or 0,
    tokens_per_step = settings.global_batch * settings.seq,
    tokens = settings.tokens or 0,
    price = settings.backend:spec().price,
  }
end
