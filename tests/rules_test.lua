-- Sharding rules against the expected values of Paddle's SPMD rule tests.
local test, support = require "tl.test", require "support"
support.suite("rules")

-- A row is: the mesh and the call | the arguments | what they are resharded to -> the results.
-- A layout has a letter or a dash for each axis, is a dot if it has none, and lists pending axes after a plus.
-- Where Paddle gathers an axis that tlua can keep split, a last column gives tlua's answer.
local PADDLE = [[
2x3 matmul(a,b) | [64,32]yx [32,48]x- | yx x- -> y-+x
2x3 matmul(a,b) | [64,32]y- [32,48]-- | y- -- -> y-
2x3 matmul(a,b) | [64,32]yx [32,48]-- | yx x- -> y-+x
2x3 matmul(a,b) | [64,32]-- [32,48]yx | -y yx -> -x+y
2x3 matmul(a,b) | [512,48,64,32]y--x [32,48]-- | y--x x- -> y---+x
4 add(a,b) | [64,36]x- [64,36]-- | x- x- -> x-
4 add(a,b) | [64,36]-- [64,36]-- | -- -- -> --
4 add(a,b) | [64,36,12]x-- [12]- | x-- - -> x--
4 add(a,b) | [64,36,12]--x [12]- | --x x -> --x
4 add(a,b) | [64,36,12]--- [12]x | --x x -> --x
4 add(a,b) | [64,1,1,12]x--- [64,32,12]--- | x--- --- -> x---
4 add(a,b) | [64,1,1,12]---- [64,32,12]x-- | ---- x-- -> -x--
2x3 add(a,b) | [96,24,48]x-- [96,24,48]-yx | xy- xy- -> xy-
2x3 add(a,b) | [96,24,48]x-- [48]y | x-y y -> x-y
2x3 add(a,b) | [96,1,1,48]---y [96,24,48]x-y | ---y x-y -> -x-y
4 relu(a) | [64,36]-x | -x -> -x
2x2 relu(a) | [16,16,16]x-y | x-y -> x-y
4 max(a,{0}) | [64,32]x- | x- -> -+x
4 max(a,{1}) | [64,32]x- | x- -> x
4 max(a,{1},KEEP) | [64,32]x- | x- -> x-
4 max(a,{0,1},KEEP) | [64,32]x- | x- -> --+x
2x3 max(a,{1,2}) | [96,24,48]x-- | x-- -> x
2x3 max(a,{1,2}) | [96,24,48]y-- | y-- -> y
2x3 max(a,{1,2}) | [96,24,48]xy- | xy- -> x+y
4 sum(a,{0}) | [64,32]x- | x- -> -+x
4 sum(a,{0},KEEP) | [64,32]x- | x- -> --+x
4 sum(a,{1},KEEP) | [64,32]x- | x- -> x-
4 sum(a,{0,1}) | [64,32]x- | x- -> .+x
2x3 sum(a,{1,2}) | [96,24,48]x-- | x-- -> x
2x3 sum(a,{1,2}) | [96,24,48]-xy | -xy -> -+xy
2x3 sum(a,{1,2}) | [96,24,48]xy- | xy- -> x+y
2x3 sum(a,{1,2},KEEP) | [96,24,48]xy- | xy- -> x--+y
2x3 reshape(a,{1,72,48,4,6}) | [6,12,48,24]x-y- | x-y- -> -xy--
2x3 reshape(a,{1,72,48,4,6}) | [6,12,48,24]-x-y | ---- -> ----- | --(xy)- -> --(xy)--
2x3 reshape(a,{3,24,6,8,24}) | [6,12,48,24]xy-- | ---- -> ----- | ---(xy) -> ----(xy)
2x3 reshape(a,{3,24,6,8,24}) | [6,12,48,24]y--x | y--x -> y---x
2x3 reshape(a,{6,12,48,24}) | [6,12,48,24]--xy | --xy -> --xy
2x3 reshape(a,{72,3,16,24}) | [6,12,48,24]x-y- | x-y- -> xy--
2x3 reshape(a,{6,12,48,24}) | [1,72,48,4,6]-y-x- | -y-x- -> y--x
2x3 reshape(a,{8,1024,16,192}) | [8,1024,3072]xy- | xy- -> xy--
4 transpose(a,{1,0}) | [64,36]x- | x- -> -x
4 transpose(a,{0,1}) | [64,36]x- | x- -> x-
2x3 transpose(a,{0,2,3,1}) | [64,48,36,24]-xy- | -xy- -> -y-x
2x3 transpose(a,{0,2,3,1}) | [64,48,36,24]---- | ---- -> ----
2x2 transpose(a,{1,2,0}) | [6,8,10]x-y | x-y -> -yx
2x2 concat({a,b,c},0) | [16,16,16]-xy [4,16,16]-yx [2,16,16]--x | -yx -yx -yx -> -yx
2x2 stack({a,b,c},1) | [16,8,4]-xy [16,8,4]-yx [16,8,4]--x | -yx -yx -yx -> --yx
4 split(a,{16,16},1) | [64,32,48]x-- | x-- -> x-- x--
4 split(a,{15,16,17},2) | [64,32,48]--x | --- -> --- --- --- | --x -> --x --x --x
2x3 split(a,{8,8,8},3) | [96,32,48,24]xy-- | xy-- -> xy-- xy-- xy--
2x4 slice(a,3,4,8) | [8,8,16,16]-xy- | -xy- -> -xy-
2x4 slice(a,3,4,15) | [8,8,16,16]--yx | --y- -> --y- | --yx -> --yx
2x4 softmax(a,2) | [8,16,48]-y- | -y- -> -y-
2x4 softmax(a,2) | [8,16,48]y-x | y-- -> y-- | y-x -> y-x
2x3 layer_norm(a,b,c) | [64,32,1024]y-- [1024]- [1024]- | y-- - - -> y--
2x3 layer_norm(a,b,c) | [64,32,1024]yx- [1024]x [1024]x | yx- - - -> yx-
2x4 take(a,b,0) | [512,768]-x i32[4,1024]y- | -x y- -> y-x
2x4 take(a,b,0) | [512,768]x- i32[4,1024]y- | x- y- -> y--+x
2x4 squeeze(a,{0}) | [1,8,1,16]-x-y | -x-y -> x-y
2x4 squeeze(a,{0,2}) | [1,8,1,16]-y-x | -y-x -> yx
2x4 unsqueeze(a,{0}) | [8,16]xy | xy -> -xy
2x4 unsqueeze(a,{2}) | [8,16]xy | xy -> xy-
2x4 unsqueeze(a,{0,1,2}) | [8,16]xy | xy -> ---xy
2x4 unsqueeze(a,{0}) | [8,16]yx | yx -> -yx
2x4 unsqueeze(a,{1,2}) | [8,16]yx | yx -> y--x
2x4 unsqueeze(a,{0,1,2}) | [8,16]yx | yx -> ---yx
2x2 where(a,b,c) | bool[16,16,16]-x- [16,16]-x [16]x | -x- x- - -> -x-
2x3 argmax(a,1) | [64,32,48]xy- | x-- -> x- | xy- -> x-
2x3 argmax(a,2,KEEP) | [64,32,48]xy- | xy- -> xy-]]

-- Some dist-attrs in the notation of the rows, such as "yx x-".
local function written(attrs)
  local names = { [-1] = "-", [0] = "x", "y" }
  local function letters(axes)
    local parts = {}
    for i, axis in ipairs(axes) do parts[i] = names[axis] or "(" .. letters(axis) .. ")" end
    return table.concat(parts)
  end
  return table.concat(tl.tree.map(function(attr)
    local pending = letters(attr:partial())
    return letters(attr:dims_mapping()):gsub("^$", ".") .. (pending ~= "" and "+" .. pending or "")
  end, tl.tree.leaves(attrs)), " ")
end

-- The arguments of a row's call: arguments("2x3", "a, 0", "[4,4]x-") gives an abstract tensor and 0.
local function arguments(mesh_shape, list, types)
  local mesh, tensors = tl.mesh("x=" .. mesh_shape:gsub("x", ",y=")), {}
  for dtype, shape, layout in types:gmatch("(%w*)(%b[])(%S*)") do
    local attr = mesh:spec(layout:gsub(".", ",%0"):sub(2))
    tensors[#tensors + 1] = tl.abstract(tl.json.decode(shape), dtype == "" and "f32" or dtype, attr)
  end
  return assert(loadstring("local KEEP, a, b, c = ... return " .. list))({ keepdims = true }, unpack(tensors))
end

for row in PADDLE:gmatch("[^\n]+") do
  local mesh, op, list, types, paddle, own = row:match("^(%S+) ([%w_]+)(%b()) | (.-) | ([^|]*[^ |]) ?|? ?(.*)$")
  local function inferred(given)
    local needed, results = tl.spmd.infer(op, arguments(mesh, list:sub(2, -2), given))
    return written(needed) .. " -> " .. written(results)
  end
  test.case(row, function(t)
    if own == "" then return t:equal(inferred(types), paddle) end
    t:equal(inferred(types), own)
    local as_paddle_gathers = types:match("%b[]") .. paddle:match("%S+") -- Given that layout, tlua agrees with it.
    t:equal(inferred(as_paddle_gathers), paddle)
  end)
end

test.case("an op on abstract tensors follows its rule", function(t)
  t:equal(written(tl.matmul(arguments("2x3", "a, b", "[64,32]yx [32,48]--")):dist_attr()), "y-+x")
end)

test.case("a list argument has a list of dist-attrs", function(t)
  local needed, results = tl.spmd.infer("concat", arguments("2", "{ a, b }, 0", "[4,4]-x [2,4]--"))
  t:equal({ #needed, written(needed[1]), #results }, { 1, "-x -x", 1 })
end)

test.case("infer_backward", function(t)
  local mesh = tl.mesh("x=2,y=3")
  for _, row in ipairs {
    { "matmul", "y,x", "a, b", "[64,32]-- [32,48]--", "y- -x" },
    { "matmul", "-,-", "a, b", "[64,32]yx [32,48]x-", "-- --" },
    { "add", "x,-,y", "a, b", "[96,24,48]--- [1,48]--", "x-y -y" },
    { "sum", "y", "a, { 1, 2 }", "[96,24,48]---", "y--" },
    { "transpose", "x,-,y", "a, { 1, 2, 0 }", "[6,8,10]---", "yx-" },
    { "reshape", "x,y,-", "a, { 72, 3, 16 }", "[6,12,48]---", "x-y" },
    { "concat", "-,y", "{ a, b }, 0", "[4,6]-- [2,6]--", "-y -y" },
    { "take", "x,-,y", "a, b, 0", "[512,768]-- i32[4,8]--", "-y x-" },
  } do
    local op, result_spec, list, types, want = unpack(row)
    local needed, results = tl.spmd.infer_backward(op, { mesh:spec(result_spec) }, arguments("2x3", list, types))
    t:equal({ op, written(needed), results }, { op, want, { mesh:spec(result_spec) } })
  end
  t:fails("1 results, but 2", tl.spmd.infer_backward, "neg", { mesh:spec("x"), mesh:spec("x") }, tl.abstract { 4 })
end)

test.case("mistakes", function(t)
  t:fails({ "matmull", '"matmul"' }, tl.spmd.infer, "matmull", arguments("2", "a, a", "[4,4]x-"))
  t:fails({ "matmul:", "f32[4,5]" }, tl.spmd.infer, "matmul", arguments("2", "a, a", "[4,5]x-"))
  t:fails("no mesh", tl.spmd.infer, "neg", tl.abstract { 4 })
end)
