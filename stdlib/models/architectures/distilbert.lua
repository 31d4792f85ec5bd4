-- DistilBERT (Sanh et al. 2019): BERT without token types or a pooler, under other names.
local _, host = ...
local encoder, heads = host.load("models/encoder"), host.load("models/encoder_heads")
local fields, joined = host.load("models/fields"), host.load("common/helpers").joined

local LAYER = {
  q = "attention.q_lin", k = "attention.k_lin", v = "attention.v_lin", o = "attention.out_lin",
  attention_norm = "sa_layer_norm",
  up = "ffn.lin1", down = "ffn.lin2", mlp_norm = "output_layer_norm",
}

local MASKED_LM = {
  dense = "/vocab_transform", norm = "/vocab_layer_norm", output = "/vocab_projector", bias = "/vocab_projector.bias",
}

local HEADS = { token = heads.token, answer = heads.answer }

function HEADS.base() return heads.base() end

function HEADS.masked_lm(config) return heads.masked_lm(config, MASKED_LM, config.activation) end

function HEADS.sequence(config)
  return heads.sequence(config, { pooler = "/pre_classifier", output = "/classifier" }, "relu")
end

local function build(config)
  return {
    prefix = "distilbert",
    embed = encoder.embedding(config),
    layers_name = "transformer.layer",
    layers = encoder.layers(config, LAYER),
    head = HEADS[config.task](config),
    ignored = { "^vocab_" }, -- The head of pretraining.
  }
end

local NORM_EPS = 1e-12 -- Transformers has no key for it.

return {
  family = "distilbert",
  model_type = "distilbert",
  classes = {
    base = "DistilBertModel",
    masked_lm = "DistilBertForMaskedLM",
    sequence = "DistilBertForSequenceClassification",
    token = "DistilBertForTokenClassification",
    answer = "DistilBertForQuestionAnswering",
  },
  fields = encoder.fields(30522, {
    { "layers", { "num_hidden_layers", "n_layers" }, fields.count, 6, required = true },
    { "hidden", { "hidden_size", "dim" }, fields.count, 768, required = true },
    { "heads", { "num_attention_heads", "n_heads" }, fields.count, 12, required = true },
    { "ffn", "hidden_dim", fields.count, 3072, required = true },
    { "activation", "activation", fields.activation, "gelu" },
    { "norm_eps", false, fields.positive, NORM_EPS },
    { "types" },
    { "causal" },
  }),
  -- Sinusoidal positions are in the checkpoint like learned ones.
  inert = joined(encoder.INERT, {
    "dropout", "qa_dropout", "seq_classif_dropout", "sinusoidal_pos_embds", "tie_weights_",
  }),
  complete = encoder.complete,
  build = build,
}
