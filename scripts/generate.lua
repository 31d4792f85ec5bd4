-- Generates tokens on a KV cache.
local flags = tl.flags {
  about = "Continues a prompt with a Hugging Face checkpoint, or with a tiny Llama that it first teaches a sentence.",
  { "model", "a folder with config.json and safetensors", default = "" },
  { "prompt", "token ids for that model", default = "1,2,3" },
  { "count", "how many tokens to add to them", default = 8, min = 0, whole = true },
  { "temperature", "0 takes the likeliest token", default = 0, min = 0 },
}

if flags.model ~= "" then
  local model, prompt = tl.models.load(flags.model), tl.json.decode("[" .. flags.prompt .. "]")
  print(tl.json.encode(model.generate(model.params, prompt, flags.count, { temperature = flags.temperature })))
  return
end

local TEXT = "One program runs on a laptop, and is simulated on a cluster.\n"
local ids = tl.from_bytes(TEXT):cast("i32") -- A token for each byte.

local model = tl.models.new { family = "llama", layers = 2, hidden = 32, ffn = 64, heads = 4, vocab = 128 }
local inputs, labels = ids:slice(0, 0, -1), ids:slice(0, 1)
local function loss(params) return tl.cross_entropy(model.forward(params, inputs), labels):mean() end

local opt = tl.optim.adamw { lr = 0.01 }
local step = tl.jit(function(params, state) return opt:update(params, tl.grad(loss)(params), state) end)
local params, state = model.params, opt:init(model.params)
for _ = 1, 100 do params, state = step(params, state) end

local recalled = model.generate(params, ids:slice(0, 0, 3), 100, { eos = string.byte("\n") }):cast("u8"):bytes()
io.write(recalled)
assert(recalled == TEXT)
