-- MPNet (Song et al. 2020): RoBERTa without token types, and with a learned bias on each attention score that depends
-- on how far the key is from the query.
local tl, host = ...
local encoder, heads = host.load("models/encoder"), host.load("models/encoder_heads")
local fields, merged = host.load("models/fields"), host.load("common/helpers").merged

local LAYER = {
  q = "attention.attn.q", k = "attention.attn.k", v = "attention.attn.v", o = "attention.attn.o",
  attention_norm = "attention.LayerNorm",
}

local MASKED_LM = {
  dense = "/lm_head.dense", norm = "/lm_head.layer_norm", output = "/lm_head.decoder", bias = "/lm_head.bias",
}

-- The least distance of each bucket after the first, as in T5 (Raffel et al. 2019): one bucket for each distance up to
-- 8, and then two for each doubling. Keys after the query have as many buckets again.
local BUCKET_STARTS = { 1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91 }
local BUCKETS_EACH_WAY = #BUCKET_STARTS + 1

local function buckets_of(seq)
  local offsets = tl.arange(seq) - tl.arange(seq):unsqueeze(1) -- [query, key]
  local bucket = offsets:abs():unsqueeze(2):ge(tl.tensor(BUCKET_STARTS, "i32")):cast("i32"):sum(2)
  return tl.where(offsets:gt(0), bucket + BUCKETS_EACH_WAY, bucket)
end

-- The embedding makes the bias, which all layers share.
local function embedding(config)
  local tokens = encoder.embedding(merged(config, { pad = 1 }))
  local biases = { name = "weight", shape = { config.buckets, config.heads }, split = 1 }
  local parts = { distances = { name = "encoder.relative_attention_bias", parts = { w = biases } } }
  for key, part in pairs(tokens.parts) do parts[key] = merged(part, { name = tokens.name .. "." .. part.name }) end

  local function forward(p, ids, pass)
    pass.shared.score_bias = tl.embedding(p.distances.w, buckets_of(ids:size(1))):transpose { 2, 0, 1 }
    return tokens.forward(p, ids, pass)
  end
  return { parts = parts, forward = forward, max_length = tokens.max_length }
end

local HEADS = { token = heads.token, answer = heads.answer }

function HEADS.base(config) return heads.base(heads.spare(config, "pooler.dense")) end

function HEADS.masked_lm(config) return heads.masked_lm(config, MASKED_LM, "gelu") end

function HEADS.sequence(config)
  return heads.sequence(config, { pooler = "/classifier.dense", output = "/classifier.out_proj" }, "tanh")
end

local function build(config)
  return {
    prefix = "mpnet",
    embed = embedding(config),
    layers_name = "encoder.layer",
    layers = encoder.layers(config, LAYER, function(pass) return pass.shared.score_bias end),
    head = HEADS[config.task](config),
    ignored = { "pooler%.dense%.", "^lm_head%." }, -- Many checkpoints still have the heads of pretraining.
  }
end

return {
  family = "mpnet",
  model_type = "mpnet",
  classes = {
    base = "MPNetModel",
    masked_lm = "MPNetForMaskedLM",
    sequence = "MPNetForSequenceClassification",
    token = "MPNetForTokenClassification",
    answer = "MPNetForQuestionAnswering",
  },
  fields = encoder.fields(30527, {
    { "buckets", "relative_attention_num_buckets", fields.count, 2 * BUCKETS_EACH_WAY },
    { "types" },
    { "causal" },
  }),
  inert = encoder.INERT,
  complete = encoder.complete,
  build = build,
}
