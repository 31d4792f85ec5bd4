-- Encoders, sentence embeddings and reranking, against what testdata/encoders.py has recorded.
local test = require "tl.test"
test.suite {
  size = "medium",
  name = "encoders", data = { "testdata/encoders.json" }, disable = { "gpu", "tpu" }, disable_ref = { "cpu" },
}

local checkpoints, folders = require "checkpoints", require "folders"
local recorded = tl.json.load(test.data("testdata/encoders.json"))
local ids, types = tl.tensor(recorded.ids, "i32"), tl.tensor(recorded.types, "i32")
local CLOSE = { atol = 2e-5 }

local function load(name, options)
  return checkpoints.load(checkpoints.with_weights(recorded.encoders[name].files), options)
end

-- What encoders.py keeps of the results.
local function kept(model)
  local first, second = model.forward(model.params, ids, { types = model.config.family == "bert" and types or nil })
  if second then return tl.stack { first, second } end
  return first:rank() == 2 and first or first[{ {}, -1 }]
end

for name, case in pairs(recorded.encoders) do
  test.case(name .. " gives what transformers gives, sharded too", function(t)
    local model = load(name)
    t:equal(model.config.task, case.task)
    t:close(kept(model), case.result, CLOSE)
    local plan = tl.parallel.plan(tl.mesh("dp=2,tp=2"), { tl.parallel.fsdp("dp"), tl.parallel.tensor("tp") })
    t:close(tl.jit(kept)(load(name, { plan = plan })), case.result, CLOSE)
  end)

  test.case(name .. " gives a padded row what it gives alone", function(t)
    local model = load(name)
    local mask = tl.stack { tl.arange(9):lt(5), tl.arange(9):ge(3) }
    local padded = model.forward(model.params, ids, { mask = mask })
    local function real(row, first, stop) return case.task == "sequence" and row or row:slice(0, first, stop) end
    t:close(real(padded[0], 0, 5), (model.forward(model.params, ids[0]:slice(0, 0, 5))), CLOSE)
    t:close(real(padded[1], 3), (model.forward(model.params, ids[1]:slice(0, 3))), CLOSE)
  end)

  test.case(name .. " is saved under the names that it came with", function(t)
    local model = load(name)
    folders.with({}, function(folder)
      tl.models.save(folder, model)
      local again, original = tl.models.load(folder), checkpoints.with_weights(case.files)["model.safetensors"]
      t:equal({ again.config, again.params }, { model.config, model.params })
      for key, x in pairs(tl.load(folder .. "/model.safetensors")) do t:equal(x, original[key]) end
    end)
  end)
end

test.case("labels have their names", function(t)
  t:equal(load("bert sequence").config.labels, { "no", "maybe", "yes" })
  local config = { family = "bert", task = "token", labels = 2, layers = 1, hidden = 4, ffn = 4, heads = 2, vocab = 9 }
  t:equal(tl.models.config(config).labels, { "LABEL_0", "LABEL_1" })
end)

test.case("an old checkpoint loads, with gamma, beta and the heads of pretraining", function(t)
  local files, old = checkpoints.with_weights(recorded.encoders["bert pretraining"].files), {}
  for name, x in pairs(files["model.safetensors"]) do
    old[name:gsub("LayerNorm.weight", "LayerNorm.gamma"):gsub("LayerNorm.bias", "LayerNorm.beta")] = x
  end
  old["bert.embeddings.position_ids"] = tl.arange(40):cast("i64"):unsqueeze(0)
  old["cls.predictions.decoder.weight"] = old["bert.embeddings.word_embeddings.weight"]
  old["cls.predictions.decoder.bias"] = old["cls.predictions.bias"]
  files["model.safetensors"], files["config.json"].architectures = old, { "BertForMaskedLM" }
  t:close(kept(checkpoints.load(files)), recorded.encoders["bert pretraining"].result, CLOSE)
end)

test.case("what an encoder cannot do is refused", function(t)
  local model = load("roberta token")
  t:fails("the model has 38 positions, too few for 39 tokens", model.forward, model.params, tl.zeros({ 39 }, "i32"))
  t:fails("cannot continue a text", model.generate, model.params, ids, 1)
  t:fails("must be a cross-encoder", model.rerank, model.params, "query", { "document" })
  local files = checkpoints.with_weights(recorded.encoders["bert base"].files)
  files["config.json"].position_embedding_type = "relative_key"
  t:fails("position_embedding_type must be one of absolute", checkpoints.load, files)
end)

-- Calls f(model) with a model that has a tokenizer, and some further files.
local function with_reader(further, f)
  local files = checkpoints.with_weights(recorded.reader)
  for name, contents in pairs(checkpoints.with_weights(further)) do files[name] = contents end
  folders.with(files, function(folder) f(tl.models.load(folder)) end)
end

for name, case in pairs(recorded.embedders) do
  test.case("embeddings are those of sentence-transformers with " .. name .. ", after a save too", function(t)
    with_reader(case.files, function(model)
      t:close(model.embed(model.params, recorded.texts), case.result, CLOSE)
      t:close(model.embed(model.params, recorded.texts[2]), case.result[2], CLOSE)
      t:equal(model.embed(model.params, {}):shape(), { 0, #case.result[1] })
      folders.with({}, function(copy)
        tl.models.save(copy, model)
        local again = tl.models.load(copy)
        t:close(again.embed(again.params, recorded.texts), case.result, CLOSE)
      end)
    end)
  end)
end

test.case("many texts come back in their order", function(t)
  with_reader({}, function(model)
    local texts, alone = {}, {}
    for i = 1, 75 do
      texts[i] = ("x"):rep(i * 7 % 38)
      alone[i] = model.forward(model.params, model.tokenizer:encode(texts[i])):mean(0)
    end
    t:close(model.embed(model.params, texts), tl.stack(alone), CLOSE)
    t:equal(t:output(), "")
  end)
end)

test.case("embeddings have gradients, under jit too", function(t)
  with_reader({}, function(model)
    local ids_of_text = model.tokenizer:encode("cat")
    local want = tl.grad(function(params) return model.forward(params, ids_of_text):mean(0)[1] end)(model.params)
    local by_embed = tl.jit(tl.grad(function(params) return model.embed(params, "cat")[1] end))
    for _ = 1, 3 do t:close(by_embed(model.params), want, CLOSE) end
  end)
end)

test.case("a decoder's embedding is its last token's hidden state", function(t)
  with_reader({}, function(reader)
    local config = { family = "llama", layers = 1, hidden = 4, ffn = 4, heads = 2, vocab = 57 }
    local model = tl.models.new(config)
    model.tokenizer, config.task = reader.tokenizer, "base"
    local hidden = tl.models.new(config).forward(model.params, model.tokenizer:encode("cat"))
    t:close(model.embed(model.params, { "a longer text", "cat" })[1], hidden[-1], CLOSE)
  end)
end)

test.case("an embedder loads without the masked-LM head that its config names", function(t)
  local case = recorded.embedders["every pooling"]
  local files = checkpoints.with_weights(case.files)
  files["config.json"] = checkpoints.with_weights(recorded.reader)["config.json"]
  files["config.json"].architectures = { "BertForMaskedLM" }
  with_reader(files, function(model) t:close(model.embed(model.params, recorded.texts), case.result, CLOSE) end)
end)

test.case("modules and prompts that are unknown or missing are named", function(t)
  local function listing(class, path)
    return { { type = "Transformer", path = "" }, { type = "Pooling", path = "p" }, { type = class, path = path } }
  end
  for problem, files in pairs {
    ["the module a.LSTM is not supported"] = { ["modules.json"] = listing("a.LSTM"), ["p/config.json"] = "{}" },
    ["p/config.json: it is missing"] = { ["modules.json"] = listing("Normalize") },
    ['"../d" is not the name of a folder'] = { ["modules.json"] = listing("Dense", "../d"), ["p/config.json"] = "{}" },
    ['"median"'] = { ["modules.json"] = listing("Normalize"), ["p/config.json"] = { pooling_mode = "median" } },
  } do
    with_reader(files, function(model) t:fails(problem, model.embed, model.params, "cat") end)
  end
  with_reader(recorded.embedders["a prompt that is not pooled"].files, function(model)
    t:fails({ "not UTF-8", "in text 2 of model.embed" }, model.embed, model.params, { "cat", "caf\233" })
    t:fails('"qeury"', model.embed, model.params, "cat", { prompt = "qeury" })
    t:fails("max_length is 41, and the model has 40 positions", model.embed, model.params, "cat", { max_length = 41 })
  end)
end)

test.case("reranking gives a cross-encoder's scores, the best first", function(t)
  local files = checkpoints.with_weights(recorded.ranker)
  local function ranked(folder)
    local model = tl.models.load(folder)
    return model.rerank(model.params, "a dog", recorded.texts)
  end
  local found = folders.with(files, ranked)
  t:equal(#found, #recorded.texts)
  for place, entry in ipairs(found) do
    t:equal(entry.text, recorded.texts[entry.index])
    t:close(entry.score, recorded.scores[entry.index], { atol = 2e-6 })
    t:equal(place == 1 or entry.score < found[place - 1].score, true)
  end

  files["config.json"].sbert_ce_default_activation_function = "torch.nn.modules.linear.Identity"
  local logit = folders.with(files, function(folder)
    tl.models.save(folder .. "/copy", tl.models.load(folder))
    return ranked(folder .. "/copy")[1].score
  end)
  t:close(tl.sigmoid(logit):item(), found[1].score)
end)
