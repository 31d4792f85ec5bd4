-- Trains a small byte-level GPT, sharded over simulated H100s, and predicts its step on real ones.
local nn, optim = tl.nn, tl.optim

local flags = tl.flags {
  about = "Trains a small byte-level GPT on simulated devices.",
  { "text", "the file to learn from, instead of tlua's manual" },
  { "steps", "how many updates to make", default = 400, min = 1, whole = true },
  { "mesh", "the degrees of data and tensor parallelism", default = "dp=2,tp=4" },
  { "json", "print only an object with the list of losses", default = false },
}

local VOCAB, WIDTH, HEADS, LAYERS, SEQ, BATCH = 256, 128, 4, 2, 64, 24

local function read(path)
  local file, problem = io.open(path, "rb")
  local text
  if file then
    text, problem = file:read("*a")
    file:close()
  end
  return text or error("cannot read --text: " .. tostring(problem), 0)
end

local text = flags.text and read(flags.text) or tl.manual()
if #text <= SEQ then error(("--text must be longer than %d bytes, got %d"):format(SEQ, #text), 0) end

local mesh = tl.mesh(flags.mesh)
if tl.backend():name() == "cpu" then tl.use_backend("h100_" .. mesh:size()) end

-- Returns a dist-attr in which an axis that the mesh lacks splits nothing, so `--mesh dp=8` works too.
local present = {}
for _, name in ipairs(mesh:names()) do
  if name ~= "dp" and name ~= "tp" then error("the axes of --mesh are dp and tp, got " .. name, 0) end
  present[name] = name
end
local function spec(layout) return mesh:spec((layout:gsub("%a+", function(name) return present[name] or "-" end))) end

-- Tensor parallelism splits the heads of attention and the hidden units of the MLP. All else is replicated.
local LAYOUTS = {
  ["q.w"] = "-,tp,-", ["k.w"] = "-,tp,-", ["v.w"] = "-,tp,-", ["o.w"] = "tp,-,-", ["up.w"] = "-,tp", ["down.w"] = "tp,-",
}
local function place(path, p)
  return p:shard(spec(LAYOUTS[path:match("%a+%.w$")] or ("-,"):rep(p:rank()):sub(1, -2)))
end

local function initial_params()
  local layer = { bias = false, init = nn.init.normal(0.04) }
  local blocks = {}
  for i = 1, LAYERS do
    blocks[i] = {
      attention_norm = nn.rms_norm_params(WIDTH),
      attention = nn.attention_params(WIDTH, HEADS, layer),
      mlp_norm = nn.rms_norm_params(WIDTH),
      mlp = nn.mlp_params(WIDTH, 4 * WIDTH, layer),
    }
  end
  return tl.tree.map_with_path(place, {
    tokens = nn.embedding_params(VOCAB, WIDTH),
    positions = nn.embedding_params(SEQ, WIDTH),
    blocks = blocks,
    norm = nn.rms_norm_params(WIDTH),
    head = nn.linear_params(WIDTH, VOCAB, layer),
  })
end

local function logits(params, ids)
  local x = nn.embedding(params.tokens, ids) + params.positions.w
  for _, block in ipairs(params.blocks) do
    x = x + nn.attention(block.attention, nn.rms_norm(block.attention_norm, x), { causal = true })
    x = x + nn.mlp(block.mlp, nn.rms_norm(block.mlp_norm, x))
  end
  return nn.linear(params.head, nn.rms_norm(params.norm, x))
end

local function loss(params, ids, labels) return tl.cross_entropy(logits(params, ids), labels):mean() end

local opt = optim.adamw {
  lr = optim.cosine_schedule { peak = 4e-3, warmup = 30, steps = flags.steps, final = 4e-4 },
  b2 = 0.95,
  weight_decay = 0.1,
  decays = function(_, p) return p:rank() > 1 end,
  clip = 1,
}

local step = tl.jit(function(params, state, ids, labels)
  local value, grads = tl.value_and_grad(loss)(params, ids, labels)
  params, state = opt:update(params, grads, state)
  return params, state, value
end, { donate = { 0, 1 } })

local data = tl.from_bytes(text)
local next_batch = tl.jit(function()
  local places = tl.random.randint({ BATCH, 1 }, 0, #text - SEQ) + tl.arange(SEQ)
  local function at(indices) return data:take(indices):cast("i32"):shard(spec("dp,-")) end
  return at(places), at(places + 1)
end)

-- Continues the first bytes of the text, one byte at a time, through a window of the last SEQ.
local function sample(params, count)
  local _, bytes = tl.scan(function(window)
    local byte = tl.random.categorical(logits(params, window:unsqueeze(0))[{ 0, -1 }] / 0.7)
    return tl.concat { window:slice(0, 1), byte:unsqueeze(0) }, byte
  end, data:slice(0, 0, SEQ):cast("i32"), nil, { length = count })
  return (bytes:cast("u8"):bytes():gsub("[^\n -~]", "?")) -- A terminal would obey control bytes.
end

tl.random.seed(1)
local params = initial_params()
local state = opt:init(params)

if not flags.json then
  print(("Training %d parameters on %d bytes, over mesh %s of %s"):format(nn.count(params), #text, mesh, tl.backend():name()))
end
local losses, bar = {}, tl.progress(flags.steps, { quiet = flags.json })
for i = 1, flags.steps do
  local value
  params, state, value = step(params, state, next_batch())
  losses[i] = value:item()
  bar:update(i, ("loss %.3f"):format(losses[i]))
end

if flags.json then
  print(tl.json.encode { losses = losses })
  return
end
print(("Final loss: %.3f nats a byte\n\nSample:\n%s\n"):format(losses[#losses], sample(params, 240)))
print(tl.simulate(step, params, state, next_batch()))
