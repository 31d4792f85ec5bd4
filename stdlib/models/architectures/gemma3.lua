-- Gemma 3 (Gemma Team 2025): five layers in six have a sliding window, with rotary positions of their own.
local _, host = ...
local blocks, fields = host.load("models/blocks"), host.load("models/fields")
local gemma = host.load("models/architectures/gemma_parts")
local merged = host.load("common/helpers").merged

local FULL_ATTENTION_EVERY = 6

local function build(config)
  return gemma.build(config, function(window)
    local rotary = blocks.rotary { rope = window and config.local_rope or config.rope, dim = config.head_dim }
    if window and config.bidirectional then window = math.floor(window / 2) + 1 end -- Half lies on each side.
    return {
      q_norm = gemma.norm(config, "q_norm", config.head_dim),
      k_norm = gemma.norm(config, "k_norm", config.head_dim),
      rotary = rotary,
      window = window,
      causal = not config.bidirectional,
    }
  end)
end

local function read_layer_types(file, config)
  local period = file:checked("sliding_window_pattern", fields.count, FULL_ATTENTION_EVERY)
  return file:optional("layer_types") or fields.sliding_where(config.layers, function(index)
    return (index + 1) % period ~= 0
  end)
end

-- Older files have a theta for each type of layer, and `rope_scaling` for full attention.
local function nested_ropes(file, _, nested)
  local by_type = file:inner(nested or {}, "rope_parameters").left
  local function fill(layer_type, theta, scaling)
    local parameters = file:inner(by_type[layer_type] or {}, layer_type).left
    for key, value in pairs(scaling and file:inner(scaling, "rope_scaling").left or {}) do parameters[key] = value end
    parameters.rope_theta = parameters.rope_theta or theta
    by_type[layer_type] = parameters
  end
  fill("full_attention", file:value("rope_theta"), file:optional("rope_scaling"))
  fill("sliding_attention", file:value("rope_local_base_freq"))
  return by_type
end

local ROPES = host.load("models/rope_set") {
  { key = "rope", name = "full_attention", default = { theta = 1000000 } },
  { key = "local_rope", name = "sliding_attention", default = { theta = 10000 } },
  older = nested_ropes,
  whole_heads = true,
}

return {
  family = "gemma3",
  model_type = "gemma3_text",
  classes = { lm = "Gemma3ForCausalLM", base = "Gemma3TextModel" },
  fields = gemma.fields({ vocab = 262208, positions = 131072 }, {
    merged(fields.layer_types(), { read = read_layer_types }),
    ROPES[1],
    ROPES[2],
    { "bidirectional", "use_bidirectional_attention", fields.boolean, false },
  }),
  inert = { "hidden_act", "attn_logit_softcapping" }, -- Transformers does not cap the scores of Gemma 3.
  complete = gemma.completing(FULL_ATTENTION_EVERY),
  build = build,
}
