-- Published models by name. The figures are those of each model's config.json on Hugging Face, but for
-- GPT-3 (Brown et al. 2020, table 2.1).
local _, host = ...
local merged = host.load("common/helpers").merged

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

-- In the families below, a key that is left out has transformers' default, which is often that of the best-known model.
local function deepseek_yarn(theta, factor)
  return {
    type = "yarn", theta = theta, factor = factor, original_positions = 4096, attention_factor = 1, mscale_all_dim = 1,
  }
end

local function deepseek_v3(family)
  return {
    family = family, layers = 61, hidden = 7168, ffn = 18432, heads = 128, vocab = 129280, positions = 163840,
    q_rank = 1536, rope = deepseek_yarn(10000, 40),
  }
end

local function deepseek_v4_flash()
  local layer_types = { "sliding_attention", "sliding_attention" }
  for i = 3, 43 do layer_types[i] = i % 2 == 1 and "compressed_sparse_attention" or "heavily_compressed_attention" end
  return {
    family = "deepseek_v4", layers = 43, hidden = 4096, ffn = 2048, heads = 64, vocab = 129280, positions = 1048576,
    layer_types = layer_types,
    compress_rope = { type = "yarn", factor = 16, original_positions = 65536, attention_factor = 1, fraction = 0.125 },
  }
end

local function llama4(positions, changes)
  return merged({
    family = "llama4", layers = 48, hidden = 5120, ffn = 16384, heads = 40, kv_heads = 8, vocab = 202048, chunk = 8192,
    positions = positions,
  }, changes)
end

local function qwen3_5(sizes)
  return merged({ head_dim = 256, vocab = 248320, positions = 262144, rope = { theta = 1e7, fraction = 0.25 } }, sizes)
end

local function qwen3_5_moe(layers, hidden, experts, per_token)
  return qwen3_5 {
    family = "qwen3_5_moe", layers = layers, hidden = hidden, ffn = 1024, heads = 32, kv_heads = 2,
    linear_value_heads = 64, experts = experts, experts_per_token = per_token, expert_ffn = 1024,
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
  ["deepseek-v3"] = deepseek_v3("deepseek_v3"),
  ["deepseek-v3.2"] = deepseek_v3("deepseek_v32"),
  ["deepseek-v4-flash"] = deepseek_v4_flash(),
  ["kimi-k2.5"] = merged(deepseek_v3("deepseek_v3"), {
    heads = 64, vocab = 163840, positions = 262144, norm_eps = 1e-5, rope = deepseek_yarn(50000, 64), first_dense = 1,
    experts = 384, expert_groups = 1, groups_per_token = 1, routed_scale = 2.827, prediction_layers = 0,
  }),
  ["glm-5"] = {
    family = "glm_moe_dsa", layers = 78, hidden = 6144, ffn = 12288, heads = 64, vocab = 154880, positions = 202752,
    rope = { theta = 1000000 },
  },
  ["gpt-oss-120b"] = {
    family = "gpt_oss", layers = 36, hidden = 2880, ffn = 2880, heads = 64, kv_heads = 8, head_dim = 64, vocab = 201088,
    positions = 131072, window = 128,
    rope = { type = "yarn", factor = 32, original_positions = 4096, truncate = false },
  },
  ["llama4-scout"] = llama4(10485760, {
    rope = { type = "llama3", factor = 16, low_freq_factor = 1, high_freq_factor = 1, original_positions = 8192 },
  }),
  ["llama4-maverick"] = llama4(1048576, { experts = 128, experts_every = 2, qk_norm = false }),
  ["minimax-m2.5"] = {
    family = "minimax_m2", layers = 62, hidden = 3072, ffn = 1536, heads = 48, kv_heads = 8, head_dim = 128,
    vocab = 200064, positions = 196608, rope = { fraction = 0.5 },
  },
  ["qwen3.5-27b"] = qwen3_5 {
    family = "qwen3_5", layers = 64, hidden = 5120, ffn = 17408, heads = 24, kv_heads = 4, linear_value_heads = 48,
  },
  ["qwen3.5-122b-a10b"] = qwen3_5_moe(48, 3072, 256, 8),
  ["qwen3.5-397b-a17b"] = qwen3_5_moe(60, 4096, 512, 10),
  ["gemma4-26b-a4b"] = {
    family = "gemma4", layers = 30, hidden = 2816, ffn = 2112, heads = 16, kv_heads = 8, head_dim = 256, vocab = 262144,
    positions = 262144, window = 1024, full = { head_dim = 512, kv_heads = 2 }, keys_are_values = true,
    layer_input_dim = 0, has_experts = true, experts = 128, experts_per_token = 8, expert_ffn = 704, logit_softcap = 30,
  },
  ["nemotron-h-56b"] = {
    family = "nemotron_h", pattern = "M-M-M-M*-" .. ("M-M-M-M-M*-"):rep(9) .. "M-M-M-M-M-", hidden = 8192, ffn = 32768,
    heads = 64, kv_heads = 8, vocab = 131072, positions = 8192, mamba_heads = 256, state_dim = 256,
  },
  ["nemotron3-nano-30b-a3b"] = {
    family = "nemotron_h", pattern = ("MEMEM*E"):rep(5) .. "MEMEMEM*EMEMEMEME", hidden = 2688, ffn = 1856, heads = 32,
    kv_heads = 2, head_dim = 128, vocab = 131072, positions = 262144, mamba_heads = 64, experts = 128,
    experts_per_token = 6, expert_ffn = 1856, shared_ffn = 3712, routed_scale = 2.5,
  },
  ["mimo-v2-flash"] = {
    family = "mimo_v2_flash", layers = 48, hidden = 4096, ffn = 16384, heads = 64, kv_heads = 4, head_dim = 192,
    vocab = 152576, positions = 262144, value_scale = 0.707,
  },
}
