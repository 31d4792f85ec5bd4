-- Gemma 3 (Gemma Team 2025): five layers in six have a sliding window, with rotary positions of their own.
local _, host = ...
local blocks, fields = host.load("models/blocks"), host.load("models/fields")
local gemma, rope = host.load("models/architectures/gemma_parts"), host.load("models/rope")
local merged = host.load("common/helpers").merged

local GLOBAL_THETA, LOCAL_THETA, FULL_ATTENTION_EVERY = 1000000, 10000, 6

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

-- `rope_parameters` has an object for each type of layer. Older files have a theta for each, and `rope_scaling` for
-- full attention.
local function read_ropes(file, config)
  local by_type = file:inner(file:optional("rope_parameters") or {}, "rope_parameters")
  local function read(layer_type, theta, scaling)
    local parameters = file:inner(by_type:optional(layer_type) or {}, layer_type)
    for key, value in pairs(scaling and file:inner(scaling, "rope_scaling").left or {}) do
      parameters.left[key] = value
    end
    return rope.translated(parameters, { theta = theta, positions = config.positions })
  end
  local full = read("full_attention", file:value("rope_theta", GLOBAL_THETA), file:optional("rope_scaling"))
  config.local_rope = read("sliding_attention", file:value("rope_local_base_freq", LOCAL_THETA))
  if next(by_type.left) then file.fail("rope_parameters has %s, which is no type of layer", (next(by_type.left))) end
  return full
end

local function write_ropes(json, full, config)
  json.rope_parameters = {
    full_attention = rope.parameters(full),
    sliding_attention = rope.parameters(config.local_rope),
  }
end

return {
  family = "gemma3",
  model_type = "gemma3_text",
  classes = { lm = "Gemma3ForCausalLM", base = "Gemma3TextModel" },
  fields = gemma.fields({ vocab = 262208, positions = 131072 }, {
    merged(fields.layer_types(), { read = read_layer_types }),
    merged(rope.field { theta = GLOBAL_THETA }, { read = read_ropes, write = write_ropes }),
    { "local_rope", false, fields.table, {}, finish = rope.field { theta = LOCAL_THETA }.finish },
    { "bidirectional", "use_bidirectional_attention", fields.boolean, false },
  }),
  inert = { "hidden_act", "attn_logit_softcapping" }, -- Transformers does not cap the scores of Gemma 3.
  complete = gemma.completing(FULL_ATTENTION_EVERY),
  build = build,
}
