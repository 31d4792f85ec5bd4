-- Published models by name. The figures are those of each model's config.json on Hugging Face, but for
-- GPT-3 (Brown et al. 2020, table 2.1).
local function gpt(layers, hidden, heads, positions)
  return {
    family = "gpt", layers = layers, hidden = hidden, ffn = 4 * hidden, heads = heads, vocab = 50257,
    positions = positions,
  }
end

local function llama2(layers, hidden, ffn, heads, kv_heads)
  return {
    family = "llama", layers = layers, hidden = hidden, ffn = ffn, heads = heads, kv_heads = kv_heads, vocab = 32000,
    positions = 4096,
  }
end

local function llama3(layers, hidden, ffn, heads)
  return {
    family = "llama", layers = layers, hidden = hidden, ffn = ffn, heads = heads, kv_heads = 8, vocab = 128256,
    positions = 8192, rope = { theta = 500000 },
  }
end

-- Llama 3.1 stretches the low frequencies of Llama 3 for a longer context.
local function long_context(config)
  config.positions = 131072
  config.rope = {
    theta = 500000, type = "llama3", factor = 8, low_freq_factor = 1, high_freq_factor = 4, original_positions = 8192,
  }
  return config
end

local function mixtral(layers, hidden, ffn, heads, positions)
  return {
    family = "mixtral", layers = layers, hidden = hidden, ffn = ffn, heads = heads, kv_heads = 8, vocab = 32000,
    positions = positions, experts = 8, experts_per_token = 2, rope = { theta = 1000000 },
  }
end

return {
  ["gpt2"] = gpt(12, 768, 12, 1024),
  ["gpt2-medium"] = gpt(24, 1024, 16, 1024),
  ["gpt2-large"] = gpt(36, 1280, 20, 1024),
  ["gpt2-xl"] = gpt(48, 1600, 25, 1024),
  ["gpt3-175b"] = gpt(96, 12288, 96, 2048),
  ["llama2-7b"] = llama2(32, 4096, 11008, 32, 32),
  ["llama2-13b"] = llama2(40, 5120, 13824, 40, 40),
  ["llama2-70b"] = llama2(80, 8192, 28672, 64, 8),
  ["llama3-8b"] = llama3(32, 4096, 14336, 32),
  ["llama3-70b"] = llama3(80, 8192, 28672, 64),
  ["llama3-405b"] = long_context(llama3(126, 16384, 53248, 128)),
  ["mixtral-8x7b"] = mixtral(32, 4096, 14336, 32, 32768),
  ["mixtral-8x22b"] = mixtral(56, 6144, 16384, 48, 65536),
}
