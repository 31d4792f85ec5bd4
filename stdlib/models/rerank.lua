-- Reranking with a cross-encoder, which reads a query and a document together and scores how well they match.
local tl, host = ...
local check = host.load("arguments/check")
local batches, folder = host.load("models/sentences/batches"), host.load("models/sentences/folder")
local max_length_of = host.load("models/sentences/length")

local NAME = "model.rerank"

local function best_first(documents, scores)
  local ranked = {}
  for i, document in ipairs(documents) do ranked[i] = { index = i, score = scores[i], text = document } end
  table.sort(ranked, function(a, b)
    if a.score == b.score then return a.index < b.index end
    return a.score > b.score
  end)
  return ranked
end

---@param model Model
---@param network table
---@return fun(params: table, query: string, documents: string[], options: table?): table[]
return function(model, network)
  local config = model.config
  if config.task ~= "sequence" or #config.labels > 2 then
    host.fail(NAME, "the model must be a cross-encoder, which classifies a sequence with one label or two")
  end
  local settings = folder.settings(model.folder)
  local activation = folder.activation(NAME, settings.activation or config.score_activation or "Sigmoid")

  local run = batches(NAME, function(batch, params)
    local tells_texts_apart = config.types and config.types > 1
    local inputs = { counts = batch.counts, types = tells_texts_apart and batch.types or nil }
    local logits = network.head(params, (network.hidden(params, batch.ids, inputs))):cast("f32")
    local scores = #config.labels == 1 and activation(logits) or logits:softmax() -- The second label is "relevant".
    return tl.check(scores, scores:eq(scores), "the scores hold NaN; if f16 overflows, use bf16 or f32")[{ {}, -1 }]
  end)

  return function(params, query, documents, options)
    check.argument(NAME, "query", query, check.text)
    check.argument(NAME, "documents", documents, check.list(check.text))
    options = check.options(NAME, options, { max_length = false }, { max_length = check.count })
    if #documents == 0 then return {} end

    local queries = {}
    for i = 1, #documents do queries[i] = query end
    local max_length = max_length_of(NAME, model, network, settings, options.max_length)
    local encoding = { max_length = max_length, lowercase = settings.lowercase }
    local scores = run({ tokenizer = model.tokenizer, texts = queries, pairs = documents, options = encoding }, params)
    return best_first(documents, scores:totable())
  end
end
