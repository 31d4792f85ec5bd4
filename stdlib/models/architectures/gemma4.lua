-- Gemma 4 (Google 2026). Five layers in six see a window, and the others have wider heads. The large models run experts
-- beside the MLP. The small ones have an embedding for each layer, and their last layers reuse earlier keys and values.
local tl, host = ...
local blocks, decoder = host.load("models/blocks"), host.load("models/decoder")
local gemma4, merged = host.load("models/architectures/gemma4_fields"), host.load("common/helpers").merged

local function kind_of(config, index)
  local own_type, first_sharing = gemma4.layer_type(config, index), config.layers - config.kv_shared_layers
  local is_last_with_own = index < first_sharing and config.kv_shared_layers > 0
  for later = index + 1, is_last_with_own and first_sharing - 1 or 0 do
    if gemma4.layer_type(config, later) == own_type then is_last_with_own = false end
  end
  return { type = own_type, takes = index >= first_sharing, gives = is_last_with_own }
end

local function attention(config, kind)
  local options = {
    hidden = config.hidden, heads = config.heads, kv_heads = config.kv_heads, head_dim = config.head_dim,
    bias = config.attention_bias, eps = config.norm_eps,
    gives = kind.gives and kind.type, takes = kind.takes and kind.type,
  }
  if kind.type == "full_attention" then
    options = merged(options, config.full, { keys_are_values = config.keys_are_values })
  else
    options.window = config.bidirectional == "all" and math.floor(config.window / 2) + 1 or config.window
  end
  options.rotary = blocks.rotary { rope = options.window and config.local_rope or config.rope, dim = options.head_dim }
  return blocks.shared_kv_attention(options)
end

-- It normalises its own input, and has a learned scale for the weight of each expert.
local function router(config)
  local ones = tl.nn.init.constant(1)
  local parts = {
    input_scale = { name = "scale", shape = { config.hidden }, init = ones },
    choice = blocks.router {
      name = "proj", hidden = config.hidden, experts = config.experts, per_token = config.experts_per_token,
    },
    expert_scale = { name = "per_expert_scale", shape = { config.experts }, init = ones },
  }
  local function forward(p, x, pass)
    local input = tl.rms_norm(x, p.input_scale, { eps = config.norm_eps }) / math.sqrt(config.hidden)
    local weights, chosen = parts.choice.forward(p.choice, input, pass)
    return weights * p.expert_scale:take(chosen), chosen
  end
  return { name = "router", parts = parts, forward = forward }
end

-- The parts of a layer between its attention and its last norm.
local function feed_forward(config, kind)
  local norm = decoder.norm(config, "pre_feedforward_layernorm")
  local mlp = decoder.mlp(config, { ffn = kind.takes and config.double_shared_ffn and 2 * config.ffn or nil })
  if not config.has_experts then return { mlp_norm = norm, mlp = mlp } end
  local post_norm = decoder.norm(config, "post_feedforward_layernorm_1")
  local experts = blocks.experts {
    hidden = config.hidden,
    ffn = config.expert_ffn,
    activation = config.activation,
    count = config.experts,
    per_token = config.experts_per_token,
    joined = "halves",
    router = router(config),
    before = decoder.norm(config, "pre_feedforward_layernorm_2"),
    after = decoder.norm(config, "post_feedforward_layernorm_2"),
    shared = blocks.chain { { "norm", norm }, { "mlp", mlp }, { "post_norm", post_norm } },
  }
  return { mlp = experts }
end

local function per_layer_options(config)
  return config.layer_input_dim > 0 and {
    hidden = config.hidden, layers = config.layers, dim = config.layer_input_dim, vocab = config.layer_input_vocab,
    activation = config.activation, eps = config.norm_eps,
  }
end

local function layer(config, kind)
  local usual = blocks.layer(merged(feed_forward(config, kind), {
    attention_norm = decoder.norm(config, "input_layernorm"),
    attention = attention(config, kind),
    attention_post_norm = decoder.norm(config, "post_attention_layernorm"),
    mlp_post_norm = decoder.norm(config, "post_feedforward_layernorm"),
  }))
  local per_layer = per_layer_options(config)
  local parts = merged(usual.parts, {
    own_input = per_layer and blocks.per_layer_inputs.sublayer(per_layer) or nil,
    frozen = { parts = { output_scale = { name = "layer_scalar", shape = { 1 }, init = tl.nn.init.constant(1) } } },
  })
  local function forward(p, x, pass)
    x = usual.forward(p, x, pass)
    if per_layer then x = x + parts.own_input.forward(p.own_input, x, pass) end
    return x * p.frozen.output_scale:stop_gradient():cast(x:dtype())
  end
  return { parts = parts, forward = forward }
end

local function build(config)
  local function kind_at(index) return kind_of(config, index) end
  local layers = blocks.layers(config.layers, kind_at, function(kind) return layer(config, kind) end)
  local definition = decoder.around(config, layers, {
    embed = { scale = math.sqrt(config.hidden) },
    head = { softcap = config.logit_softcap },
  })
  local per_layer = per_layer_options(config)
  if per_layer then definition.embed = blocks.per_layer_inputs.embedding(per_layer, definition.embed) end

  definition.ignored = {} -- Checkpoints may have matrices for the keys and values that a layer does not make.
  for index = config.layers - config.kv_shared_layers, config.layers - 1 do
    table.insert(definition.ignored, ("layers%%.%d%%.self_attn%%.[kv]_"):format(index))
  end
  return definition
end

return {
  family = "gemma4",
  model_type = "gemma4_text",
  classes = { lm = "Gemma4ForCausalLM", base = "Gemma4TextModel" },
  fields = gemma4.fields,
  complete = gemma4.complete,
  build = build,
}
