-- What BERT and its descendants have in common: the keys of their configs, and their layers.
local _, host = ...
local check, helpers = host.load("arguments/check"), host.load("common/helpers")
local blocks, fields = host.load("models/blocks"), host.load("models/fields")
local encoder = {}

local MOST_LABELS = 2 ^ 20

-- A count of labels stands for the names that transformers makes up.
local function label_names(labels)
  if type(labels) ~= "number" then return labels end
  local names = {}
  for i = 1, labels do names[i] = "LABEL_" .. i - 1 end
  return names
end

local function read_labels(file)
  local by_id, count = file:optional("id2label"), file:optional("num_labels", 2)
  if type(by_id) ~= "table" or next(by_id) == nil then return count end
  local names = {}
  for _ in pairs(by_id) do
    local name = by_id[tostring(#names)]
    if name == nil then file.fail("id2label has no name for %d", #names) end
    table.insert(names, tostring(name))
  end
  return names
end

local function write_labels(json, names)
  json.id2label, json.label2id = {}, {}
  for i, name in ipairs(names) do
    json.id2label[tostring(i - 1)], json.label2id[name] = name, i - 1
  end
end

local function are_labels(labels)
  if not check.count(labels) then return labels <= MOST_LABELS end
  return not check.list(check.text)(labels) and #labels > 0
end

local LABELS = check.kind(("a list of names, or a count up to %d"):format(MOST_LABELS), are_labels)

-- What a cross-encoder's logit goes through. Sentence-transformers has had two keys for it.
local function read_score_activation(file)
  local older, settings = file:optional("sbert_ce_default_activation_function"), file:optional("sentence_transformers")
  return type(settings) == "table" and settings.activation_fn or older
end

local SCORE_ACTIVATION = {
  "score_activation", "sbert_ce_default_activation_function", check.text, optional = true, read = read_score_activation,
}

---The fields of an encoder that spells its config.json as BERT does.
---@param vocab integer transformers' default
---@param further? Field[]
---@return Field[]
function encoder.fields(vocab, further)
  return fields.extended({
    { "layers", "num_hidden_layers", check.count, 12, required = true },
    { "hidden", "hidden_size", check.count, 768, required = true },
    { "ffn", "intermediate_size", check.count, 3072, required = true },
    { "heads", "num_attention_heads", check.count, 12, required = true },
    { "vocab", "vocab_size", check.count, vocab, required = true },
    { "positions", "max_position_embeddings", check.count, 512 },
    { "position_type", "position_embedding_type", fields.one_of { "absolute" }, optional = true },
    { "types", "type_vocab_size", check.count, 2 },
    { "activation", "hidden_act", fields.activation, "gelu" },
    { "norm_eps", "layer_norm_eps", check.positive, 1e-12 },
    { "tied", "tie_word_embeddings", check.boolean, true },
    { "causal", "is_decoder", check.boolean, false },
    { "labels", false, LABELS, 2, read = read_labels, write = write_labels, finish = label_names },
    SCORE_ACTIVATION,
  }, further)
end

---Keys that do not change the result: rates of dropout, and records of the first releases.
encoder.INERT = {
  "hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout", "directionality", "pooler_fc_size",
  "pooler_num_attention_heads", "pooler_num_fc_layers", "pooler_size_per_head", "pooler_type", "eos_token_ids",
}

---An architecture's `complete`.
---@param config ModelConfig
---@param fail fun(message: string, ...)
function encoder.complete(config, fail)
  if config.hidden % config.heads ~= 0 then fail("heads (%d) must divide hidden (%d)", config.heads, config.hidden) end
  if config.pad and config.pad + 1 >= config.positions then
    fail("positions (%d) must be above pad + 1 (%d), the first position of a token", config.positions, config.pad + 1)
  end
end

---@param config ModelConfig
---@param name string
---@return Block
function encoder.norm(config, name)
  return blocks.norm { name = name, kind = "layer", width = config.hidden, eps = config.norm_eps }
end

---@param config ModelConfig
---@return Block
function encoder.embedding(config)
  return blocks.encoder_embedding {
    name = "embeddings",
    hidden = config.hidden,
    vocab = config.vocab,
    positions = config.positions,
    types = config.types,
    pad = config.pad,
    norm = encoder.norm(config, "LayerNorm"),
  }
end

local BERT_NAMES = {
  q = "attention.self.query", k = "attention.self.key", v = "attention.self.value", o = "attention.output.dense",
  attention_norm = "attention.output.LayerNorm",
  up = "intermediate.dense", down = "output.dense", mlp_norm = "output.LayerNorm",
}

---All the layers.
---@param config ModelConfig
---@param names? table<string, string> of a layer's matrices and norms in a checkpoint, where they are not BERT's
---@param score_bias? fun(pass: Pass): Tensor as for an attention
---@return Block[]
function encoder.layers(config, names, score_bias)
  names = helpers.merged(BERT_NAMES, names or {})
  local common = { hidden = config.hidden, bias = true, names = names }
  local attention = { heads = config.heads, causal = config.causal or false, score_bias = score_bias }
  local mlp = { ffn = config.ffn, activation = config.activation, gated = false }
  return blocks.repeated(config.layers, blocks.post_norm_layer {
    attention = blocks.attention(helpers.merged(common, attention)),
    attention_norm = encoder.norm(config, names.attention_norm),
    mlp = blocks.mlp(helpers.merged(common, mlp)),
    mlp_norm = encoder.norm(config, names.mlp_norm),
  })
end

return encoder
