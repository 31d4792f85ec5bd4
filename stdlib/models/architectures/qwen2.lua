-- Qwen2 (Yang et al. 2024): Llama with biases on q, k and v. Its later layers may have a sliding window.
local _, host = ...
local decoder, fields = host.load("models/decoder"), host.load("models/fields")
local qwen = host.load("models/architectures/qwen_fields")

local function build(config)
  return decoder.around(config, decoder.layers_by_window(config, function(window)
    local attention = decoder.attention(config, { bias = true, output_bias = false, window = window })
    return decoder.layer(config, attention, decoder.mlp(config))
  end))
end

return {
  family = "qwen2",
  model_type = "qwen2",
  classes = { lm = "Qwen2ForCausalLM", base = "Qwen2Model" },
  fields = fields.decoder({ ffn = 22016, kv_heads = 32, vocab = 151936, positions = 32768 }, {
    qwen.WINDOW,
    qwen.LAYER_TYPES,
  }),
  complete = decoder.complete_layer_types(),
  build = build,
}
