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

local function qwen3(layers, hidden, ffn, heads)
  return {
    family = "qwen3", layers = layers, hidden = hidden, ffn = ffn, heads = heads, kv_heads = 8, head_dim = 128,
    vocab = 151936, positions = 40960, rope = { theta = 1000000 }, tied = hidden < 4096,
  }
end

local function qwen3_moe(layers, hidden, expert_ffn, heads)
  return {
    family = "qwen3_moe", layers = layers, hidden = hidden, ffn = 3 * hidden, heads = heads, kv_heads = 4,
    head_dim = 128, vocab = 151936, positions = 40960, rope = { theta = 1000000 }, experts = 128, experts_per_token = 8,
    expert_ffn = expert_ffn, normalize_routing = true,
  }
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
  ["qwen2.5-32b"] = {
    family = "qwen2", layers = 64, hidden = 5120, ffn = 27648, heads = 40, kv_heads = 8, vocab = 152064,
    positions = 32768, rope = { theta = 1000000 },
  },
  ["qwen3-0.6b"] = qwen3(28, 1024, 3072, 16),
  ["qwen3-8b"] = qwen3(36, 4096, 12288, 32),
  ["qwen3-32b"] = qwen3(64, 5120, 25600, 64),
  ["qwen3-30b-a3b"] = qwen3_moe(48, 2048, 768, 32),
  ["qwen3-235b-a22b"] = qwen3_moe(94, 4096, 1536, 64),
  ["gemma2-9b"] = {
    family = "gemma2", layers = 42, hidden = 3584, ffn = 14336, heads = 16, kv_heads = 8, head_dim = 256,
    vocab = 256000, positions = 8192, window = 4096, attention_softcap = 50, logit_softcap = 30,
  },
  ["gemma3-27b"] = {
    family = "gemma3", layers = 62, hidden = 5376, ffn = 21504, heads = 32, kv_heads = 16, head_dim = 128,
    vocab = 262208, positions = 131072, window = 1024, query_scalar = 168, rope = { type = "linear", factor = 8 },
  },
  ["phi-4"] = {
    family = "phi3", layers = 40, hidden = 5120, ffn = 17920, heads = 40, kv_heads = 10, vocab = 100352,
    positions = 16384, rope = { theta = 250000 },
  },
  ["olmo2-7b"] = {
    family = "olmo2", layers = 32, hidden = 4096, ffn = 11008, heads = 32, vocab = 100352, positions = 4096,
    norm_eps = 1e-6, rope = { theta = 500000 },
  },
  ["mistral-7b"] = {
    family = "mistral", layers = 32, hidden = 4096, ffn = 14336, heads = 32, kv_heads = 8, vocab = 32000,
    positions = 32768, window = 4096, norm_eps = 1e-5,
  },
  ["mixtral-8x7b"] = mixtral(32, 4096, 14336, 32, 32768),
  ["mixtral-8x22b"] = mixtral(56, 6144, 16384, 48, 65536),
}
