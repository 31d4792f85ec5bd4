-- Generation from text to text, with a model that knows one text by heart and has a token for each byte.
local test = require "tl.test"
test.suite { name = "generate_text", disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local folders, stand_ins = require "folders", require "stand_ins"
local QUESTION, ANSWER = "Why?\n", "Größe 東京 🙂 <<stop> it ends"
local taught

-- Calls f(model) with the model loaded from a folder that has some further files.
local function with_model(files, f)
  taught = taught or stand_ins.decoder(QUESTION .. ANSWER)
  folders.with(stand_ins.tokenizer_files(), function(folder)
    tl.models.save(folder, taught)
    folders.write(folder, files)
    f(tl.models.load(folder))
  end)
end

local function case(name, f)
  test.case(name, function(t) with_model({}, function(model) f(t, model) end) end)
end

-- The answer, its details, and the pieces that on_token was given.
local function streamed(model, prompt, count, options)
  local pieces = {}
  options.details, options.on_token = true, function(piece) table.insert(pieces, piece) end
  local answer, details = model.generate(model.params, prompt, count, options)
  return answer, details, pieces
end

case("text gives the new text, up to the end token", function(t, model)
  t:equal(model.generate(model.params, QUESTION, 100), ANSWER)
  t:equal(model.generate(model.params, { QUESTION .. "Gr", QUESTION }, 100), { ANSWER:sub(3), ANSWER })
  t:equal(model.generate(model.params, QUESTION, 0), "")
end)

case("messages go through the chat template", function(t, model)
  local chat = { { role = "user", content = "Why?" } }
  t:equal(model.generate(model.params, chat, 100), ANSWER)
  t:equal(model.generate(model.params, { chat, chat }, 2), { "Gr", "Gr" })
end)

case("on_token is called for each token, with whole characters", function(t, model)
  local answer, details, pieces = streamed(model, QUESTION, 100, {})
  t:equal({ table.concat(pieces), #pieces, details.reason, details.prompt_tokens }, { answer, #ANSWER + 1, "eos", 5 })
  t:equal({ unpack(pieces, 1, 11) }, { "G", "r", "", "ö", "", "ß", "e", " ", "", "", "東" })
end)

case("a count that ends within a character leaves valid UTF-8", function(t, model)
  local answer, details = streamed(model, QUESTION, 3, {})
  t:equal({ answer, details.reason }, { "Gr\239\191\189", "count" })
end)

case("a stop string is not in the answer, and no part of it is streamed", function(t, model)
  local answer, details, pieces = streamed(model, QUESTION, 100, { stop = { "ends", "<stop>", "京都" } })
  t:equal({ answer, table.concat(pieces), details.reason }, { "Größe 東京 🙂 <", answer, "stop" })
  t:equal(#details.ids, #"Größe 東京 🙂 <<stop>")
end)

case("text that only began like a stop string comes out in the end", function(t, model)
  t:equal(model.generate(model.params, QUESTION, 100, { stop = "ends here" }), ANSWER)
  t:equal(model.generate(model.params, QUESTION, 2, { stop = "Green" }), "Gr")
end)

case("a stop string ends ids too", function(t, model)
  local ids = model.generate(model.params, { QUESTION:byte(1, -1) }, 100, { stop = "e " })
  t:equal(ids:cast("u8"):bytes(), QUESTION .. "Größe ")
end)

case("a callback that returns false ends the answer", function(t, model)
  t:equal(model.generate(model.params, QUESTION, 100, { on_token = function(piece) return piece ~= "r" end }), "Gr")
end)

case("a kept cache reads only a chat's new messages", function(t, model)
  local chat, options = { { role = "user", content = "Why?" } }, { cache = model.cache(), details = true }
  chat[2] = { role = "assistant", content = model.generate(model.params, chat, 100, options) }
  chat[3] = { role = "user", content = "And?" }
  local answer, details = model.generate(model.params, chat, 8, options)
  t:equal({ answer, details.cached_tokens }, { model.generate(model.params, chat, 8), #QUESTION + #ANSWER })
end)

test.case("generation_config.json gives defaults for text, and not for ids", function(t)
  local file = { do_sample = true, temperature = 50, repetition_penalty = 1.5, num_beams = 1, max_length = 3 }
  with_model({ ["generation_config.json"] = file }, function(model)
    local function text(options) return model.generate(model.params, QUESTION, 12, options) end
    local spelled_out = { defaults = false, seed = 1, temperature = 50, repetition_penalty = 1.5, top_k = 50 }
    t:equal(text { seed = 1 }, text(spelled_out))
    t:equal(text { seed = 1 } == text { seed = 1, top_k = 0 }, false)
    t:equal(text { temperature = 0, repetition_penalty = 1 }, text { defaults = false })
    t:equal(model.generate(model.params, { QUESTION:byte(1, -1) }, 2):cast("u8"):bytes(), QUESTION .. "Gr")
  end)
end)

test.case("the end tokens and stop strings of generation_config.json hold", function(t)
  for want, file in pairs {
    G = { eos_token_id = { 0, ("r"):byte() } },
    ["Größe"] = { stop_strings = " ", temperature = 50 }, -- Without do_sample the temperature does nothing.
  } do
    with_model({ ["generation_config.json"] = file }, function(model)
      t:equal(model.generate(model.params, QUESTION, 100), want)
    end)
  end
end)

test.case("what generation_config.json asks and cannot have is named", function(t)
  for problem, file in pairs {
    ["not supported: no_repeat_ngram_size = 3, num_beams = 4"] = { num_beams = 4, no_repeat_ngram_size = 3 },
    ["top_p of generation_config.json must be above 0"] = { top_p = 7 },
    ["must hold a JSON object"] = "[1]",
  } do
    with_model({ ["generation_config.json"] = file }, function(model)
      t:fails(problem, model.generate, model.params, QUESTION, 1)
      t:equal(model.generate(model.params, QUESTION, 100, { defaults = false }), ANSWER)
    end)
  end
end)

case("text that cannot be continued is refused", function(t, model)
  t:fails("the prompt has 600 tokens, and the model's context is 512", model.generate, model.params, ("a"):rep(600), 1)
  t:fails("at least one token", model.generate, model.params, "", 1)
  t:fails("set model.tokenizer", taught.generate, taught.params, QUESTION, 1)
end)
