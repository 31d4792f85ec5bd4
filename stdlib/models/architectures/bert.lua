-- BERT (Devlin et al. 2018): an encoder with learned positions and token types.
local _, host = ...
local encoder, heads = host.load("models/encoder"), host.load("models/encoder_heads")

local MASKED_LM = {
  dense = "/cls.predictions.transform.dense",
  norm = "/cls.predictions.transform.LayerNorm",
  output = "/cls.predictions.decoder",
  bias = "/cls.predictions.bias",
}

local HEADS = { token = heads.token, answer = heads.answer }

function HEADS.base(config) return heads.base(heads.spare(config, "pooler.dense")) end

function HEADS.masked_lm(config) return heads.masked_lm(config, MASKED_LM, config.activation) end

function HEADS.sequence(config)
  return heads.sequence(config, { pooler = "pooler.dense", output = "/classifier" }, "tanh")
end

function HEADS.pretraining(config)
  local head = HEADS.masked_lm(config)
  head.parts.pooler = heads.spare(config, "pooler.dense")
  head.parts.next_sentence = heads.spare(config, "/cls.seq_relationship", 2)
  return head
end

local function build(config)
  return {
    prefix = "bert",
    embed = encoder.embedding(config),
    layers_name = "encoder.layer",
    layers = encoder.layers(config),
    head = HEADS[config.task](config),
    ignored = { "pooler%.dense%.", "^cls%." }, -- Many checkpoints still have the heads of pretraining.
  }
end

return {
  family = "bert",
  model_type = "bert",
  classes = {
    base = "BertModel",
    masked_lm = "BertForMaskedLM",
    pretraining = "BertForPreTraining",
    sequence = "BertForSequenceClassification",
    token = "BertForTokenClassification",
    answer = "BertForQuestionAnswering",
  },
  fields = encoder.fields(30522),
  inert = encoder.INERT,
  complete = encoder.complete,
  build = build,
}
