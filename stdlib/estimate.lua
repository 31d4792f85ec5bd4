-- Predicts a training step by tracing the model of tl.models through the partitioner and the simulator.
local _, host = ...
local complete, simulate_step = host.load("estimate/settings").complete, host.load("estimate/step")
local facts_of = host.load("estimate/facts")

---@class EstimateSettings
---@field model string|table A preset, the path of a config.json, or a table as `tl.models.config` takes.
---@field backend? string|Backend The current one by default.
---@field seq integer Tokens in a sequence.
---@field global_batch integer Sequences in a step.
---@field micro_batch? integer Sequences that a replica takes at once; 1 by default.
---@field dp? integer Data parallelism. The degrees are 1 by default, and dp·fsdp·tp·pp·cp is the device count.
---@field fsdp? integer Data parallelism that splits the parameters too.
---@field tp? integer Tensor parallelism.
---@field pp? integer Pipeline stages.
---@field cp? integer Context parallelism.
---@field ep? integer Expert parallelism, which divides dp·fsdp.
---@field expert_tp? integer How many ways an expert is split; tp by default. With it, ep may use tp and cp too.
---@field interleave? integer Chunks of layers on each stage.
---@field schedule? "1f1b"|"gpipe"|"zero_bubble"|"dualpipe"
---@field sequence_parallel? boolean true by default.
---@field recompute? "none"|"selective"|"full" "none" by default.
---@field flash_attention? boolean true by default.
---@field dtype? "bf16"|"f16"|"f32" "bf16" by default.
---@field matmul_dtype? "fp8"|"fp4"|"int8" The layers' products use it, and all else stays in `dtype`.
---@field optimizer? "adamw"|"adamw_bf16"|"adamw_8bit"|"sgd"|"adafactor"|"muon" "adamw" by default.
---@field lora_rank? integer Only adapters of this rank train.
---@field lora_targets? "attention"|"all" The matrices of a layer that get one; those of "attention" by default.
---@field quantize? "int8"|"int4" The format of the layers' frozen matrices, as in QLoRA.
---@field offload? "optimizer"|"weights"|"activations"|"all" What the host's memory keeps. Weights take the state along.
---@field stack? string|table The training framework: a name, or switches with `like`. By default that of the chip.
---@field tokens? number To train on in all. The report then has the days and the cost.
---@field advice? boolean With false, no other settings are tried for a step that does not fit or mostly waits.

---Predicts the time, memory and traffic of a step of training.
---@param settings EstimateSettings
---@return Report
local function estimate(settings)
  local given = settings
  settings = complete(given)
  local facts = facts_of(settings)
  return host.estimate(facts, function()
    local report = simulate_step(settings)
    if not settings.advice or #report.advice == 0 then return report end
    return report, host.load("estimate/advice")(given, settings, report, facts.parameters)
  end)
end

return estimate
