-- Qwen3 (Yang et al. 2025): Llama with a norm on each head of q and k. It is also the language model of Qwen3-VL.
local _, host = ...
local decoder, fields = host.load("models/decoder"), host.load("models/fields")
local qwen, merged = host.load("models/architectures/qwen_fields"), host.load("common/helpers").merged

local function build(config)
  return decoder.around(config, decoder.layers_by_window(config, function(window)
    local attention = decoder.attention(config, {
      q_norm = decoder.norm(config, "q_norm", { width = config.head_dim }),
      k_norm = decoder.norm(config, "k_norm", { width = config.head_dim }),
      window = window,
    })
    return decoder.layer(config, attention, decoder.mlp(config))
  end))
end

local DEFAULTS = { ffn = 22016, kv_heads = 32, head_dim = 128, vocab = 151936, positions = 32768 }
local ATTENTION_BIAS = { "attention_bias", "attention_bias", fields.boolean, false }
local VL = { fields = fields.decoder(merged(DEFAULTS, { positions = 128000, theta = 500000 }), { ATTENTION_BIAS }) }

return {
  family = "qwen3",
  model_type = "qwen3",
  classes = { lm = "Qwen3ForCausalLM", base = "Qwen3Model" },
  fields = fields.decoder(DEFAULTS, { ATTENTION_BIAS, qwen.WINDOW, qwen.LAYER_TYPES }),
  variants = { qwen3_vl = VL, qwen3_vl_text = VL },
  complete = decoder.complete_layer_types(),
  build = build,
}
