-- Chats with a language model.
local flags = tl.flags {
  about = "Answers each line that you type. Fetch the model first, with tlua pull NAME.",
  { "model", "a name in Hugging Face's cache, or a folder", default = "HuggingFaceTB/SmolLM2-135M-Instruct" },
  { "system", "instructions that come before the chat" },
  { "count", "the most tokens of an answer", default = 256, min = 1, whole = true },
  { "temperature", "0 takes the likeliest token", default = 0, min = 0 },
  { "dtype", "bf16 takes half the memory of f32", default = "f32" },
}

local model = tl.models.load(flags.model, { dtype = flags.dtype })
local messages = { flags.system and { role = "system", content = flags.system } }

local function show(text)
  io.write(text)
  io.flush()
end

-- The cache holds the chat so far, so each turn reads only what is new.
local options = { cache = model.cache(), temperature = flags.temperature, on_token = show }

local function next_question()
  io.stderr:write("> ")
  return io.read("*l")
end

for question in next_question do
  table.insert(messages, { role = "user", content = question })
  local answered, answer = pcall(model.generate, model.params, messages, flags.count, options)
  if answered then
    table.insert(messages, { role = "assistant", content = answer })
    show("\n")
  else -- A question may be too long, and the chat then goes on without it.
    table.remove(messages)
    io.stderr:write(tostring(answer), "\n")
  end
end
io.stderr:write("\n")
