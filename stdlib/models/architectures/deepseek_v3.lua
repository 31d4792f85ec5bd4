-- DeepSeek-V3 (DeepSeek-AI 2024), which R1 and Kimi K2 are too: V2 with sigmoid scores and a correction for the load.
local _, host = ...
local deepseek, fields = host.load("models/architectures/deepseek_parts"), host.load("models/fields")

local function complete(config, fail)
  deepseek.check_heads(config, fail)
  deepseek.check_groups(config, fail)
end

return {
  family = "deepseek_v3",
  model_type = "deepseek_v3",
  classes = { lm = "DeepseekV3ForCausalLM", base = "DeepseekV3Model" },
  fields = deepseek.fields({}, { { "interleaved", "rope_interleave", fields.boolean, true } }),
  inert = deepseek.inert,
  fixed = deepseek.fixed,
  complete = complete,
  build = function(config) return deepseek.build(config, deepseek.experts(config)) end,
}
