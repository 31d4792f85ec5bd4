-- Modules as computations: their shardings, their reports, and what is refused.
local test, support = require "tl.test", require "support"
test.suite { name = "stablehlo", disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local wave = support.wave

-- T stands for tensor<8x8xf32>.
local function parse(text, options)
  return tl.stablehlo.parse((text:gsub("%f[%w]T%f[^%w(]", "tensor<8x8xf32>")), options)
end
local function report(comp) return tl.simulate(comp, unpack(comp:parameters())) end

local function traffic(comp)
  local rows = {}
  for i, c in ipairs(report(comp).collectives) do
    rows[i] = ("%s %s %d"):format(c.kind, table.concat(c.axes, ","), c.bytes)
  end
  table.sort(rows)
  return table.concat(rows, "; ")
end

local product = [[
#user = loc("loss"("/home/me/model.py":12:8 to :30))
#library = loc("Dense"("/venv/site-packages/flax/linear.py":290:4))
module {
  sdy.mesh @mesh = <["dp"=2, "tp"=4]>
  func.func @main(%x: T {sdy.sharding = #sdy.sharding<@mesh, [{"dp"}, {"tp"}]>, tf.aliasing_output = 0 : i32},
                  %w: T {sdy.sharding = #sdy.sharding<@mesh, [{"tp"}, {}]>}) -> T {
    %0 = call @dense(%x, %w) : (T, T) -> T loc(#call)
    return %0 : T
  }
  func.func private @dense(%x: T, %w: T) -> T {
    %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (T, T) -> T loc("dot_general"(#library))
    return %0 : T
  }
}
#call = loc("jit(f)/transpose(jvp())/dense"(callsite(#library at callsite(#user at "/home/me/main.py":3:1))))]]

test.case("a module is an ordinary computation", function(t)
  local comp, x, w = parse(product), wave { 8, 8 }, wave({ 8, 8 }, 5)
  t:equal(tostring(comp:parameters()[2]:dist_attr()), "[tp,-] on mesh dp=2,tp=4")
  t:sharded(comp(x, w), "dp,tp", x:matmul(w)) -- The layout of the argument that it replaces.
  t:close(tl.jit(function(a) return comp(comp(a, w), w) + 1 end)(x), x:matmul(w):matmul(w) + 1)
  t:close(tl.grad(function(a) return comp(a, w):sum() end)(x), tl.ones_like(x):matmul(w:transpose()))
  t:close(parse(product, { entry = "dense" })(w, x), w:matmul(x))
  t:fails('did you mean "dense"', parse, product, { entry = "dence" })
end)

test.case("a collective points at the user's line, or else the module's", function(t)
  local row = report(parse(product)).collectives[1]
  t:equal({ row.where, row.why:match "^[^:]*" }, { "/home/me/model.py:12", "dot_general in the gradient" })
  t:equal(report(parse((product:gsub(" loc%b()\n(    return)", "\n%1")))).collectives[1].where, "(module):11")
end)

test.case("a donated argument gives up its memory", function(t)
  local function peak(attribute)
    local text = "func.func @main(%x: T " .. attribute .. ") -> T {\n%0 = stablehlo.sine %x : T\nreturn %0 : T}"
    return report(parse(text)).peak_bytes
  end
  t:equal({ peak "", peak "{jax.buffer_donor = true}", peak "{tf.aliasing_output = 0 : i32}" }, { 512, 256, 256 })
end)

test.case("the mesh can be resized", function(t)
  t:equal(traffic(parse(product)), "reduce_scatter tp 96")
  t:equal(traffic(parse(product, { mesh = "tp=8,dp=1" })), "reduce_scatter tp 224")
  t:equal(traffic(parse(product, { mesh = tl.mesh "tp=1" })), "")
  t:close(parse(product, { mesh = "dp=3" })(wave { 8, 8 }, tl.eye(8)), wave { 8, 8 })
  t:fails('did you mean "tp"', parse, product, { mesh = "ttp=2" })
  t:fails("has no mesh to resize", parse, "func.func @main() { return }", { mesh = "x=2" })
end)

-- The identity, from one sharding to another.
local function relayout(meshes, from, line, options)
  local main = "func.func @main(%x: T {" .. from .. "}) -> T {\n%y = " .. line .. "\nreturn %y : T}"
  return parse(meshes .. "\n" .. main, options)
end

test.case("shardings", function(t)
  local x, square = wave { 8, 8 }, 'sdy.mesh @m = <["x"=2, "y"=4]>'
  local function layout(meshes, from, to)
    local reshard = "sdy.reshard %x <" .. to .. "> : T"
    local y = relayout(meshes, "sdy.sharding = #sdy.sharding<@m, " .. from .. ">", reshard)(x)
    t:close(y, x)
    return tostring(y:dist_attr())
  end
  t:equal(layout(square, '[{"x"}, {"y"}]', '@m, [{?}, {}]'), "[x,-] on mesh x=2,y=4")
  t:equal(layout(square, '[{"x", "y"}, {}]', '@m, [{"x", ?}p1, {?}]'), "[x*y,-] on mesh x=2,y=4")
  t:equal(layout(square, '[{"x"}, {"y"}]', '@m, [{?}, {?}], replicated={"y"}'), "[x,-] on mesh x=2,y=4")
  t:equal(layout(square, '[{"x"}, {}]', '@m, [{"x"}, {}], unreduced={"y"}'), "[x,-] pending sum over y on mesh x=2,y=4")
  t:equal(layout(square, '[{"y"}, {}]', '@m, [{"y":(2)2}, {"x", "y":(1)2}]'), "[y_1,x*y_0] on mesh x=2,y_0=2,y_1=2")
  t:equal(layout(square, '[{"y"}, {}]', 'mesh<["a"=4, "b"=2]>, [{}, {"a"}]'), "[-,x*y_0] on mesh x=2,y_0=2,y_1=2")
  t:equal(layout('sdy.mesh @m = <["my-x"=2], device_ids=[1, 0]>', "[{}, {}]", '@m, [{"my-x"}, {}]'),
    "[my_x,-] on mesh my_x=2 on [1 0]")
  t:equal(traffic(relayout(square, 'sdy.sharding = #sdy.sharding<@m, [{"y"}, {}]>',
    'sdy.all_to_all [{"y"}: 0->1] %x out_sharding=<@m, [{}, {"y"}]> : T')), "all_to_all y 48")
end)

test.case("the shardings of XLA's older partitioner", function(t)
  local function layout(to, config)
    return relayout("", 'mhlo.sharding = "{devices=[2,4]<=[8]}"',
      ('stablehlo.custom_call @Sharding(%%x) {backend_config = "%s", '
      .. 'mhlo.sharding = "%s"} : (T) -> T'):format(config or "", to))(wave { 8, 8 }):dist_attr():dims_mapping()
  end
  t:equal(layout "{devices=[4,1,2]<=[2,4]T(1,0) last_tile_dim_replicate}", { 1, -1 })
  t:equal(layout "{devices=[8,1]0,1,2,3,4,5,6,7}", { { 0, 1 }, -1 })
  t:equal(layout("{replicated}", "unspecified_dims=[1]"), { -1, 1 })
  t:fails("lower the program with Shardy", layout, "{manual}")
end)

test.case("a tuple has a sharding for each of its tensors and tokens", function(t)
  local rows, columns = "{devices=[2,1]<=[2]}", "{devices=[1,2]<=[2]}"
  local function mappings(tensors)
    return { tensors[1]:dist_attr():dims_mapping(), tensors[2]:dist_attr():dims_mapping() }
  end
  local function module(on_argument, on_op)
    return parse(([[func.func @main(%%t: tuple<T, tuple<!stablehlo.token, T>> {mhlo.sharding = "%s"}) -> (T, T) {
      %%0 = stablehlo.get_tuple_element %%t[0] : (tuple<T, tuple<!stablehlo.token, T>>) -> T
      %%1:2 = stablehlo.optimization_barrier {mhlo.sharding = "%s"} %%0, %%0 : T, T
      return %%1#0, %%1#1 : T, T }]]):format(on_argument, on_op))
  end
  local comp = module("{" .. rows .. ", {replicated}, " .. columns .. "}", "{" .. columns .. ", " .. rows .. "}")
  t:equal(mappings(comp:parameters()), { { 0, -1 }, { -1, 0 } })
  t:equal(mappings { comp(tl.eye(8), tl.eye(8)) }, { { -1, 0 }, { 0, -1 } })
  t:equal(mappings { module("", columns)(tl.eye(8), tl.eye(8)) }, { { -1, 0 }, { -1, 0 } })
  t:fails("there are 2 shardings for 3 values", module, "{" .. rows .. ", " .. columns .. "}", "")
end)

test.case("Shardy's shardings in a module that has been through HLO", function(t)
  local function module(axis)
    return parse([[module attributes {mhlo.frontend_attributes = {
        xla.sdy.meshes = "{mesh = #sdy.mesh<[\22dp\22=2, \22tp\22=4]>}"}} {
      func.func @main(%x: T {mhlo.sharding = "{devices=[2,1,4]<=[8] last_tile_dim_replicate}",
          mhlo.frontend_attributes = {xla.sdy.sharding = "#sdy.sharding<@mesh, [{\22dp\22}, {}]>"}}) -> T {
        %0 = stablehlo.custom_call @xla.sdy.FuncResultSharding(%x) {mhlo.frontend_attributes = {xla.sdy.sharding =
          "#sdy.sharding_per_value<[<@mesh, [{}, {]] .. axis .. [[}]>]>"}} : (T) -> T
        return %0 : T } }]])
  end
  local comp = module [[\22tp\22]]
  t:equal(tostring(comp:parameters()[1]:dist_attr()), "[dp,-] on mesh dp=2,tp=4")
  t:sharded(comp(tl.eye(8)), "-,tp", tl.eye(8))
  t:fails('(module):6:11: unknown mesh axis "pp"', module, [[\22pp\22]])
  t:fails("(module):6:11: expected a string", module, "tp")
end)

test.case("an attribute that is neither honoured nor known to be harmless is an error", function(t)
  local text = [[module attributes {$module} {
    sdy.mesh @m = <["x"=2]> {$mesh}
    func.func @main(%x: T {$argument}) -> (T {$result}) attributes {$function} {
      %0 = call @f(%x) {$call} : (T) -> T
      return {$return} %0 : T
    }
    func.func private @f(%x: T {$inner_argument}) -> (T {$inner_result}) attributes {$inner_function} {
      %0 = stablehlo.negate %x {$op} : T
      return %0 : T
    } }]]
  for place in text:gmatch "%$([%w_]+)" do
    local function with(attribute)
      return parse((text:gsub("%$([%w_]+)", function(each) return each == place and attribute or "" end)))
    end
    t:fails("the attribute mystery is not supported", with, "mystery = 1")
    t:fails("the attribute xla.mystery of mhlo.frontend_attributes is not supported", with,
      'mhlo.frontend_attributes = {xla.mystery = "1"}')
    local harmless = 'mhlo.layout_mode = "default", mhlo.frontend_attributes = {_xla_compute_type = "host", mine = "1"}'
    t:equal(with(harmless)(tl.eye(8)), -tl.eye(8))
  end
end)

test.case("an attribute counts only on the op that it belongs to, and with a value that fits", function(t)
  for line, cause in pairs {
    ["stablehlo.abs %x {is_stable = true} : T"] = "abs: the attribute is_stable is not",
    ["stablehlo.abs %x, SATURATE : T"] = "the attribute SATURATE is not",
    ['stablehlo.abs %x {sdy.sharding = "rows"} : T'] = "the attribute sdy.sharding must be shardings",
    ["stablehlo.reverse %x, dims = [0] {dimensions = [1]} : T"] = "the attribute dimensions is not",
    ['"stablehlo.dot_general"(%x, %x) {dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [0], '
      .. "rhs_contracting_dimensions = [0], sparse = [1]>} : (T, T) -> T"] = "sparse of dot_dimension_numbers is not",
    ["stablehlo.compare LT, %x, %x, UNSIGNED : (T, T) -> tensor<8x8xi1>"] = "compare_type must be one of FLOAT",
    ['stablehlo.cholesky %x {lower = "yes"} : T'] = "the attribute lower must be true or false",
    ['stablehlo.custom_call @Sharding(%x) {backend_config = "x"} : (T) -> T'] = 'the backend_config "x" is not',
    ["stablehlo.custom_call @save(%x) {has_side_effect = true} : (T) -> tuple<>"] = "its code is not in the module",
  } do
    t:fails(cause, parse, "func.func @main(%x: T) -> T {\n%y = " .. line .. "\nreturn %x : T\n}")
  end
end)

-- A body on the blocks %b of [x,y], whose type B is given, and whose last line defines %r.
local function manual(mesh, axes, block, body, options)
  local sharding = '<@m, [{"x"}, {"y"}]>'
  local template = "sdy.manual_computation(%%x) in_shardings=[%s] out_shardings=[%s] manual_axes={%s} "
    .. "(%%b: B) {\n%s\nsdy.return %%r : B\n} : (T) -> T"
  local op = template:format(sharding, sharding, axes, body):gsub("%f[%w]B%f[%W]", "tensor<" .. block .. "xf32>")
  return relayout("sdy.mesh @m = <" .. mesh .. ">", "sdy.sharding = #sdy.sharding" .. sharding, op, options)
end

local channel = "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>"

local function sum(groups, shape, ids)
  return ([[%%r = "stablehlo.all_reduce"(%%b) <{replica_groups = dense<%s> : tensor<%sxi64>%s}> ({
    ^bb0(%%p: tensor<f32>, %%q: tensor<f32>):
      %%0 = stablehlo.add %%p, %%q : tensor<f32>
      stablehlo.return %%0 : tensor<f32>
    }) : (B) -> B]]):format(groups, shape, ids or ", use_global_device_ids, " .. channel)
end

test.case("collectives name devices by their ids", function(t)
  local x, both = wave { 8, 8 }, '"x", "y"'
  local comp = manual('["x"=2, "y"=2], device_ids=[0, 2, 1, 3]', both, "4x4", sum("[[0, 1], [2, 3]]", "2x2"))
  t:equal(traffic(comp), "all_reduce x 64")
  t:close(comp(x), x + x:roll(4, 0))
  local spread = manual('["x"=1, "y"=4]', both, "8x2",
    '%r = "stablehlo.collective_broadcast"(%b) {replica_groups = dense<[[2, 0, 3]]> : tensor<1x3xi64>, '
    .. channel .. "} : (B) -> B")
  local root = x:slice(1, 4, 6)
  t:close(spread(x), tl.concat({ root, root * 0, root, root }, 1))
  t:equal(report(spread).comm_bytes, 64)
end)

test.case("what the numbers of a group count depends on the channel and on use_global_device_ids", function(t)
  local x = wave { 8, 8 }
  local function run(body) return manual('["x"=2, "y"=1]', '"x", "y"', "4x8", body)(x) end
  local total = x + x:roll(4, 0)
  t:close(run(sum("[[0, 1]]", "1x2")), total)
  t:close(run(sum("[[0], [1]]", "2x1")), x)
  -- Replica 0, with all its partitions.
  t:close(run(sum("0", "1x1", ", " .. channel)), total)
  t:close(run(sum("", "0x0", ", " .. channel)), total)
  t:fails("without use_global_device_ids, replica_groups counts replicas", run, sum("[[0, 1]]", "1x2", ", " .. channel))
  -- Replica 0, in each partition on its own.
  t:close(run(sum("0", "1x1", "")), x)
  t:fails("the module has no replica 1", run, sum("[[0, 1]]", "1x2", ""))
  t:fails("use_global_device_ids needs a channel_handle", run, sum("[[0, 1]]", "1x2", ", use_global_device_ids"))

  local swap = '%%r = "stablehlo.collective_permute"(%%b) '
    .. "{source_target_pairs = dense<[[0, 1], [1, 0]]> : tensor<2x2xi64>%s} : (B) -> B"
  t:close(run(swap:format(", " .. channel)), x:roll(4, 0))
  t:fails("without a channel_handle, source_target_pairs counts replicas", run, swap:format "")
end)

test.case("a module has one replica, and a collective among partitions needs them", function(t)
  local function module(attributes, body)
    return parse(("module attributes {%s} { func.func @main(%%b: T) -> T {\n%s\nreturn %%r : T } }")
      :format(attributes, (body:gsub("%f[%w]B%f[%W]", "T"))))
  end
  local all = sum("", "0x0", ", " .. channel)
  t:close(module("mhlo.num_replicas = 1 : i32, mhlo.num_partitions = 1 : i32", all)(tl.eye(8)), tl.eye(8))
  t:fails("mhlo.num_replicas is 2", module, "mhlo.num_replicas = 2 : i32", sum("", "0x0", ""))
  t:fails("must be inside a manual computation", module, "mhlo.num_partitions = 1 : i32", sum("[[0, 1]]", "1x2"))
end)

test.case("the blocks of an unreduced operand or result add up to it", function(t)
  local x = wave { 8, 8 }
  local function through(axes, from, to, body)
    return relayout('sdy.mesh @m = <["x"=2, "y"=2]>', "", ([[sdy.manual_computation(%%x)
      in_shardings=[<@m, [{}, {}]%s>] out_shardings=[<@m, [{}, {}]%s>] manual_axes={%s} (%%b: T) {
      %s
      sdy.return %%r : T } : (T) -> T]]):format(from, to, axes, (body:gsub("%f[%w]B%f[%W]", "T"))))
  end
  local unreduced, negate = ', unreduced={"x"}', "%r = stablehlo.negate %b : T"
  for _, axes in ipairs { '"x"', '"x", "y"' } do
    for factor, comp in pairs {
      [1] = through(axes, unreduced, "", sum("[[0, 2], [1, 3]]", "2x2")),
      [-1] = through(axes, unreduced, unreduced, negate),
      [-2] = through(axes, "", unreduced, negate),
    } do
      t:close(comp(x), x * factor)
      t:close(tl.grad(function(a) return (comp(a) * x):sum() end)(x), x * factor)
    end
  end
end)

test.case("a branch has no effect on a device that does not take it", function(t)
  -- Only the second device, whose block is positive, takes it.
  local function second_device(branch)
    return manual('["x"=2, "y"=1]', '"x", "y"', "4x8", [[%id = stablehlo.partition_id : tensor<ui32>
      %second = stablehlo.convert %id : (tensor<ui32>) -> tensor<i1>
      %r = "stablehlo.if"(%second) ({ ]] .. branch .. [[

        stablehlo.return %0 : B }, { stablehlo.return %b : B }) : (tensor<i1>) -> B]])
  end
  local function blocks(first, second) return tl.concat { tl.full({ 4, 8 }, first), tl.full({ 4, 8 }, second) } end
  local root = second_device "%0 = stablehlo.sqrt %b : B"
  t:close(tl.grad(function(a) return root(a):sum() end)(blocks(-4, 4)), blocks(1, 0.25))
  local doubled = second_device [[%0 = stablehlo.while(%v = %b) : B cond {
      %limit = stablehlo.constant dense<100.0> : tensor<f32>
      %1 = stablehlo.slice %v [0:1, 0:1] : (B) -> tensor<1x1xf32>
      %2 = stablehlo.reshape %1 : (tensor<1x1xf32>) -> tensor<f32>
      %3 = stablehlo.compare LT, %2, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %3 : tensor<i1>
    } do {
      %1 = stablehlo.add %v, %v : B
      stablehlo.return %1 : B
    }]]
  t:close(doubled(blocks(-4, 4)), blocks(-4, 128))
end)

test.case("the axes that are not manual stay split, and can be resized", function(t)
  local mesh, body = '["x"=2, "y"=2]', sum("[[0, 2], [1, 3]]", "2x2")
  t:equal(traffic(manual(mesh, '"x"', "4x8", body)), "all_reduce x 64")
  local resized = manual(mesh, '"x"', "4x8", body, { mesh = "y=4" })
  t:equal(traffic(resized), "all_reduce x 32")
  t:close(resized(wave { 8, 8 }), wave { 8, 8 } + wave { 8, 8 }:roll(4, 0))
  t:fails({ 'mesh axis "x" cannot be resized', "lower the program again" }, manual, mesh, '"x"', "4x8", body,
    { mesh = "x=4" })
  t:fails("not manual", manual, mesh, '"x"', "4x8", sum("[[0, 1], [2, 3]]", "2x2"))
end)

test.case("a file as editors save it", function(t)
  local text = "// Saved on Windows\r\n" .. product:gsub("\n", "\r\n"):gsub("%f[%w]T%f[%W]", "tensor<8x8xf32>")
  for _, saved in ipairs { text, "\239\187\191" .. text, "\255\254" .. text:gsub(".", "%0\0") } do
    t:equal(traffic(tl.stablehlo.parse(saved)), "reduce_scatter tp 96")
  end
end)

test.case("a fault has a line, a column and a cause", function(t)
  for line, cause in pairs {
    ["%y = stablehlo.abs %x : tensor<8xcomplex<f32>>"] = "2:34: complex numbers",
    ["%y = stablehlo.abs %x : tensor<8x!quant.uniform<i8:f32, 0.5>>"] = "2:34: quantised",
    ["%y = stablehlo.abs %x : tensor<?x8xf32>"] = "2:32: dynamic shapes",
    ["%y = stablehlo.abs %x : tensor<8xf8E8M0FNU>"] = "2:34: the element type f8E8M0FNU",
    ["%y = stablehlo.abs %z : T"] = "2:20: %z is not defined",
    ["%x = stablehlo.abs %x : T"] = "2:1: %x is defined twice",
    ["%y = stablehlo.abs %x : tensor<8xf32>"] = "2:25: operand 0 of stablehlo.abs is tensor<8x8xf32>, not",
    ["%y = stablehlo.abz %x : T"] = '2:1: unknown op "stablehlo.abz"; did you mean "stablehlo.abs"?',
    ["%y = stablehlo.add %x : T"] = "2:1: add: it takes 2 operands, got 1",
    ["%y = stablehlo.popcnt %x : T"] = "2:1: popcnt: it is not defined for f32",
    ["%y = stablehlo.transpose %x, dims = [0, 0] : T"] = "2:1: transpose: permutation must be distinct axes below 2",
    ["%y = stablehlo.slice %x [0:9, 0:8] : T"] = "2:1: slice: 0:9 is not a range of axis 0",
    ["%y = stablehlo.slice %x [0:4, 0:8] : T"] =
      "2:1: slice: the text declares [f32[8,8]], but the values are [f32[4,8]]",
    ["%y = stablehlo.constant dense<[1.0, x]> : tensor<2xf32>"] = '2:37: "x" is not a value of type f32',
    ["%y = stablehlo.constant dense<[1]> : tensor<9999999999999xf32>"] = "2:31: there are too few values",
    ["%y = stablehlo.constant dense_resource<__elided__> : T"] =
      "2:25: the values of this constant are not in the text",
    ["%y = stablehlo.custom_call @mine(%x) : (T) -> T"] = "2:1: @mine: its code is not in the module",
    ["%y = call @main(%x) : (T) -> T"] = "2:1: call: the function calls itself",
    ['%y = sdy.reshard %x <@m, [{"x"}, {}]> : T'] = "2:21: the mesh @m is not defined",
    ['%y = sdy.reshard %x <mesh<["x"=2]>, [{"x"}]> : T'] = "2:21: reshard: the sharding has 1 axes",
    ['%y = sdy.reshard %x <mesh<["x"=2]>, [{"x"}, {"x"}]> : T'] = '2:21: reshard: mesh axis "x" is used twice',
    ["%y = stablehlo.abs %x {a = " .. ("["):rep(1e4)] = "2:227: the text is nested more than 200 deep",
  } do
    t:fails("(module):" .. cause, parse, "func.func @main(%x: T) -> T {\n" .. line .. "\nreturn %x : T\n}")
  end
  t:fails("has no functions", parse, "")
  t:fails("bytecode", parse, "ML\239R\1")
  t:fails("is HLO", parse, "HloModule jit_f")
  t:fails("(module):1:20: expected an op, but the text ends", parse, "func.func @main() {")
end)

test.case("calls that double at each level are refused before any is inlined", function(t)
  local function chain(levels, calls)
    local lines = { "func.func @f0(%x: T) -> T { return %x : T }" }
    for i = 1, levels do
      lines[i + 1] = ("func.func @f%d(%%x: T) -> T { %%0 = call @f%d(%%x) : (T) -> T\n%s return %%0 : T }")
        :format(i, i - 1, calls == 2 and ("call @f%d(%%x) : (T) -> T"):format(i - 1) or "")
    end
    return parse(table.concat(lines, "\n"), { entry = "f" .. levels })
  end
  t:equal(chain(10, 2)(tl.eye(8)), tl.eye(8))
  t:fails("more than the limit of 4000000 ops", chain, 100, 2)
  t:fails("nested more than 500 deep", chain, 600, 1)
end)
