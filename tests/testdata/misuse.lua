-- A valid use of each function of tl, and the ways to spoil one. A use passes the arguments to `call`, which may
-- replace one of them or an entry of one, and goes on to use the result, since some faults show only then.
local ops, folder = ...
local uses = {}

local mesh, x, ids = tl.mesh("x=2,y=1"), tl.ones { 2, 2 }, tl.zeros({ 2, 2 }, "i32")
local attr, nn, optim, parallel = mesh:spec("x,-"), tl.nn, tl.optim, tl.parallel
local sharded = x:shard(attr)
local function same(v) return v end
local function total(v) return tl.sum(v) end

-- An entry that a valid call leaves out, but that is to be spoiled too.
local ABSENT = {}

local function absent(keys, options)
  options = options or {}
  for key in keys:gmatch("%S+") do
    if options[key] == nil then options[key] = ABSENT end
  end
  return options
end

local function use(name, f)
  uses[name] = uses[name] or {}
  table.insert(uses[name], f)
end

local function plain(name, ...)
  local args = { n = select("#", ...), ... }
  use(name, function(call) return call(unpack(args, 1, args.n)) end)
end

for name, def in pairs(ops) do
  for _, args in ipairs(def.samples) do
    local last = args[#args]
    local options = type(last) == "table" and type(next(last)) == "string" and table.remove(args) or {}
    for i = #args + 1, def.positional do args[i] = ABSENT end
    if def.keys ~= "" then args[#args + 1] = absent(def.keys, options) end
    plain("tl." .. name, unpack(args))
  end
end

-- Ops that have no samples
plain("tl.stop_gradient", x)
plain("tl.shard", x, attr)
plain("tl.unshard", sharded)
plain("tl.to", x, "cpu:0")
for name, args in pairs { on_device = { x, "cpu:0", { pin = true } }, device_copy = { x, "cpu:0", "cpu:0" } } do
  use("tl." .. name, function(call) tl.jit(function() return call(unpack(args)) end)() end)
end
for name, args in pairs {
  all_reduce = { "x", absent "reduce" }, all_gather = { "x", 0 }, reduce_scatter = { "x", 1 },
  all_to_all = { "x", 1, 0 }, permute = { "x", { { 0, 1 } } },
} do
  use("tl.comm." .. name, function(call)
    tl.shard_map(function(block) return call(block, unpack(args)) end, { attr }, attr)(sharded)
  end)
end
use("tl.comm.axis_index", function(call)
  tl.shard_map(function(block) return block + call("x") end, { attr }, attr)(sharded)
end)

-- Tensors and trees
plain("Tensor:size", x, 0)
use("index", function(call) local key = call { 0, { 0, 2, 1 } } return x[key] end)
plain("tl.abstract", { 2, 2 }, "f32", attr)
plain("tl.from_shards", sharded:shards(), attr)
plain("tl.allclose", x, x, absent "rtol atol")
plain("tl.show", sharded)
plain("tl.random.seed", 1)
plain("tl.random.set_state", tl.random.state())
plain("tl.tree.map", same, { x }, { x })
plain("tl.tree.map_with_path", same, { x }, { x })
plain("tl.tree.leaves", { x })
plain("tl.tree.flatten", { a = x })
plain("tl.tree.unflatten", { ["a.0"] = x })

-- Transforms, with what their functions return
for name, options in pairs {
  jit = { donate = {} }, checkpoint = absent "keep", grad = ABSENT, value_and_grad = ABSENT,
} do
  use("tl." .. name, function(call) tl.grad(function(v) return total((call(total, options)(v))) end)(x) end)
  use("argument of " .. name, function(call) tl[name](function() return total(x) end)(call({ x }, x)) end)
  use("result in " .. name, function(call) tl[name](function(v) return call(total(v), { v }) end)(x) end)
end
use("tl.vmap", function(call) call(same, { in_axes = { 0 }, out_axes = -1 })(x) end)
use("tl.jvp", function(call) call(same, { x }, { x }) end)
use("tl.vjp", function(call) select(2, call(same, x))(x) end)
use("cotangent of vjp", function(call) select(2, tl.vjp(same, x))(call(x)) end)
for _, name in ipairs { "vmap", "jacobian", "hessian" } do
  use("tl." .. name, function(call) call(same)(x) end)
  use("argument of " .. name, function(call) tl[name](same)(call({ x })) end)
  use("result in " .. name, function(call) tl[name](function(v) return call(v, { v }) end)(x) end)
end
use("tl.jit", function(call) call(same, { donate = { 0 } })(x + 1) end)
use("tl.scope", function(call) call("MLP", same)(x) end)
plain("tl.trace", same, x)
plain("tl.measure", same, x)
plain("tl.profile", same, x)
plain("tl.debug.print", x)
plain("tl.debug.callback", same, x)
plain("tl.debug.print_gradient", "x", x)
plain("tl.debug.on_gradient", same, x)
use("tl.debug.stop_on_nan", function(call)
  call(false, absent "infinity")
  tl.debug.stop_on_nan(false)
end)
plain("tl.simulate", absent("remedies timeline", {
  backend = "h100_2", stack = absent "eager dispatch handover flash copies overlap_gathers",
}), total, sharded)
plain("tl.cond", tl.tensor(true), same, same, x)
plain("tl.while_loop", function() return tl.tensor(false) end, same, { x })
plain("tl.scan", function(carry, row) return carry, row end, { x }, { x }, absent "length reverse")
use("result in cond", function(call) tl.cond(tl.tensor(true), function() return call(x) end, same, x) end)
use("result in scan", function(call) tl.scan(function(carry, row) return call(carry, row) end, x, x) end)
use("result in while_loop", function(call)
  tl.while_loop(function() return tl.tensor(false) end, function(v) return call(v) end, x)
  tl.trace(tl.while_loop, function() return call(tl.tensor(false)) end, same, x)
end)

-- Meshes
plain("tl.mesh", { shape = { 2 }, names = { "x" }, ids = { 1, 0 } })
plain("Mesh:size", mesh, "x")
plain("Mesh:sub", mesh, "x", 0)
plain("Mesh:pick", mesh, "x", { 0 })
plain("Mesh:spec", mesh, "x,-", { partial = { "y" }, reduce = "max" })
plain("tl.dist_attr", { mesh = mesh, dims_mapping = { { 0 }, -1 }, partial = { 1 }, dynamic_dims = { true, true } })
plain("DistAttr:local_shape", attr, { 2, 2 }, 1)
use("tl.shard_map", function(call) call(same, { attr }, attr)(sharded) end)
use("result in shard_map", function(call) tl.shard_map(function(v) return call(v) end, { attr }, attr)(sharded) end)

-- Builders and clients
local client, computation = tl.client(), tl.trace(same, x)
plain("tl.client", { kind = "local", backend = "gpu" })
plain("tl.builder", "name")
plain("Client:builder", client, "name")
plain("Client:compile", client, computation)
plain("Client:execute", client, computation, { x })
plain("Client:transfer", client, x)
use("argument of a computation", function(call) computation(call(x)) client:compile(computation)(call(x)) end)
for name, args in pairs {
  constant = { { 1, 2 }, "i32" }, parameter = { 0, { 2, 2 }, "f32", "p", attr }, rng_uniform = { 0, 1, { 2 } },
  rng_normal = { 0, 1, { 2 } },
} do
  use("Builder:" .. name, function(call) local b = tl.builder() client:compile(b:build(call(b, unpack(args)))) end)
end
for name, last in pairs { is_constant = ABSENT, compute_constant = { layout = { 0 } }, build = ABSENT } do
  use("Builder:" .. name, function(call) local b = tl.builder() call(b, b:constant { 1 }, last) end)
end

-- Custom ops and sharding rules
local function exercise(op) return tl.value_and_grad(function(v) return total(op(v)) end)(sharded) end
local function custom() return tl.define_op("custom", { forward = same, spmd = tl.spmd.factors("... -> ...") }) end
use("tl.define_op", function(call) exercise(call("custom", { forward = same, grad = same, spmd = "... -> ..." })) end)
plain("tl.op", "custom")
for _, name in ipairs { "set_forward", "set_grad" } do
  use("CustomOp:" .. name, function(call) exercise(call(custom(), same)) end)
end
local function predict(op) return tl.simulate(op, x) end
use("CustomOp:set_cost", function(call) predict(call(custom(), function() return { flops = 1 } end)) end)
use("result of a cost", function(call)
  predict(custom():set_cost(function() return call { flops = 1, bytes = 1, vector = true } end))
end)
use("CustomOp:set_spmd_rule", function(call) exercise(call(custom(), "... -> ...")) end)
use("argument of a custom op", function(call) custom()(call(sharded)) end)
use("result in forward", function(call) exercise(custom():set_forward(function(v) return call(v) end)) end)
use("result in a gradient", function(call) exercise(custom():set_grad(function(dy) return call(dy) end)) end)
use("result in a rule", function(call)
  exercise(custom():set_spmd_rule(function() return call({ attr }, { attr }) end))
end)
plain("tl.spmd.rule", "neg")
use("tl.spmd.factors", function(call)
  exercise(custom():set_spmd_rule(call("a b -> a b", { whole = { "b" }, reduce = "sum" })))
end)
plain("tl.spmd.infer", "concat", { sharded, sharded }, 0)
plain("tl.spmd.infer_backward", "matmul", { attr }, sharded, sharded)
plain("tl.spmd.verify", "neg", tl.ones { 2 })
plain("tl.spmd.check", total, sharded)

-- Domains and partitions
local domains, staged = tl.domains(), tl.builder():constant(1) + 1
plain("SetOfDomains:for_device", domains, "gpu:0")
plain("SetOfDomains:for_value", domains, staged)
plain("SetOfDomains:for_callee", domains, staged)
plain("SetOfDomains:func", domains, { domains:free() }, domains:free())
plain("SetOfDomains:unify", domains, domains:free(), domains:free())
plain("SetOfDomains:device", domains, domains:free())
plain("tl.partition.assign", { 5, 3 }, 4, { layout = { 1, 0 } })
use("tl.partition.iterator", function(call) call({ 5, 3 }, { 3 }, { layout = { 1, 0 } }):get(0) end)
plain("PartitionIterator:get", tl.partition.iterator({ 5 }, { 3 }), 1)

-- Files and text
local function file(name) return folder .. "/" .. name end
local function write(name, text)
  local handle = assert(io.open(file(name), "w"))
  assert(handle:write(text) and handle:close())
end
tl.save(file "saved.npz", { a = x })
write("saved.json", "{}")
write("saved.mlir", computation:stablehlo())
plain("tl.save", file "x.safetensors", { a = x })
plain("tl.load", file "saved.npz", { attr = { a = attr } })
plain("tl.json.decode", "[1]")
plain("tl.json.is_null", tl.json.decode '{"a":null}', "a")
plain("tl.json.load", file "saved.json")
plain("tl.json.encode", { a = { 1 } })
write("saved.csv", "a,b,c\n1,x,y\n")
tl.data.save_image(file "saved.png", tl.ones { 1, 2, 2 })
plain("tl.data.read", file "saved.csv")
plain("tl.data.csv", file "saved.csv", absent("dtype missing header separator decimal", {
  columns = { "a", 1 }, categories = { "b" }, text = { "c" },
}))
plain("tl.data.image", { file "saved.png" }, absent("channels dtype", { size = { 1, 2 } }))
plain("tl.data.save_image", file "written.png", tl.ones { 3, 2, 2 })
use("tl.data.batches", function(call) call({ x }, 1, absent "epochs done seed shuffle drop_last")() end)
plain("tl.stablehlo.load", file "saved.mlir", absent "entry mesh")
plain("tl.stablehlo.parse", tl.trace(total, sharded):stablehlo(), { entry = "main", mesh = "x=4" })
plain("Report:save", tl.simulate(same, x), file "report.json")
plain("Profile:save", tl.profile(same, x), file "profile.json")
plain("tl.manual", "ops")
plain("tl.help", "sum")
plain("tl.plot.lines", file "a.svg", { a = { x = { 1, 2 }, y = { 1, 2 } } }, absent "title width height log_y")
plain("tl.plot.heatmap", file "a.svg", { { 1 } }, absent("min max", { rows = { "a" } }))
os.exit = function() error("misuse.lua: wrong usage", 0) end -- luacheck: ignore
use("tl.flags", function(call)
  call({ about = "", { "steps", "", default = 1, min = 0, whole = true }, { "name", "" } }, { "--name=x" })
end)
use("tl.progress", function(call) call(2, absent "label quiet"):update(1) end)
use("ProgressBar:update", function(call) call(tl.progress(2), 1, "note") end)

-- Backends
local function simulate_on(backend)
  local r = tl.simulate({ backend = backend }, function(v) return total(v:matmul(v)) end, sharded)
  return tostring(r), tl.json.encode(r:totable())
end
plain("tl.backend", "gpu")
plain("tl.use_backend", "cpu")
use("tl.cluster", function(call)
  local description = { chip = "h100", devices = 2, slices = 2 }
  simulate_on(call(absent("topology network network_bandwidth node_size price", description)))
end)
local chips = 0
use("tl.define_chip", function(call)
  chips = chips + 1
  call("chip" .. chips, absent([[
    kind flops flops_f32 matmul_efficiency attention_efficiency tile multiprocessors kernel_latency memory_efficiency
    unhidden memory memory_bandwidth link_bandwidth host_bandwidth collective_latency link_latency link_efficiency
    link_ramp switch_efficiency link_drag node_size torus_axes wrap cores source network_bandwidth network_latency
    network_efficiency network_ramp network_drag switch_latency tree_share doubling_step own_block
    compute communicate
  ]], { like = "h100" }))
  simulate_on("chip" .. chips .. "_2")
end)

-- Plans
use("tl.plan", function(call) call(total, { x }, { mesh = mesh, memory_limit = 1e9 }):apply()(x) end)
local layouts = {
  version = 1, mesh = "x=2", args = { { a = { "[x,-]", mesh = mesh } } },
  ops = { { "neg", "[x,-] -> [x,-]", at = { 0 } } },
}
local function negated(p) return -p.a end
use("tl.load_plan", function(call) local plan = call(layouts) return tostring(plan), plan:apply(negated) { a = x } end)
use("ShardingPlan:apply", function(call) call(tl.load_plan(layouts), negated) { a = x } end)

-- Layers
for _, name in ipairs { "constant", "normal", "uniform" } do
  use("tl.nn.init." .. name, function(call) call(1) { 2 } end)
end
for _, name in ipairs { "lecun", "he", "xavier" } do plain("tl.nn.init." .. name, { 2, 2 }, absent "dtype attr") end
for name, layer in pairs {
  linear = { sizes = { 2, 2 }, making = "bias init dtype" },
  embedding = { sizes = { 2, 2 }, making = "init dtype", input = ids },
  layer_norm = { sizes = { 2 }, making = "bias dtype", applying = "eps" },
  rms_norm = { sizes = { 2 }, making = "dtype", applying = "eps" },
  attention = { sizes = { 2, 1 }, making = "bias init dtype kv_heads head_dim", applying = "causal scale mask attend" },
  mlp = { sizes = { 2, 2 }, making = "bias init dtype gated", applying = "activation" },
  conv = { sizes = { 2, 2, { 1 } }, making = "bias init dtype groups", applying = "stride padding padding_mode" },
  conv_transpose = { sizes = { 2, 2, { 1 } }, making = "bias init dtype groups", applying = "stride output_padding" },
  lstm = { sizes = { 2, 1 }, making = "bias init dtype", applying = "state lengths reverse" },
  gru = { sizes = { 2, 1 }, making = "bias init dtype", applying = "state lengths reverse" },
} do
  local params = nn[name .. "_params"](unpack(layer.sizes))
  plain("tl.nn." .. name, params, layer.input or tl.ones { 1, 2, 2 }, layer.applying and absent(layer.applying))
  table.insert(layer.sizes, absent(layer.making))
  plain("tl.nn." .. name .. "_params", unpack(layer.sizes))
end
for _, name in ipairs { "batch_norm", "group_norm" } do plain("tl.nn." .. name .. "_params", 2, absent "bias dtype") end
plain("tl.nn.batch_norm_state", 2)
plain("tl.nn.batch_norm", nn.batch_norm_params(2), nn.batch_norm_state(2), x,
  absent("momentum axis eps", { training = true }))
plain("tl.nn.group_norm", nn.group_norm_params(2), x, 1, absent "eps")
plain("tl.nn.count", { x })

-- Optimisers
local sgd = optim.sgd { lr = 0.1, momentum = 0.9 }
plain("tl.optim.global_norm", { x })
plain("tl.optim.clip_by_global_norm", { x }, 1)
plain("tl.optim.clip_by_value", { x }, 1)
for name, keys in pairs { sgd = "momentum nesterov", adamw = "b1 b2 eps", muon = "momentum matrices b1 b2 eps" } do
  use("tl.optim." .. name, function(call)
    local opt = call(absent(keys .. " decays clip lr_scale accumulation_steps", { lr = 0.1, weight_decay = 0.1 }))
    opt:update({ x }, { x }, opt:init { x })
  end)
end
plain("Optimiser:init", sgd, { x })
plain("Optimiser:update", sgd, { x }, { x }, sgd:init { x })
use("result in a schedule", function(call)
  local opt = optim.sgd { lr = function() return call(1) end }
  opt:update(x, x, opt:init(x))
end)
for _, name in ipairs { "cosine_schedule", "linear_schedule" } do
  use("tl.optim." .. name, function(call) call { peak = 1, steps = 9, warmup = 2, final = 0.1 } (1) end)
end

-- Recipes and pipelines
local function lay_out(plan) return plan:params { up = { w = x } }, plan:state { x }, plan:residual(x) end
for name, options in pairs {
  data = ABSENT, fsdp = { stage = 3 }, tensor = { splits = { w = 0, ["up.w"] = 1 } }, sequence = ABSENT,
  context = ABSENT, expert = { key = "up" },
} do
  use("tl.parallel." .. name, function(call) lay_out(parallel.plan(mesh, { call("x", options) })) end)
end
use("tl.parallel.plan", function(call) lay_out(call(mesh, { absent("weight residual", parallel.fsdp("x")) })) end)
use("result in a recipe", function(call)
  lay_out(parallel.plan(mesh, { { axis = "x", weight = function() return call(0) end } }))
end)
local plan = parallel.plan(mesh, { parallel.fsdp("x") })
for _, name in ipairs { "params", "state", "batch", "residual", "layer_input", "gathered" } do
  plain("Plan:" .. name, plan, { layers = { w = x } })
end
use("Plan:step", function(call) tl.trace(call(plan, total, sgd), x, sgd:init(x), x) end)

local function part(_, v) return v end
local function last(_, v) return total(v) end
local layered, listed = { first = { w = x }, layers = { w = x }, last = {} }, { { w = x }, { w = x } }
local parts = { mesh = mesh, axis = "x", first = part, layer = part, last = last, tied = { "w" } }
local pipe = tl.pipeline.new(parts)
use("tl.pipeline.new", function(call)
  local own = call(absent("micro_batches schedule interleave recipes gather dtype accumulate", parts))
  tl.trace(function() return own:loss(layered, x) end)
end)
use("tl.pipeline.new", function(call)
  local own = call { mesh = mesh, axis = "x", stages = { part, last }, recipes = { parallel.data("y") } }
  tl.trace(function() return own:loss(listed, x) end)
end)
use("result in a part", function(call)
  local own = tl.pipeline.new { mesh = mesh, axis = "x", stages = { function(_, v) return call(v) end, last } }
  tl.trace(function() return own:loss(listed, x) end)
end)
plain("Pipeline:params", pipe, layered)
plain("Pipeline:whole", pipe, pipe:params(layered))
plain("Pipeline:state", pipe, sgd:init(pipe:params(layered)))
plain("Pipeline:batch", pipe, { x })
use("Pipeline:loss", function(call) tl.trace(function() return call(pipe, layered, x) end) end)
use("Pipeline:loss", function(call) tl.trace(function() return call(pipe, pipe:params(layered), x) end) end)
use("Pipeline:step", function(call)
  local params = pipe:params(layered)
  tl.trace(call(pipe, sgd), params, sgd:init(params), x)
end)

-- Models and estimates
local function tiny(family, more)
  return absent(more or "", { family = family, layers = 1, hidden = 2, ffn = 2, heads = 1, vocab = 2, positions = 8 })
end
local function trace_model(model) return tl.trace(model.forward, model.params, ids) end
local model = tl.models.new(tiny "gpt")
local described = tiny("mixtral", "kv_heads head_dim window norm_eps attention_scale activation tied experts")
described.rope = absent("theta beta_fast truncate", { type = "yarn", factor = 2, original_positions = 4 })
use("tl.models.new", function(call) trace_model(call(described, absent("dtype plan", { abstract = true }))) end)
local weights = { ["model.embed_tokens.weight"] = x, ["model.norm.weight"] = x[0] }
for name in ("q k v o"):gmatch("%S+") do weights["model.layers.0.self_attn." .. name .. "_proj.weight"] = x end
for name in ("up gate down"):gmatch("%S+") do weights["model.layers.0.mlp." .. name .. "_proj.weight"] = x end
for name in ("input post_attention"):gmatch("%S+") do
  weights["model.layers.0." .. name .. "_layernorm.weight"] = x[0]
end
tl.save(file "model.safetensors", weights)
write("config.json", [[{ "model_type": "llama", "num_hidden_layers": 1, "hidden_size": 2, "intermediate_size": 2,
  "num_attention_heads": 1, "vocab_size": 2, "tie_word_embeddings": true }]])
local letters = { type = "BPE", vocab = { a = 0, b = 1 }, merges = {} }
write("tokenizer.json", tl.json.encode { model = letters })
write("chat_template.jinja", "{{ messages[0].content }}{{ tools | tojson }}{{ name }}")
local tokenizer, encoding = tl.tokenizer.load(folder), "max_length special split_special lowercase"
plain("tl.tokenizer.load", folder)
plain("Tokenizer:encode", tokenizer, "ab", absent(encoding, { pair = "b" }))
plain("Tokenizer:encode_batch", tokenizer, { "ab" }, absent(encoding, { pairs = { "b" }, pad_side = "left" }))
plain("Tokenizer:decode", tokenizer, { 0, 1 }, absent "special")
plain("Tokenizer:chat", tokenizer, { { role = "user", content = "a" } },
  absent("add_generation_prompt template special", { tools = { { name = "f" } }, variables = { name = "b" } }))
plain("Tokenizer:stream", tokenizer, absent "special")
plain("Tokenizer:id", tokenizer, "a")
plain("Tokenizer:token", tokenizer, 0)
plain("Tokenizer:save", tokenizer, file "tokenizer")
plain("TextStream:add", tokenizer:stream(), 0)
plain("TextStream:finish", tokenizer:stream())
plain("tl.models.config", folder, { ignore = { "key" } })
plain("tl.models.load", folder, absent("dtype plan", { ignore = { "key" } }))
plain("tl.models.upgrade", model.params)
plain("tl.models.save", file "saved", { config = model.config, params = model.params })
plain("tl.models.register", function(_, fields) return { family = "own", fields = fields.decoder(), build = same } end)
use("Model.forward", function(call) tl.trace(model.forward, call(model.params, ids)) end)
local SAMPLING = "temperature top_k top_p min_p repetition_penalty seed"
local GENERATE = SAMPLING .. " eos stop on_token cache context details defaults"
use("Model.generate", function(call) model.generate(call(model.params, { 0 }, 1, absent(GENERATE))) end)
write("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\n")
local reader = tl.models.new {
  family = "bert", task = "sequence", labels = 1, layers = 1, hidden = 2, ffn = 2, heads = 1, vocab = 6,
}
reader.tokenizer = tl.tokenizer.load(folder)
use("Model.embed", function(call) reader.embed(call(reader.params, { "a" }, absent "prompt max_length")) end)
use("Model.rerank", function(call) reader.rerank(call(reader.params, "a", { "a" }, absent "max_length")) end)
use("Model.lora", function(call) model.lora(call(absent("rank alpha", { targets = { "up" } }))) end)
local lora = model.lora { targets = { "up" } }
use("Lora.attach", function(call) lora.attach(call(model.params, lora.params)) end)
use("Lora.merge", function(call) lora.merge(call(model.params, lora.params)) end)
use("Lora.save", function(call) lora.save(file "adapters", call(lora.params)) end)
plain("tl.list_files", folder)
local saved = {
  model_type = "llama", architectures = { "LlamaForCausalLM" }, hidden_size = 64, num_hidden_layers = 1,
  rope_scaling = { rope_type = "linear", factor = 2 }, tie_word_embeddings = false,
}
use("config.json", function(call)
  local ok, text = pcall(tl.json.encode, (call(saved)))
  write("spoiled.json", ok and text or "")
  tl.models.config(file "spoiled.json")
end)
local SETTINGS = "micro_batch dp fsdp tp pp cp ep interleave schedule sequence_parallel recompute flash_attention dtype"
plain("tl.estimate", absent(SETTINGS .. " tokens advice", {
  model = tiny "gpt", backend = "h100_1", seq = 4, global_batch = 2,
  stack = absent("dispatch flash dropout selective fused_qkv", { like = "megatron" }),
}))
plain("tl.search", absent("tp quiet max_estimates", {
  model = "gpt2", backend = "h100_1", seq = 4, global_batch = 1, count = 1, recompute = "none", dp = 1,
}))
local SERVED = { model = tiny "gpt", backend = "h100_1", prompt = 4, output = 2, concurrency = 1, curve = false }
local SERVING = "tp pp ep replicas prefill dtype matmul_dtype quantize kv_dtype max_batch max_tokens spread prefix"
plain("tl.serving", absent(SERVING .. " trace time_unit static rate seed", {
  model = tiny "gpt", backend = "h100_1", prompt = 4, output = 2, concurrency = 1, curve = false,
  engine = absent("lookahead step_seconds", { like = "vllm" }),
}))
plain("tl.serving_search", absent("max_tpot percentile count tp", {
  model = tiny "gpt", backend = "h100_1", prompt = 4, output = 2, rate = 1, max_ttft = 1, max_batch = 2, curve = false,
}))
use("ServingReport:save", function(call) call(tl.serving(SERVED), file "serving.json") end)

-- Suites
local checks
tl.test.case("the checks", function(t) checks = t end)
local cases = 0
use("tl.test.case", function(call) cases = cases + 1 call("case " .. cases, same) end)
plain("tl.test.data", "name")
plain("Checks:equal", checks, { x }, { x })
plain("Checks:close", checks, x, { { 1, 1 }, { 1, 1 } }, absent "rtol atol")
plain("Checks:fails", checks, { "no" }, tl.sum, "no")
plain("Checks:sharded", checks, sharded, "x,-", x)
plain("Checks:traffic", checks, 99, total, sharded)
plain("Checks:need_devices", checks, 1)

local cycle = {}
cycle[1] = cycle
local BAD = {
  ["nil"] = ABSENT, ["false"] = false, ["true"] = true, ["a word"] = folder .. "/word", ["no text"] = "",
  ["{}"] = {}, ["{ {} }"] = { {} }, ["{ key = 1 }"] = { key = 1 }, ["a cycle"] = cycle, ["a function"] = function() end,
  NaN = 0 / 0, inf = math.huge, ["-1"] = -1, ["-9"] = -9, ["0"] = 0, ["0.5"] = 0.5, ["2^30"] = 2 ^ 30,
  ["2^53"] = 2 ^ 53, ["-2^53"] = -2 ^ 53, ["1e300"] = 1e300, ["a mesh"] = mesh, ["a 0-d tensor"] = tl.tensor(true),
  ["an empty tensor"] = tl.ones { 0, 2 }, ["a huge tensor"] = tl.abstract { 2 ^ 29, 2 ^ 29 },
}

local function is_data(v) return type(v) == "table" and v ~= ABSENT and not getmetatable(v) and not v.update end

-- Copies arguments, with a value in the place of the entry at a path.
local function spoiled(v, here, path, value)
  if here == path then return spoiled(value, "") end
  if rawequal(v, ABSENT) then return nil end
  if not is_data(v) or v == cycle then return v end
  local copy = {}
  for key, entry in pairs(v) do copy[key] = spoiled(entry, here .. "." .. key, path, value) end
  return copy
end

local function paths_in(v, here, found)
  for key, entry in pairs(is_data(v) and v or {}) do
    if type(key) == "string" or here == "argument" or key <= 3 then
      found[#found + 1] = here .. "." .. key
      paths_in(entry, found[#found], found)
    end
  end
  return found
end

-- Runs a use. A name that is no function's stands for values that pass through `call` unchanged.
local function run(name, f, change)
  local valid_self
  f(function(...)
    valid_self = ...
    local args, callee = change { ... }, name:match(":(.*)") and valid_self[name:match(":(.*)")]
    if name:find("^tl%.") then callee = loadstring("return " .. name)() end
    return (callee or function(...) return ... end)(unpack(args, 1, select("#", ...)))
  end)
end

local misuses

---Checks that the uses of a name are valid, and lists the ways to spoil them.
function count_misuses(name) -- luacheck: ignore
  misuses = {}
  for _, f in ipairs(uses[name]) do
    local paths = {}
    run(name, f, function(args)
      paths = paths_in(args, "argument", {})
      return spoiled(args, "argument")
    end)
    for _, path in ipairs(paths) do
      for bad in pairs(BAD) do misuses[#misuses + 1] = { name, f, path, bad } end
    end
  end
  return #misuses
end

---Returns what was spoiled, and the error if there was one.
function misuse(i) -- luacheck: ignore
  local name, f, path, bad = unpack(misuses[i])
  local ok, problem = pcall(run, name, f, function(args) return spoiled(args, "argument", path, BAD[bad]) end)
  return path .. " = " .. bad, not ok and tostring(problem)
end

local function tables_in(v, here, found)
  if is_data(v) then
    found[here] = v
    for key, entry in pairs(v) do tables_in(entry, here .. "." .. key, found) end
  end
  return found
end

---Lists the places in the uses of a name where a value that means nothing gets no error: the arguments and their
---entries, and an unknown key in each table among them.
function ignored_places(name) -- luacheck: ignore
  local ignored, nonsense = {}, coroutine.create(same)
  local function try(f, place, change)
    if pcall(run, name, f, change) then ignored[#ignored + 1] = place end
  end
  for _, f in ipairs(uses[name]) do
    local valid
    run(name, f, function(args)
      valid = args
      return spoiled(args, "argument")
    end)
    for _, path in ipairs(paths_in(valid, "argument", {})) do
      try(f, path, function(args) return spoiled(args, "argument", path, nonsense) end)
    end
    for path, original in pairs(tables_in(valid, "argument", {})) do
      local extended = spoiled(original, "")
      extended.unknown = nonsense
      if path ~= "argument" then
        try(f, path .. ".unknown", function(args) return spoiled(args, "argument", path, extended) end)
      end
    end
  end
  return ignored
end

local names = {}
for name in pairs(uses) do names[name] = true end
return names
