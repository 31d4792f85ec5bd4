-- What the parts of real JAX programs cost: kernels, ragged ops, host memory, recomputation and partitioned modules.
local test, support = require "tl.test", require "support"
test.suite { name = "stablehlo_cost", disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local wave = support.wave

-- Each word that is a key of types stands for that tensor type. By default T is a square of bf16.
local N = 4096
local function parse(text, types)
  local named = setmetatable(types or {}, { __index = { T = "4096x4096xbf16", I = "i32" } })
  local function spell(word) return named[word] and "tensor<" .. named[word] .. ">" end
  return tl.stablehlo.parse((text:gsub("%f[%w_]%u%f[^%w_]", spell)))
end

local function report(comp)
  return tl.simulate(comp, unpack(comp:parameters()))
end

-- A case that predicts for a backend.
local function on(backend, name, body)
  test.case(name, function(t)
    tl.use_backend(backend)
    body(t)
  end)
end

local function has_note(r, text) return table.concat(r.notes, "\n"):find(text, 1, true) ~= nil end
local function is_near(got, want, tolerance) return math.abs(got / want - 1) <= tolerance end

-- The flops that the MFU counts.
local function useful_flops(r) return r.mfu * r.step_seconds * r.devices * tl.backend():spec().flops["16-bit"] end

local function dot(result, x, y)
  return ("%s = stablehlo.dot_general %s, %s, contracting_dims = [1] x [0] : (T, T) -> T\n"):format(result, x, y)
end

on("h100_8", "the arithmetic of a shard_map counts for each device that has its own", function(t)
  local function flops(axes, rows)
    return report(parse(([[
      sdy.mesh @mesh = <["x"=2, "y"=4]>
      func.func @main(%%x: W) -> W {
        %%y = sdy.manual_computation(%%x) in_shardings=[<@mesh, [{%s}, {}]>] out_shardings=[<@mesh, [{%s}, {}]>]
            manual_axes={"x", "y"} (%%b: T) { %s sdy.return %%r : T } : (W) -> W
        return %%y : W
      }]]):format(axes, axes, dot("%r", "%b", "%b")), { W = rows .. "x4096xbf16" })).flops
  end
  t:equal({ flops('"x", "y"', 8 * N), flops('"x"', 2 * N) }, { 16 * N ^ 3, 4 * N ^ 3 })
end)

on("h100_1", "a product that is computed again behind a barrier does not raise the MFU", function(t)
  local function products(second)
    local r = report(parse("func.func @main(%x: T, %w: T) -> (T, T) {\n" .. dot("%y", "%x", "%w")
      .. "%a, %b = stablehlo.optimization_barrier %x, %w : T, T\n" .. second .. "return %y, %z : T, T }"))
    t:equal(r.flops, 4 * N ^ 3)
    return useful_flops(r) / (2 * N ^ 3)
  end
  t:close(products(dot("%z", "%a", "%b")), 1)
  t:close(products(dot("%z", "%b", "%a")), 2)
end)

-- A loop of 3 iterations over %i, which also carries %x and the stack %s.
local function scan(name, x, stack, body)
  return ([[
    %%%s:3 = stablehlo.while(%%i = %%zero, %%x = %s, %%s = %s) : I, T, S
    cond {
      %%more = stablehlo.compare LT, %%i, %%three : (I, I) -> tensor<i1>
      stablehlo.return %%more : tensor<i1>
    } do {
      %%next = stablehlo.add %%i, %%one : I
      %s
    }
  ]]):format(name, x, stack, body)
end

on("h100_1", "nor does one that a later scan computes again from the saved carries", function(t)
  local forward = scan("f", "%first", "%stack", dot("%y", "%x", "%w") .. [[
    %row = stablehlo.reshape %x : (T) -> R
    %saved = stablehlo.dynamic_update_slice %s, %row, %i, %zero, %zero : (S, R, I, I, I) -> S
    stablehlo.return %next, %y, %saved : I, T, S]])
  local function products(again)
    local backward = scan("b", "%f#1", "%f#2", [[
      %back = stablehlo.subtract %two, %i : I
      %row = stablehlo.dynamic_slice %s, %back, %zero, %zero, sizes = [1, 4096, 4096] : (S, I, I, I) -> R
      %kept = stablehlo.reshape %row : (R) -> T
    ]] .. again .. dot("%dx", "%x", "%y") .. "stablehlo.return %next, %dx, %s : I, T, S")
    local comp = parse([[func.func @main(%first: T, %w: T, %stack: S) -> T {
      %zero = stablehlo.constant dense<0> : I
      %one = stablehlo.constant dense<1> : I
      %two = stablehlo.constant dense<2> : I
      %three = stablehlo.constant dense<3> : I
    ]] .. forward .. backward .. "return %b#1 : T }", { S = "3x4096x4096xbf16", R = "1x4096x4096xbf16" })
    return useful_flops(report(comp)) / (2 * N ^ 3)
  end
  t:close(products(dot("%y", "%kept", "%w")), 6)
  t:close(products(dot("%y", "%w", "%kept")), 9)
end)

on("h100_1", "an algorithm sets the format and the passes of a product", function(t)
  local function seconds(format, passes)
    return report(parse(([[func.func @main(%%x: F) -> F {
      %%y = stablehlo.dot_general %%x, %%x, contracting_dims = [1] x [0], algorithm = <lhs_precision_type = %s,
        rhs_precision_type = %s, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1,
        num_primitive_operations = %d, allow_imprecise_accumulation = false> : (F, F) -> F
      return %%y : F }]]):format(format, format, passes), { F = "16384x16384xf32" })).step_seconds
  end
  local once = seconds("bf16", 1)
  t:equal({ is_near(seconds("bf16", 3), 3 * once, 0.1), is_near(seconds("tf32", 1), 2 * once, 0.1) }, { true, true })
  t:equal(seconds("f32", 1) > 10 * once, true)
end)

on("h100_1", "two kinds of 8-bit floats are multiplied in fp8", function(t)
  local function seconds(dtype)
    return report(parse([[func.func @main(%x: A, %w: B) -> T {
      %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (A, B) -> T
      return %y : T }]], { A = "4096x4096xf8E4M3FN", B = "4096x4096x" .. dtype })).step_seconds
  end
  t:close(seconds "f8E5M2", seconds "f8E4M3FN")
  t:equal(seconds "bf16" > 1.3 * seconds "f8E5M2", true)
end)

test.case("a ragged product costs one product, and gives zeros past its last group", function(t)
  local function ragged(numbers, types)
    return parse(([[func.func @main(%%x: X, %%w: W, %%sizes: G) -> Y {
      %%y = "chlo.ragged_dot"(%%x, %%w, %%sizes) {ragged_dot_dimension_numbers = #chlo.ragged_dot<%s>} : (X, W, G) -> Y
      return %%y : Y }]]):format(numbers), types)
  end
  local rows = "lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0], "
    .. "rhs_group_dimensions = [0]"
  local x, w, sizes = wave { 5, 3 }, wave({ 3, 3, 2 }, 2), tl.tensor({ 1, 0, 3 }, "i32")
  local y = ragged(rows, { X = "5x3xf32", W = "3x3x2xf32", G = "3xi32", Y = "5x2xf32" })(x, w, sizes)
  local first, last = x:slice(0, 0, 1), x:slice(0, 1, 4)
  t:close(y, tl.concat({ first:matmul(w[0]), last:matmul(w[2]), tl.zeros { 1, 2 } }, 0))

  local sums = "lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0], lhs_ragged_dimensions = [0]"
  local grams = ragged(sums, { X = "5x3xf32", W = "5x3xf32", G = "3xi32", Y = "3x3x3xf32" })(x, x, sizes)
  t:close(grams, tl.stack({ first:transpose():matmul(first), tl.zeros { 3, 3 }, last:transpose():matmul(last) }, 0))

  local large = ragged(rows, { X = "4096x4096xbf16", W = "64x4096x4096xbf16", G = "64xi32", Y = "4096x4096xbf16" })
  t:equal(is_near(report(large).flops, 2 * N ^ 3, 0.001), true)
end)

on("h100_8", "a ragged all-to-all is priced as an even one", function(t)
  local comp = parse([=[
    sdy.mesh @mesh = <["x"=4]>
    func.func @main(%x: W, %n: G) -> W {
      %y = sdy.manual_computation(%x, %n) in_shardings=[<@mesh, [{"x"}, {}]>, <@mesh, [{}]>]
          out_shardings=[<@mesh, [{"x"}, {}]>] manual_axes={"x"} (%b: B, %m: G) {
        %r = stablehlo.custom_call @ragged_all_to_all(%b, %b, %m, %m, %m, %m) {backend_config = {channel_id = 1 : i64,
          replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>}} : (B, B, G, G, G, G) -> B
        sdy.return %r : B
      } : (W, G) -> W
      return %y : W
    }]=], { W = "32x2xf32", B = "8x2xf32", G = "4xi32" })
  local r = report(comp)
  t:equal({ r.collectives[1].kind, r.comm_bytes }, { "all_to_all", 48 })
  t:fails("can be simulated but not run", comp, wave { 32, 2 }, tl.zeros({ 4 }, "i32"))
end)

local function quoted(data) return '"' .. tl.json.encode(data):gsub("\\", "\\\\"):gsub('"', "\\22") .. '"' end

test.case("cuDNN's attention is ours, forward and backward", function(t)
  local function module(dropout)
    local config = quoted { cudnn_fmha_backend_config = {
      fmha_scale = 0.5, mask_type = "CAUSAL", dropout_rate = dropout, sliding_window_length = 3,
    } }
    return parse(([[func.func @main(%%q: Q, %%k: Q, %%v: Q) -> (H, H) {
      %%y:3 = stablehlo.custom_call @__cudnn$fmhaSoftmax(%%q, %%k, %%v) {backend_config = %s} : (Q, Q, Q) -> (H, L, W)
      %%out = stablehlo.transpose %%y#0, dims = [0, 2, 1, 3] : (H) -> Q
      %%d:4 = stablehlo.custom_call @__cudnn$fmhaSoftmaxBackward(%%q, %%k, %%v, %%y#1, %%v, %%out) {backend_config = %s}
        : (Q, Q, Q, L, Q, Q) -> (H, H, H, W)
      return %%y#0, %%d#1 : H, H
    }]]):format(config, config), { Q = "1x5x2x4xf32", H = "1x2x5x4xf32", L = "1x2x5xf32", W = "0xui8" })
  end
  local q, k, v = wave { 1, 2, 5, 4 }, wave({ 1, 2, 5, 4 }, 2), wave({ 1, 2, 5, 4 }, 3)
  local heads_last = { 0, 2, 1, 3 }
  local args = { q:transpose(heads_last), k:transpose(heads_last), v:transpose(heads_last) }
  local function attend(keys) return tl.attention(q, keys, v, { causal = true, scale = 0.5, window = 3 }) end
  local y, dk = module(0)(unpack(args))
  t:close(y, attend(k))
  t:close(dk, tl.grad(function(keys) return (attend(keys) * v):sum() end)(k))
  t:equal(report(module(0.1)).flops, report(module(0)).flops)
  t:fails("cuDNN's own generator", module(0.1), unpack(args))
end)

on("tpu_v5p_1", "Splash attention costs the blocks that its mask leaves", function(t)
  local function splash(mask)
    return report(parse(([[func.func @main(%%q: Q, %%given: M) -> Q {
      %%causal = stablehlo.constant dense<[ [ [1, 0], [2, 1] ] ]> : M
      %%y = stablehlo.custom_call @tpu_custom_call(%%given, %s, %%q, %%q, %%q)
        {backend_config = "{}", kernel_name = "splash_mha_fwd_no_residuals"} : (M, M, Q, Q, Q) -> Q
      return %%y : Q }]]):format(mask), { Q = "8x4096x128xbf16", M = "1x2x2xi8" }))
  end
  local causal, unknown, all = splash "%causal", splash "%given", 4 * 8 * N ^ 2 * 128
  t:equal({ causal.flops, has_note(causal, "mask") }, { all / 2, false })
  t:equal({ unknown.flops, has_note(unknown, "mask") }, { all, true })
  t:equal(causal.peak_bytes < N ^ 2 * 2, true)
end)

on("tpu_v5p_1", "another Pallas kernel costs what it says, and does not run", function(t)
  local function kernel(estimate)
    return parse(([[func.func @main(%%x: X) -> X {
      %%y = stablehlo.custom_call @tpu_custom_call(%%x) {backend_config = %s, kernel_name = "mine"} : (X) -> X
      return %%y : X }]]):format(quoted { custom_call_config = { body = "", cost_estimate = estimate } }),
      { X = "8x8xbf16" })
  end
  t:equal(report(kernel { flops = 1e12 }).flops, 1e12)
  local small, large = report(kernel { bytes_accessed = 1e10 }), report(kernel { bytes_accessed = 2e10 })
  t:equal(is_near(large.step_seconds, 2 * small.step_seconds, 0.01), true)
  t:equal(has_note(report(kernel()), "no cost estimate for the kernel mine"), true)
  t:fails("the kernel mine was compiled for an accelerator", kernel(), tl.ones({ 8, 8 }, "bf16"))
end)

on("h100_1", "what is in the host's memory takes none of the device's, and is copied", function(t)
  local function move(result, x, kind)
    return ('%s = stablehlo.custom_call @annotate_device_placement(%s) {has_side_effect = true, '
      .. 'mhlo.frontend_attributes = {_xla_buffer_placement = "%s"}} : (X) -> X\n'):format(result, x, kind)
  end
  local text = 'func.func @main(%x: X {mhlo.memory_kind = "pinned_host"}) -> X {\n' .. move("%a", "%x", "device")
    .. "%b = stablehlo.negate %a : X\n" .. move("%c", "%b", "pinned_host") .. "return %c : X }"
  local r, bytes = report(parse(text, { X = "4096x4096xf32" })), 4 * N ^ 2
  t:equal({ r.peak_bytes, #r.collectives, r.collectives[1].kind, r.collectives[1].bytes }, { bytes, 2, "copy", bytes })
  t:equal(r.exposed_seconds > 10 * r.compute_seconds, true)
  t:close(parse(text, { X = "8xf32" })(wave { 8 }), -wave { 8 })
end)

on("h100_1", "a note says what a flash kernel would save, if the attention is written out", function(t)
  local function written(activation)
    return report(parse(([[func.func @main(%%q: Q) -> Q {
      %%s = stablehlo.dot_general %%q, %%q, batching_dims = [0] x [0], contracting_dims = [2] x [2] : (Q, Q) -> S
      %%p = stablehlo.%s %%s : S
      %%y = stablehlo.dot_general %%p, %%q, batching_dims = [0] x [0], contracting_dims = [2] x [1] : (S, Q) -> Q
      return %%y : Q }]]):format(activation), { Q = "8x4096x64xbf16", S = "8x4096x4096xbf16" }))
  end
  t:equal(has_note(written "exponential", "the attention at (module):2 is written out"), true)
  t:equal(has_note(written "exponential", "268 MB of the peak"), true)
  t:equal(has_note(written "tanh", "written out"), false)
end)

on("h100_8", "rounds of a hash in a loop are one kernel, on each device's own counters", function(t)
  local r = report(parse([[
    sdy.mesh @mesh = <["x"=8]>
    func.func @main(%key: K) -> (U {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>}) {
      %zero = stablehlo.constant dense<0> : I
      %one = stablehlo.constant dense<1> : I
      %five = stablehlo.constant dense<5> : I
      %rows = stablehlo.iota dim = 0 : U
      %columns = stablehlo.iota dim = 1 : U
      %sum = stablehlo.add %rows, %columns : U
      %counters = stablehlo.multiply %sum, %sum : U
      %keys = stablehlo.broadcast_in_dim %key, dims = [] : (K) -> U
      %y:2 = stablehlo.while(%i = %zero, %x = %counters) : I, U
      cond {
        %more = stablehlo.compare LT, %i, %five : (I, I) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %next = stablehlo.add %i, %one : I
        %mixed = stablehlo.add %x, %keys : U
        stablehlo.return %next, %mixed : I, U
      }
      return %y#1 : U
    }]], { U = "4096x4096xui32", K = "ui32" }))
  t:equal({ #r.lines, r.lines[1].count, r.peak_bytes }, { 1, 1, 4 * N ^ 2 / 8 + 4 })
end)

on("h100_8", "a partitioned module is the program of each device", function(t)
  local function module(sharding, groups)
    return parse(([[module attributes {mhlo.num_partitions = 4 : i32} {
      sdy.mesh @mesh = <["a"=2, "b"=2]>
      func.func @main(%%x: B %s) -> W {
        %%y = "stablehlo.all_gather"(%%x) {all_gather_dim = 0 : i64, replica_groups = %s, use_global_device_ids,
          channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>} : (B) -> W
        return %%y : W
      } }]]):format(sharding, groups), { B = "1x2xf32", W = "2x2xf32" })
  end
  local x, listed = wave { 4, 2 }, "dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>"
  local along = '#stablehlo.replica_group_mesh_axes<mesh = @mesh, axes = [#stablehlo.axis_ref<name = "a">]>'
  for _, groups in ipairs { listed, along } do
    local comp = module("", groups)
    t:close(comp(x), tl.stack({ x[0], x[2], x[1], x[3], x[0], x[2], x[1], x[3] }, 0))
    local r = report(comp)
    t:equal({ r.devices, #r.collectives, r.collectives[1].kind, r.comm_bytes }, { 4, 1, "all_gather", 8 })
  end
  t:equal(module('{mhlo.sharding = "{devices=[2,2]<=[4]}"}', listed):parameters()[1]:shape(), { 2, 4 })
end)

test.case("a report names the module, and draws its backward pass as backward", function(t)
  local r = report(parse("module @jit_step { func.func @main(%x: T) -> T {\n"
    .. dot("%y", "%x", "%x") .. ' loc("jit(step)/jvp()/dot_general")\n'
    .. dot("%z", "%y", "%x") .. ' loc("jit(step)/transpose(jvp())/dot_general")\nreturn %z : T } }'))
  local events = r.timeline[1].events
  t:equal({ r.program, events[1].backward or false, events[2].backward }, { "jit_step in (module)", false, true })
end)

test.case("another form of a program is refused with the line that gives ours", function(t)
  for text, line in pairs {
    ["HloModule jit_f"] = ".lower(*args).as_text(",
    ["{ lambda ; a:f32[2]. let"] = ".lower(*args).as_text(",
    ["<\0\0\0...ML\239R..."] = "jax.export.deserialize(",
    ["ExportedProgram:"] = "exported_program_to_stablehlo(program)",
    ["PK\3\4"] = "torch.export.load(path)",
  } do
    t:fails(line, tl.stablehlo.parse, text)
  end
end)
