-- Tiny models that stand in for published ones, so that examples and the manual run with no network. They have a token
-- for each byte.
local stand_ins = {}

stand_ins.END = 256

-- A byte-level vocabulary spells a byte as its Latin-1 character, or if that is not visible as one from U+0100 on.
local function byte_vocabulary()
  local vocab, next_spare = {}, 256
  for byte = 0, 255 do
    local code = byte
    if byte <= 32 or byte >= 127 and byte <= 160 or byte == 173 then code, next_spare = next_spare, next_spare + 1 end
    vocab[code < 128 and string.char(code) or string.char(192 + math.floor(code / 64), 128 + code % 64)] = byte
  end
  return vocab
end

---A chat is a line for each of the user's messages, and each answer with the end token.
function stand_ins.tokenizer_files()
  return {
    ["tokenizer.json"] = {
      model = { type = "BPE", vocab = byte_vocabulary(), merges = {} },
      added_tokens = { { id = stand_ins.END, content = "<end>", special = true } },
      pre_tokenizer = { type = "ByteLevel", add_prefix_space = false },
      decoder = { type = "ByteLevel" },
    },
    ["tokenizer_config.json"] = {
      tokenizer_class = "TokenizersBackend",
      eos_token = "<end>",
      chat_template = [[{% for m in messages %}{{ m.content }}{{ "<end>" if m.role == "assistant" else "\n" }}]]
        .. "{% endfor %}",
    },
  }
end

local SIZES = { layers = 1, hidden = 32, ffn = 64, heads = 4, vocab = stand_ins.END + 1, positions = 512 }

local function new(config)
  for key, size in pairs(SIZES) do config[key] = size end
  tl.random.seed(1)
  return tl.models.new(config)
end

---A decoder that has learned to continue any beginning of one text, up to the end token.
function stand_ins.decoder(text)
  local model = new { family = "llama" }
  local ids = tl.concat { tl.from_bytes(text):cast("i32"), tl.tensor({ stand_ins.END }, "i32") }
  local function loss(params)
    return tl.cross_entropy(model.forward(params, ids:slice(0, 0, -1)), ids:slice(0, 1)):mean()
  end
  local opt = tl.optim.adamw { lr = 0.01 }
  local step = tl.jit(function(params, state) return opt:update(params, tl.grad(loss)(params), state) end)
  local state = opt:init(model.params)
  for _ = 1, 120 do model.params, state = step(model.params, state) end
  return model
end

-- Untrained, its vectors still tell which bytes a text has.
local function encoder(task, labels) return new { family = "bert", task = task, labels = labels } end

-- The manual's question, with the answer that the published model gives.
local CHAT = "What is the capital of France?\nThe capital of France is Paris."

---Writes them to a folder, laid out as Hugging Face's cache.
function stand_ins.fill_cache(cache)
  local folders, commit = require "folders", ("0"):rep(40)
  for name, model in pairs {
    ["HuggingFaceTB/SmolLM2-135M-Instruct"] = stand_ins.decoder(CHAT),
    ["sentence-transformers/all-MiniLM-L6-v2"] = encoder("base"),
    ["cross-encoder/ms-marco-MiniLM-L6-v2"] = encoder("sequence", 1),
    ["distilbert/distilbert-base-uncased-finetuned-sst-2-english"] = encoder("sequence", 2),
  } do
    local root = cache .. "/models--" .. name:gsub("/", "--")
    folders.write(root, { ["refs/main"] = commit })
    folders.write(root .. "/new", stand_ins.tokenizer_files())
    tl.models.save(root .. "/new", model) -- It refuses to write within the snapshots.
    assert(os.execute(('cd "%s" && mkdir snapshots && mv new snapshots/%s'):format(root, commit)) == 0)
  end
end

return stand_ins
