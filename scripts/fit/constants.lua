-- The constants that are fitted to the published runs. Each is a field of some chips or a switch of some stacks.
local constants = {}

---@class Constant
---@field name string
---@field key string The field or the switch.
---@field chips? string[]
---@field stacks? string[]
---@field index? integer For `attention_efficiency`, the generation of FlashAttention. By default all three.
---@field prior number|string A published figure or a round guess, or the name of a more general constant. The fit is
---drawn towards it, and falls back on it where no run says more.
---@field most? number 1 by default.
---@field figure? string The one that it changes; `step_seconds` by default.
---@field matters? fun(run: Run): boolean Whether a run uses it, if not all of its chips or stacks do.

local A100, HOPPER = { "a100", "a100_40gb" }, { "h100", "h200" }
local TPUS = { "tpu_v5e", "tpu_v5p", "tpu_v6e", "tpu_v7" }
local TORCHTITAN = { "torchtitan", "torchtitan_compiled" }
local PYTORCH = {
  "llm_foundry", "megatron", "megatron_2022", "megatron_deepspeed", "nanotron", "torchtitan", "torchtitan_compiled",
}

local function has_stages(run) return (run.settings.pp or 1) > 1 end
local function has_slices(run) return (run.cluster.slices or 1) > 1 end
local function has_nodes(run) return run.cluster.devices > 8 end
local function uses_stack(name) return function(run) return run.stack == name end end
local function uses_torchtitan(run) return run.stack:find("^torchtitan") ~= nil end

local SUSTAINED, MATMUL, ATTENTION = "sustained_efficiency", "matmul_efficiency", "attention_efficiency"

---Where two have the same key for one run, the later holds.
---@type Constant[]
constants.list = {
  { name = "GPU clock", key = SUSTAINED, prior = 0.9 }, -- For those that no run was made on.
  { name = "A100 clock", chips = A100, key = SUSTAINED, prior = "GPU clock" },
  { name = "H100 clock", chips = HOPPER, key = SUSTAINED, prior = "GPU clock" },
  { name = "B200 clock", chips = { "b200" }, key = SUSTAINED, prior = "GPU clock" },
  { name = "GB200 clock", chips = { "gb200" }, key = SUSTAINED, prior = "GPU clock" },
  { name = "B300 clock", chips = { "b300", "gb300" }, key = SUSTAINED, prior = "GPU clock" },
  { name = "Instinct clock", chips = { "mi300x", "mi355x" }, key = SUSTAINED, prior = "GPU clock" },
  { name = "A100 FlashAttention 1", chips = A100, key = ATTENTION, index = 1, prior = 0.35,
    matters = uses_stack("llm_foundry") },
  { name = "H100 FlashAttention 1", chips = HOPPER, key = ATTENTION, index = 1, prior = 0.25,
    matters = uses_stack("llm_foundry") },
  { name = "H100 FlashAttention 2", chips = HOPPER, key = ATTENTION, index = 2, prior = 0.35,
    matters = function(run) return uses_torchtitan(run) or run.stack == "nanotron" end },
  { name = "A100 network", chips = A100, key = "network_efficiency", prior = 0.9, matters = has_nodes },

  { name = "TPU matmul", chips = TPUS, key = MATMUL, prior = 0.82 },
  { name = "v5e matmul", chips = { "tpu_v5e" }, key = MATMUL, prior = "TPU matmul" },
  { name = "v6e matmul", chips = { "tpu_v6e" }, key = MATMUL, prior = "TPU matmul" },
  { name = "v7 matmul", chips = { "tpu_v7" }, key = MATMUL, prior = "TPU matmul" },
  { name = "TPU attention", chips = TPUS, key = ATTENTION, prior = 0.35 },
  { name = "TPU network", chips = TPUS, key = "network_efficiency", prior = 0.9, matters = has_slices },
  { name = "TPU network drag", chips = TPUS, key = "network_drag", prior = 0.3, matters = has_slices },
  { name = "XLA indexing", stacks = { "maxtext" }, key = "indexing_cost", prior = 3, most = 100 },

  { name = "PyTorch dispatch", stacks = PYTORCH, key = "dispatch", prior = 20e-6 },
  { name = "DeepSpeed dispatch", stacks = { "megatron_deepspeed" }, key = "dispatch", prior = "PyTorch dispatch" },
  { name = "Nanotron dispatch", stacks = { "nanotron" }, key = "dispatch", prior = "PyTorch dispatch" },
  { name = "PyTorch exposed dispatch", stacks = PYTORCH, key = "exposed_dispatch", prior = 0.1 },
  { name = "PyTorch handover", stacks = PYTORCH, key = "handover", prior = 200e-6, matters = has_stages },
  { name = "FSDP copies", stacks = { "llm_foundry" }, key = "copies", prior = 2, most = 100 },
  { name = "FSDP2 copies", stacks = TORCHTITAN, key = "copies", prior = 2, most = 100 },
  { name = "PyTorch fragmentation", stacks = PYTORCH, key = "fragmentation", prior = 0.1, figure = "reserved_bytes" },
}

local function contains(list, wanted)
  for _, item in ipairs(list or {}) do
    if item == wanted then return true end
  end
  return false
end

local function constants_of(run)
  local found, places = {}, {}
  for _, constant in ipairs(constants.list) do
    if contains(constant.chips, run.cluster.chip) or contains(constant.stacks, run.stack) then
      local field = constant.key .. (constant.index or "")
      places[field] = places[field] or #found + 1
      found[places[field]] = constant
    end
  end
  return found
end

local function matters(constant, run) return not constant.matters or constant.matters(run) end

---The names of the constants that change a figure of a run.
---@param run Run
---@param figure string
---@return string[]
function constants.changing(run, figure)
  local names = {}
  for _, constant in ipairs(constants_of(run)) do
    local is_of_figure = (constant.figure or "step_seconds") == figure
    if is_of_figure and matters(constant, run) then table.insert(names, constant.name) end
  end
  return names
end

---The fields of a run's chip and the switches of its stack, with a value for each constant.
---@param run Run
---@param values table<string, number> by name
---@return table fields
---@return table switches
function constants.apply(run, values)
  local fields, switches = {}, {}
  for _, constant in ipairs(constants_of(run)) do
    local value = values[constant.name]
    if constant.key == ATTENTION then
      -- A stack uses one generation, so one value can stand for all three.
      if matters(constant, run) then fields[ATTENTION] = { value, value, value } end
    elseif constant.chips then
      fields[constant.key] = value
    else
      switches[constant.key] = value
    end
  end
  return fields, switches
end

return constants
