-- A script's own prices: for the work of a chip, and for a custom op.
local test = require "tl.test"
test.suite { name = "prices", disable = { "gpu", "tpu" }, disable_ref = { "cpu" }, size = "medium" }

local NEARLY = { rtol = 1e-6 }
local MODEL = { family = "llama", layers = 2, hidden = 1024, ffn = 4096, heads = 8, vocab = 4096 }

-- Defines a chip that is like an H100, with its kernels and its network so many times slower.
local function define_slowed(name, kernels, network)
  tl.define_chip(name, {
    like = "h100",
    compute = function(_, usual) return kernels * usual end,
    communicate = function(_, usual) return network * usual end,
  })
end
define_slowed("slow", 5, 5)
define_slowed("quick", 0.01, 0.01)
define_slowed("slow_kernels", 1e4, 1)
define_slowed("slow_network", 1, 1e4)

local function training(backend, degree)
  local settings = { model = MODEL, backend = backend, seq = 1024, global_batch = 2, stack = {}, micro_batch = 1,
    recompute = "none", sequence_parallel = true, cp = 1, fsdp = 1 }
  if degree then settings[degree] = 2 end
  return settings
end

local function split_product(backend)
  local mesh = tl.mesh("tp=2")
  local x, w = tl.abstract({ 10, 40 }, "bf16", mesh:spec("-,tp")), tl.abstract({ 40, 30 }, "bf16", mesh:spec("tp,-"))
  return tl.simulate({ backend = backend, remedies = false }, tl.matmul, x, w)
end

test.case("the functions see each kernel and collective, and their answers are the prediction", function(t)
  local kernel, traffic
  tl.define_chip("own", {
    kind = "npu", flops = 1e12, memory = 1e9,
    compute = function(k, usual)
      assert(usual == nil)
      kernel = k.op == "dot" and k or kernel
      return k.op == "dot" and 3 or 0
    end,
    communicate = function(given)
      traffic = given.kind == "all_reduce" and given or traffic
      return 4, "ring"
    end,
  })
  local r = split_product("own_2")
  t:close({ r.compute_seconds, r.comm_seconds, r.step_seconds, r.capacity_bytes }, { 3, 4, 7, 1e9 })
  t:close({ kernel.flops, kernel.product }, { 12000, { batch = 1, rows = 10, depth = 20, columns = 30 } })
  t:close(traffic.group, { 0, 1 })
  assert(kernel.class == "matrix" and kernel.format == "16-bit" and traffic.bytes > 0)
  assert(r.meshes[1].links[1] == "ring" and tl.backend("own_2x3"):devices()[6] == "npu:5")
end)

test.case("a chip may price only one kind of work, and one that is like it takes its prices", function(t)
  tl.define_chip("remote", { like = "h100", communicate = function() return 1, nil, 0 end })
  tl.define_chip("heir", { like = "remote", memory = 1e9 })
  local r = split_product("heir_2")
  t:close({ r.compute_seconds, r.comm_seconds }, { split_product("h100_2").compute_seconds, 1 })
end)

test.case("an estimate honours them", function(t)
  local function seconds(backend) return tl.estimate(training(backend, "tp")).step_seconds end
  t:close(seconds("slow_2"), 5 * seconds("h100_2"), NEARLY)
end)

test.case("so does serving, both those of kernels and those of collectives", function()
  local function per_token(backend)
    return tl.serving { model = MODEL, backend = backend, tp = 2, prompt = 16, output = 4, concurrency = 1,
      curve = false }.tpot_seconds
  end
  local usual = per_token("h100_2")
  assert(per_token("slow_kernels_2") > 10 * usual and per_token("slow_network_2") > 10 * usual)
end)

test.case("a search finds the best at them, even where they beat the chip's peak", function(t)
  for _, backend in ipairs { "quick_2", "slow_network_2" } do
    local times, settings = {}, training(backend)
    for i, degree in ipairs { "dp", "tp", "pp" } do times[i] = tl.estimate(training(backend, degree)).step_seconds end
    table.sort(times)
    settings.count, settings.quiet = 2, true
    local found = tl.search(settings)
    t:close({ found[1].report.step_seconds, found[2].report.step_seconds }, { times[1], times[2] })
    assert(found[1].command == nil, "a shell does not know the chip")
  end
end)

test.case("a plan splits the work only where that pays", function()
  local function traffic(backend)
    tl.use_backend(backend)
    local x, w = tl.abstract({ 1, 4096 }, "bf16"), tl.abstract({ 4096, 4096 }, "bf16")
    local function f(a, b, c) return a:matmul(b):tanh():matmul(c):tanh() end
    local r = tl.simulate(tl.plan(f, { x, w, w }, { mesh = tl.mesh("x=2") }):apply(), x, w, w)
    tl.use_backend("cpu")
    return r.comm_bytes
  end
  assert(traffic("slow_kernels_2") > 0 and traffic("slow_network_2") == 0)
end)

test.case("they are called inside a coroutine too", function(t)
  t:close(coroutine.wrap(split_product)("slow_2").step_seconds, split_product("slow_2").step_seconds)
end)

local function assert_fails(want, f, ...)
  local succeeded, message = pcall(f, ...)
  assert(not succeeded and message:find(want, 1, true), tostring(message))
end

test.case("a bad price is an error that names the work", function()
  for want, compute in pairs {
    ["cannot price dot in 16-bit"] = function() error("no such kernel") end,
    ["must be a number, got nil"] = function() end,
    ["gives -1 seconds for dot"] = function() return -1 end,
    ["has no price for dot"] = function() return 0 / 0 end,
  } do
    tl.define_chip("bad", { like = "h100", compute = compute })
    assert_fails(want, split_product, "bad_2")
  end
  assert_fails("both compute and communicate", tl.define_chip, "bad", { kind = "npu", compute = print })
  assert_fails("needs flops", tl.define_chip, "bad", { kind = "npu", compute = print, communicate = print })
end)

test.case("a bad price ends a search, wherever it is met", function()
  for _, op in ipairs { "dot", "norm" } do -- The bounds ask for the first, and only an estimate for the second.
    local function compute(k, usual) return assert(k.op ~= op, "oops") and usual end
    tl.define_chip("bad", { like = "h100", compute = compute })
    local settings = training("bad_2")
    settings.quiet = true
    assert_fails("oops", tl.search, settings)
  end
end)

-- On this chip a teraflop of matmul takes a second, one of anything else 10, and a gigabyte one.
tl.define_chip("round", {
  kind = "tpu", tile = 1, torus_axes = 1, memory = 16e9, memory_bandwidth = 1e9, flops = 1e12, flops_f32 = 1e11,
  link_bandwidth = 1e9, network_bandwidth = 1e9, host_bandwidth = 1e9,
  matmul_efficiency = 1, memory_efficiency = 1, kernel_latency = 0, unhidden = 0,
})

local function costed(cost) return tl.define_op("costed", { forward = tl.tanh, spmd = "m n -> m n", cost = cost }) end
local megabyte_in_and_out = tl.abstract({ 1000, 250 }, "bf16")
local function on_round(f, x) return tl.simulate({ backend = "round_2" }, f, x or megabyte_in_and_out) end

test.case("a custom op is the kernel that it states", function(t)
  for _, case in ipairs {
    { { flops = 2e12 }, 2 }, { { flops = 2e12, vector = true }, 20 }, { { bytes = 3e9 }, 3 }, { {}, 1e-3 },
  } do
    t:close(on_round(costed(function() return case[1] end)).step_seconds, case[2], NEARLY)
  end
  assert_fails("-1 flops", on_round, costed(function() return { flops = -1 } end))
  assert_fails('did you mean "flops"', on_round, costed(function() return { flop = 1 } end))
end)

test.case("its time is that of a block, and its flops those of the whole", function(t)
  local op = costed(function(x) return { flops = 1e9 * x:size(0) } end)
  local r = on_round(op, tl.abstract({ 1000, 2 }, "bf16", tl.mesh("x=2"):spec("x,-")))
  t:close({ r.step_seconds, r.flops, r.mfu }, { 0.5, 1e12, 1 }, NEARLY)
end)

test.case("its cost holds under a gradient, and changes no value", function(t)
  local op = costed(function() return { flops = 2e12 } end)
  local function with_gradient(f) return tl.value_and_grad(function(x) return f(x):sin():sum() end) end
  t:close(on_round(with_gradient(op)).step_seconds, 2, { rtol = 0.01 })
  local x = tl.random.normal { 3, 2 }
  t:close({ with_gradient(op)(x) }, { with_gradient(tl.tanh)(x) })
  t:close(select(2, tl.measure(op, x)), x:tanh())
  t:close({ tl.jvp(op, { x }, { x }) }, { tl.jvp(tl.tanh, { x }, { x }) })
  t:close(tl.vmap(op)(x:reshape { 1, 3, 2 }), x:tanh():reshape { 1, 3, 2 })
  assert(on_round(op:set_cost(nil)).step_seconds < 0.01)
end)

test.case("a chip can price a custom op by its name", function(t)
  tl.define_chip("special", { like = "h100", compute = function(k, usual) return k.op == "costed" and 7 or usual end })
  local op = costed(function() return {} end)
  t:close(tl.simulate({ backend = "special_1" }, op, tl.abstract { 2, 2 }).step_seconds, 7)
end)

test.case("a plan goes by it", function()
  local function is_split(flops)
    tl.use_backend("h100_2")
    local op, x = costed(function(v) return { flops = flops * v:size() } end), tl.abstract { 8, 8 }
    local function f(v) return op(v):sum() end
    local r = tl.simulate(tl.plan(f, { x }, { mesh = tl.mesh("x=2") }):apply(), x)
    tl.use_backend("cpu")
    return r.comm_bytes > 0
  end
  assert(is_split(1e12) and not is_split(1))
end)
