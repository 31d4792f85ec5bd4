-- RoBERTa (Liu et al. 2019): BERT with other heads, and with positions that start after the id of the padding token.
local _, host = ...
local encoder, heads = host.load("models/encoder"), host.load("models/encoder_heads")
local fields = host.load("models/fields")

local MASKED_LM = {
  dense = "/lm_head.dense", norm = "/lm_head.layer_norm", output = "/lm_head.decoder", bias = "/lm_head.bias",
}

local HEADS = { token = heads.token, answer = heads.answer }

function HEADS.base(config) return heads.base(heads.spare(config, "pooler.dense")) end

function HEADS.masked_lm(config) return heads.masked_lm(config, MASKED_LM, "gelu") end

function HEADS.sequence(config)
  return heads.sequence(config, { pooler = "/classifier.dense", output = "/classifier.out_proj" }, "tanh")
end

local function build(config)
  return {
    prefix = "roberta",
    embed = encoder.embedding(config),
    layers_name = "encoder.layer",
    layers = encoder.layers(config),
    head = HEADS[config.task](config),
    ignored = { "pooler%.dense%.", "^lm_head%." }, -- Many checkpoints still have the heads of pretraining.
  }
end

return {
  family = "roberta",
  model_type = "roberta",
  classes = {
    base = "RobertaModel",
    masked_lm = "RobertaForMaskedLM",
    sequence = "RobertaForSequenceClassification",
    token = "RobertaForTokenClassification",
    answer = "RobertaForQuestionAnswering",
  },
  fields = encoder.fields(50265, { { "pad", "pad_token_id", fields.size, 1 } }),
  inert = encoder.INERT,
  complete = encoder.complete,
  build = build,
}
