-- tlua's side of models.py: tlua models.lua JOB ARGUMENT...
local best = require("timing").best
local jobs = {}

-- The weights keep the dtype of their file.
local function load_decoder(folder)
  local is_quantized = tl.models.config(folder).quantization
  return tl.models.load(folder, { dtype = not is_quantized and "bf16" or nil })
end

local function random_ids(batch, length) return tl.random.randint({ batch, length }, 300, 1000) end

local function bytes_of(x) return x:size() * x:dtype():match("%d+") / 8 end

-- A token reads every weight, but only one row of an embedding that is not also the head.
local function bytes_for_a_token(model)
  local bytes = 0
  for path, weight in pairs(tl.tree.flatten(model.params)) do
    local is_looked_up = path:find("^embed") and not model.config.tied
    if not is_looked_up then bytes = bytes + bytes_of(weight) end
  end
  return bytes
end

-- Prints the seconds for each token of a prompt, those for each that follows, and the bytes that the latter reads.
function jobs.generate(folder, prompt, output)
  local model = load_decoder(folder)
  local function generate(count)
    assert(model.generate(model.params, random_ids(1, prompt), count):size(1) == prompt + count)
  end
  local first = best(generate, 1)
  print(first / prompt, (best(generate, 1 + output) - first) / output, bytes_for_a_token(model))
end

function jobs.encode(folder, batch, length)
  local model = tl.models.load(folder)
  print(best(tl.jit(model.forward), model.params, random_ids(batch, length)))
end

function jobs.first(folder, prompt)
  local start = tl.clock()
  local model = load_decoder(folder)
  model.generate(model.params, random_ids(1, prompt), 1)
  print(tl.clock() - start)
end

function jobs.idle() end

function jobs.quantize(folder, format, to) tl.models.save(to, tl.models.load(folder, { quantize = format })) end

-- Prints the seconds to read a byte of memory, in a sum of far more than a cache holds.
function jobs.read()
  local x = tl.random.uniform { 2 ^ 28 }
  print(best(tl.jit(tl.sum), x) / bytes_of(x))
end

local arguments = {}
for i = 2, #arg do arguments[i - 1] = tonumber(arg[i]) or arg[i] end
jobs[arg[1]](unpack(arguments))
