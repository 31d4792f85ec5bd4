-- Nemotron-H and Nemotron 3 (NVIDIA 2025). Each layer is one block, which a letter of the pattern names: M is Mamba-2,
-- * attention without positions, - an MLP and E experts.
local _, host = ...
local blocks, decoder, fields = host.load("models/blocks"), host.load("models/decoder"), host.load("models/fields")
local check, helpers = host.load("arguments/check"), host.load("common/helpers")
local deepseek = host.load("models/architectures/deepseek_parts")

local DEFAULTS = {
  hidden = 4096, ffn = 21504, heads = 32, kv_heads = 8, head_dim = 128, vocab = 131072, positions = 4096,
  experts = 8, experts_per_token = 2, expert_ffn = 7688, expert_groups = 1, groups_per_token = 1, routed_scale = 1,
}

local LETTERS = { linear_attention = "M", mamba = "M", full_attention = "*", attention = "*", mlp = "-", moe = "E" }

local function is_pattern(value) return type(value) == "string" and value:find("^[M*E-]+$") end

local PATTERN = { "pattern", "hybrid_override_pattern", check.kind("a string of M, *, - and E", is_pattern) }

function PATTERN.read(file)
  local pattern, types = file:optional("hybrid_override_pattern", "ME*-"), file:optional("layers_block_type")
  types = file:optional("layer_types", types)
  if not types then return pattern end
  file:of_kind("layers_block_type", check.list(fields.one_of(helpers.sorted_keys(LETTERS))), types)
  return table.concat(fields.spelled_out(types, LETTERS))
end

local function complete(config, fail)
  config.layers = config.layers or #config.pattern
  if config.layers ~= #config.pattern then
    fail("pattern must have a letter for each of the %d layers, got %d", config.layers, #config.pattern)
  end
  if config.mamba_heads % config.mamba_groups ~= 0 then
    fail("mamba_groups (%d) must divide mamba_heads (%d)", config.mamba_groups, config.mamba_heads)
  end
  deepseek.check_groups(config, fail)
end

local function mamba(config)
  return blocks.mamba2 {
    name = "mixer",
    hidden = config.hidden,
    heads = config.mamba_heads,
    head_dim = config.mamba_head_dim,
    groups = config.mamba_groups,
    state_dim = config.state_dim,
    taps = config.conv_taps,
    activation = config.mamba_activation,
    chunk = config.mamba_chunk,
    min_step = config.min_step,
    eps = config.norm_eps,
    bias = config.mamba_bias,
    conv_bias = config.conv_bias,
  }
end

-- With `expert_width`, the routed experts work on a narrower projection of the token.
local function experts(config)
  local width = config.expert_width
  local function projection(name, inputs, outputs)
    return width and blocks.linear { name = name, inputs = inputs, outputs = outputs, bias = config.mlp_bias }
  end
  return deepseek.experts(config, {
    name = "mixer",
    hidden = width,
    gated = false,
    shared = decoder.mlp(config, { name = "shared_experts", ffn = config.shared_ffn, gated = false }),
    before = projection("fc1_latent_proj", config.hidden, width),
    after = projection("fc2_latent_proj", width, config.hidden),
  })
end

local function layer(config, letter)
  local norm = decoder.norm(config, "norm")
  if letter == "M" then return blocks.layer { attention_norm = norm, attention = mamba(config) } end
  if letter == "E" then return blocks.layer { mlp_norm = norm, mlp = experts(config) } end
  if letter == "-" then
    return blocks.layer { mlp_norm = norm, mlp = decoder.mlp(config, { name = "mixer", gated = false }) }
  end
  return blocks.layer { attention_norm = norm, attention = decoder.attention(config, { name = "mixer" }) }
end

local function build(config)
  local function letter_of(index) return config.pattern:sub(index + 1, index + 1) end
  local layers = blocks.layers(config.layers, letter_of, function(letter) return layer(config, letter) end)
  local definition = decoder.around(config, layers, {
    embed = { names = { tokens = "embeddings" } },
    head = { norm = decoder.norm(config, "norm_f") },
  })
  return helpers.merged(definition, { prefix = "backbone", ignored = { "^mtp%." } })
end

return {
  family = "nemotron_h",
  model_type = "nemotron_h",
  classes = { lm = "NemotronHForCausalLM", base = "NemotronHModel" },
  fields = fields.decoder(DEFAULTS, helpers.joined(deepseek.routing_fields(DEFAULTS), {
    { "rope" },
    { "tied" },
    { "layers", false, fields.count, optional = true },
    PATTERN,
    { "activation", "mlp_hidden_act", fields.activation, "relu2" },
    { "norm_eps", "layer_norm_epsilon", fields.positive, 1e-5 },
    { "mlp_bias", "mlp_bias", fields.boolean, false },
    { "shared_ffn", "moe_shared_expert_intermediate_size", fields.count, 7688 },
    { "expert_width", "moe_latent_size", fields.count, optional = true },
    { "mamba_heads", "mamba_num_heads", fields.count, 128 },
    { "mamba_head_dim", "mamba_head_dim", fields.count, 64 },
    { "mamba_groups", { "mamba_n_groups", "n_groups" }, fields.count, 8 },
    { "mamba_activation", "mamba_hidden_act", fields.activation, "silu" },
    { "mamba_chunk", { "mamba_chunk_size", "chunk_size" }, fields.count, 128 },
    { "mamba_bias", "use_bias", fields.boolean, false },
    { "state_dim", "ssm_state_size", fields.count, 128 },
    { "conv_taps", { "mamba_d_conv", "conv_kernel" }, fields.count, 4 },
    { "conv_bias", { "mamba_conv_bias", "use_conv_bias" }, fields.boolean, true },
    { "min_step", { "mamba_dt_min", "time_step_min" }, check.non_negative, 0.001 },
  })),
  inert = {
    -- Settings of initialisation, of kernels, and of layers that predict further tokens.
    "time_step_max", "time_step_floor", "mamba_dt_max", "mamba_dt_init_floor", "rescale_prenorm_residual",
    "use_mamba_kernels", "mamba_ssm_cache_dtype", "moe_shared_expert_overlap", "residual_in_fp32",
    "num_nextn_predict_layers", "mtp_layers_block_type", "mtp_hybrid_override_pattern",
    -- Keys that the files have, and that transformers' model does not read.
    "num_hidden_layers", "expand", "mamba_expand", "n_shared_experts", "time_step_limit", "mamba_dt_limit",
    "time_step_rank", "rope_theta", "partial_rotary_factor", "norm_eps", "rms_norm_eps", "sliding_window",
    "attention_bias", "mamba_proj_bias", "tie_word_embeddings",
  },
  fixed = { attention_head_dim = function(config) return config.head_dim end },
  complete = complete,
  build = build,
}
