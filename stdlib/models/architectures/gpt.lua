-- GPT-2 (Radford et al. 2019): layer norms, learned positions, and an MLP with no gate.
local _, host = ...
local blocks, decoder, fields = host.load("models/blocks"), host.load("models/decoder"), host.load("models/fields")
local count, boolean, positive = fields.count, fields.boolean, fields.positive

local function read_ffn(file, config) return file:optional("n_inner") or 4 * config.hidden end

local function write_ffn(json, ffn) json.n_inner = ffn end

local function read_scale(file) return not file:flag("scale_attn_weights", true) and 1 or nil end

local function write_scale(json, scale) json.scale_attn_weights = scale == nil end

local FIELDS = {
  { "layers", { "num_hidden_layers", "n_layer" }, count, 12, required = true },
  { "hidden", { "hidden_size", "n_embd" }, count, 768, required = true },
  { "ffn", false, count, read = read_ffn, write = write_ffn },
  { "heads", { "num_attention_heads", "n_head" }, count, 12, required = true },
  { "vocab", "vocab_size", count, 50257, required = true },
  { "positions", { "max_position_embeddings", "n_positions" }, count, 1024, optional = true, never_null = true },
  { "activation", "activation_function", fields.activation, "gelu_new" },
  { "norm_eps", "layer_norm_epsilon", positive, 1e-5 },
  { "attention_scale", false, positive, optional = true, read = read_scale, write = write_scale },
  { "scale_by_layer", "scale_attn_by_inverse_layer_idx", boolean, false },
  { "tied", "tie_word_embeddings", boolean, true },
  { "causal", "is_causal", boolean, true },
  { "kv_heads", false, count, optional = true },
  { "head_dim", false, count, optional = true },
  { "window", false, count, optional = true },
  { "attention_bias", false, boolean, true },
  { "mlp_bias", false, boolean, true },
}

local function build(config)
  if not config.positions then host.fail("models", "a gpt needs positions, its longest sequence") end
  local function norm(name) return decoder.norm(config, name, { kind = "layer" }) end
  local layer = blocks.layer {
    attention_norm = norm("ln_1"),
    attention = decoder.attention(config, {
      name = "attn",
      names = { qkv = "c_attn", o = "c_proj" },
      qkv = config.kv_heads == config.heads and "thirds" or "separate",
      order = "in_out",
      window = config.window,
      scale = config.attention_scale,
      adjust = config.scale_by_layer and decoder.scaled_by_layer,
    }),
    mlp_norm = norm("ln_2"),
    mlp = decoder.mlp(config, { names = { up = "c_fc", down = "c_proj" }, gated = false, order = "in_out" }),
  }
  local definition = decoder.around(config, blocks.repeated(config.layers, layer), {
    -- The last norm scales a few features far above the rest, which would magnify the rounding of a quantised head.
    embed = { positions = config.positions, names = { tokens = "wte", positions = "wpe" }, exact = config.tied },
    head = { norm = norm("ln_f") },
  })
  definition.prefix, definition.layers_name = "transformer", "h"
  return definition
end

return {
  family = "gpt",
  model_type = "gpt2",
  classes = { lm = "GPT2LMHeadModel", base = "GPT2Model" },
  fields = FIELDS,
  build = build,
}
