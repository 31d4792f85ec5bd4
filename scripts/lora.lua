-- Fine-tunes a chat model with LoRA, sharded over a mesh.
local flags = tl.flags {
  about = "Teaches a model some answers, with FSDP and tensor parallelism. Fetch it first, with tlua pull NAME.",
  { "model", "a name in Hugging Face's cache, or a folder", default = "HuggingFaceTB/SmolLM2-135M-Instruct" },
  { "data", 'a file with a line of JSON for each example: {"prompt": "...", "completion": "..."}' },
  { "mesh", "the devices for data and for tensor parallelism", default = "dp=2,tp=2" },
  { "steps", "how many updates to make", default = 20, min = 1, whole = true },
  { "batch", "examples in each update", default = 2, min = 1, whole = true },
  { "rank", "that of the adapters", default = 8, min = 1, whole = true },
  { "lr", "the learning rate", default = 1e-3, min = 0 },
  { "save", "a folder for the merged model, which transformers loads too" },
}

local function read_examples(path)
  local examples = {}
  for line in io.lines(path) do
    if line:find("%S") then
      local example = tl.json.decode(line)
      local is_whole = type(example) == "table" and example.prompt and example.completion
      if not is_whole then error(("%s: example %d needs a prompt and a completion"):format(path, #examples + 1), 0) end
      table.insert(examples, example)
    end
  end
  return #examples > 0 and examples or error(path .. " has no examples", 0)
end

local examples = flags.data and read_examples(flags.data) or {
  { prompt = "What is tlua?", completion = "A Lua runtime for tensors." },
  { prompt = "What is it written in?", completion = "Go, with no cgo." },
}

local plan = tl.parallel.plan(tl.mesh(flags.mesh), { tl.parallel.fsdp("dp"), tl.parallel.tensor("tp") })
local model = tl.models.load(flags.model, { plan = plan })
local tokenizer = model.tokenizer

local function chat_of(example) return { { role = "user", content = example.prompt } } end

-- Each example's tokens, and from where on they are the answer. Only that is learned.
local sequences, longest = {}, 0
for i, example in ipairs(examples) do
  local ids = tokenizer:encode(tokenizer:chat(chat_of(example)), { special = false })
  sequences[i] = { ids = ids, answer_start = #ids + 1 }
  for _, id in ipairs(tokenizer:encode(example.completion, { special = false })) do table.insert(ids, id) end
  table.insert(ids, tokenizer.eos)
  longest = math.max(longest, #ids)
end

-- All rows are padded to one length, so that the step is compiled once. Padding has no weight in the loss.
local function batch_at(step)
  local ids, weights = {}, {}
  for row = 1, flags.batch do
    local sequence = sequences[((step - 1) * flags.batch + row - 1) % #sequences + 1]
    ids[row], weights[row] = {}, {}
    for i = 1, longest do
      ids[row][i] = sequence.ids[i] or 0
      weights[row][i] = sequence.ids[i] and i >= sequence.answer_start and 1 or 0
    end
  end
  return tl.tensor(ids, "i32"), tl.tensor(weights)
end

local lora = model.lora { rank = flags.rank }

local function loss(adapters, ids, weights)
  local params = lora.attach(plan:gathered(model.params), adapters)
  local losses = tl.cross_entropy(model.forward(params, ids:slice(1, 0, -1)), ids:slice(1, 1))
  weights = weights:slice(1, 1)
  return (losses * weights):sum() / weights:sum()
end

local function show_answer(when)
  print(("%s: %s %q"):format(when, examples[1].prompt, model.generate(model.params, chat_of(examples[1]), 32)))
end

local trained_count, frozen_count = tl.nn.count(lora.params), tl.nn.count(model.params)
print(("Training %d parameters beside %d, on %s."):format(trained_count, frozen_count, flags.mesh))
show_answer("Before")

local opt = tl.optim.adamw { lr = flags.lr, clip = 1 }
local adapters, state = lora.params, plan:state(opt:init(lora.params))
local step, bar = plan:step(loss, opt), tl.progress(flags.steps)
for i = 1, flags.steps do
  local value
  adapters, state, value = step(adapters, state, batch_at(i))
  bar:update(i, ("loss %.3f"):format(value:item()))
end

model.params = lora.merge(model.params, adapters)
show_answer("After")
if flags.save then tl.models.save(flags.save, model) end
