-- Trains a small byte-level GPT, sharded over simulated H100s, and predicts its step on real ones.
local nn, optim = tl.nn, tl.optim

local flags = tl.flags {
  about = "Trains a small byte-level GPT on simulated devices.",
  { "text", "the file to learn from, instead of tlua's manual" },
  { "steps", "how many updates to make", default = 400, min = 1, whole = true },
  { "mesh", "the degrees of data and tensor parallelism", default = "dp=2,tp=4" },
  { "json", "print only an object with the list of losses", default = false },
  { "save", "write a checkpoint to this .safetensors file, every 100 steps and after the last" },
  { "resume", "go on from this checkpoint, on any mesh" },
  { "stop", "pause after this step of --steps; 0 does not", default = 0, min = 0, whole = true },
  { "export", "instead of training, write the step, its state and its batches to files with this prefix, for XLA" },
}
if flags.save and not flags.save:lower():find("%.safetensors$") then error("--save takes a .safetensors file", 0) end

local VOCAB, WIDTH, HEADS, LAYERS, SEQ, BATCH = 256, 128, 4, 2, 64, 24
local TEMPERATURE = 0.7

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
  ["q.w"] = "-,tp,-", ["k.w"] = "-,tp,-", ["v.w"] = "-,tp,-", ["o.w"] = "tp,-,-",
  ["up.w"] = "-,tp", ["down.w"] = "tp,-",
}
local function place(path, p)
  local replicated = ("-,"):rep(p:rank()):sub(1, -2)
  return p:shard(spec(LAYOUTS[path:match("%a+%.w$")] or replicated))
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
  local offsets = tl.random.randint({ BATCH, 1 }, 0, #text - SEQ) + tl.arange(SEQ)
  local function bytes_at(indices) return data:take(indices):cast("i32"):shard(spec("dp,-")) end
  return bytes_at(offsets), bytes_at(offsets + 1)
end)

-- Continues the first bytes of the text, one byte at a time, through a window of the last SEQ.
local function sample(params, count)
  local _, bytes = tl.scan(function(window)
    local last_logits = logits(params, window:unsqueeze(0))[{ 0, -1 }]
    local byte = tl.random.categorical(last_logits / TEMPERATURE)
    return tl.concat { window:slice(0, 1), byte:unsqueeze(0) }, byte
  end, data:slice(0, 0, SEQ):cast("i32"), nil, { length = count })
  return (bytes:cast("u8"):bytes():gsub("[^\n -~]", "?")) -- A terminal would obey control bytes.
end

-- A checkpoint holds whole tensors, so that it fits any mesh. Changing what it holds takes a new version.
local CHECKPOINT_VERSION, SAVE_EVERY = 1, 100

local function checkpoint(params, state, losses)
  return {
    version = tl.tensor(CHECKPOINT_VERSION, "i32"),
    params = params,
    state = state,
    random = tl.random.state(),
    losses = tl.tensor(losses),
    text_size = tl.tensor(#text, "i64"),
  }
end

-- Returns the checkpoint in a file, checked against a fresh one and laid out as that is.
local function restore(path, fresh)
  local function refuse(problem, ...) error("cannot resume from " .. path .. ": " .. problem:format(...), 0) end
  local function type_of(x) return x and x:dtype() .. "[" .. table.concat(x:shape(), ",") .. "]" or "missing" end
  local saved = tl.load(path)
  local has_version = type(saved) == "table" and type_of(saved.version) == "i32[]"
  if not has_version then refuse("it is not a checkpoint of this script") end
  if saved.version:item() ~= CHECKPOINT_VERSION then
    refuse("its version is %d, and this script reads version %d", saved.version:item(), CHECKPOINT_VERSION)
  end
  fresh.losses = tl.zeros { saved.losses and saved.losses:size() or 0 }
  return tl.tree.map_with_path(function(name, like)
    local x = saved[name]
    local found, needed = type_of(x), type_of(like)
    if found ~= needed then refuse("%s is %s, and the model needs %s", name, found, needed) end
    return like:dist_attr() and x:shard(like:dist_attr()) or x
  end, fresh)
end

tl.random.seed(1)
local params = initial_params()
local state, losses = opt:init(params), {}
if flags.resume then
  local saved = restore(flags.resume, checkpoint(params, state, losses))
  params, state, losses = saved.params, saved.state, saved.losses:totable()
  tl.random.set_state(saved.random)
  if saved.text_size:item() ~= #text then io.stderr:write("warning: the checkpoint was trained on another text\n") end
end
local done = #losses
local last = flags.stop > 0 and math.min(flags.stop, flags.steps) or flags.steps
if done > last then error(("the checkpoint is at step %d, past the last step, %d"):format(done, last), 0) end

if flags.export then
  if done == last then error(("the checkpoint is at the last step, %d; there is nothing to export"):format(last), 0) end
  local ids, labels = {}, {}
  for i = 1, last - done do ids[i], labels[i] = next_batch() end
  local file = assert(io.open(flags.export .. "step.mlir", "wb"))
  assert(file:write(tl.trace(step, params, state, ids[1], labels[1]):stablehlo()))
  assert(file:close())
  -- The module names a tensor by its path in the list of the step's arguments.
  tl.save(flags.export .. "state.safetensors", { params, state })
  tl.save(flags.export .. "batches.safetensors", { [3] = tl.stack(ids), [4] = tl.stack(labels) })
  return
end

if not flags.json then
  local summary = "Training %d parameters on %d bytes, over mesh %s of %s"
  print(summary:format(nn.count(params), #text, mesh, tl.backend():name()))
end
local bar = tl.progress(last - done, { quiet = flags.json })
for i = done + 1, last do
  local value
  params, state, value = step(params, state, next_batch())
  losses[i] = value:item()
  bar:update(i - done, ("loss %.3f"):format(losses[i]))
  if flags.save and (i % SAVE_EVERY == 0 or i == last) then tl.save(flags.save, checkpoint(params, state, losses)) end
end

if flags.json then
  print(tl.json.encode { losses = losses })
  return
end
print(("Final loss: %.3f nats a byte\n\nSample:\n%s\n"):format(losses[#losses], sample(params, 240)))
print(tl.simulate(step, params, state, next_batch()))
