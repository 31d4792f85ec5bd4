-- Every op of the table, on its samples and on the numbers at the edges of each dtype.
local harness, ops = ...
local mesh = tl.mesh("x=2,y=3")
local LAYOUTS = { [0] = "", "y*x", "y,x", "x,-,y", "-,y,x,-", "x,y,-,-,-" } -- Most of these are uneven.

local function is_tensor(x) return type(x) == "userdata" end
local function is_float(x) return x:dtype():find("f") ~= nil end

local function filter(list, keep)
  local kept = {}
  for _, item in ipairs(list) do
    if keep(item) then kept[#kept + 1] = item end
  end
  return kept
end

local function append(list, more)
  for _, item in ipairs(more) do list[#list + 1] = item end
  return list
end

local function lookup(name)
  local f = tl
  for word in name:gmatch("[^.]+") do f = f[word] end
  return f
end

-- Returns a copy of a tree, with the next of some tensors in place of each leaf that is chosen.
local function refill(tree, chosen, tensors)
  local used = 0
  return tl.tree.map(function(leaf)
    if not chosen(leaf) then return leaf end
    used = used + 1
    return tensors[used]
  end, tree)
end

-- The results of an op on all its samples.
local function forward(op)
  return function(...)
    local results = {}
    for _, args in ipairs(refill(op.samples, is_tensor, { ... })) do
      append(results, tl.tree.leaves { lookup(op.name)(unpack(args, 1, table.maxn(args))) })
    end
    return results
  end
end

local function with_gradients(f)
  return function(...)
    local args = { ... }
    local gradients, results = tl.grad(function(floats)
      local total, results = tl.tensor(0), f(unpack(refill(args, is_float, floats)))
      for _, y in ipairs(filter(results, is_float)) do total = total + (y + 1):sin():sum():cast("f32") end
      return total, results
    end)(filter(args, is_float))
    return append(results, gradients)
  end
end

for _, op in ipairs(ops) do
  local tensors = filter(tl.tree.leaves(op.samples), is_tensor)
  local sharded = tl.tree.map(function(x) return x:shard(mesh:spec(LAYOUTS[x:rank()])) end, tensors)
  harness.case(op.name .. ", sharded, with gradients", with_gradients(forward(op)), sharded)
  if #filter(tensors, is_float) > 0 then
    local halves = tl.tree.map(function(x) return is_float(x) and x:cast("bf16") or x end, tensors)
    harness.case(op.name .. ", bf16", forward(op), halves, 2e-2)
    local bytes = tl.tree.map(function(x) return is_float(x) and x:cast("f8e4m3") or x end, tensors)
    harness.case(op.name .. ", f8e4m3", forward(op), bytes, 2 ^ -3)
  end
end

local EDGES = {
  f32 = { 0, -0.0, 1, -1, 2.5, -3.5, 0.3, 7, 200, -1e30, math.huge, -math.huge, 0 / 0 },
  i8 = { 0, 1, -1, 2, -3, 7, 8, 64, 127, -128 },
  u32 = { 0, 1, 2, 7, 31, 32, 64, 2 ^ 31, 2 ^ 32 - 1 },
  bool = { false, true },
}
-- No two libraries agree on where a multiple of π or of a divisor falls among such large numbers.
local NEED_SMALL_FLOATS = { sin = true, cos = true, tan = true, floor_div = true }
-- An integer division by 0, and a negative power, are errors.
local REFUSED = {
  floor_div = function(y) return y:eq(0) end,
  mod = function(y) return y:eq(0) end,
  pow = function(y) return y:lt(0) end,
}

for _, dtype in ipairs { "f32", "i8", "u32", "bool" } do
  local edges = tl.tensor(EDGES[dtype], dtype)
  local function arguments(op, x)
    local line = dtype == "f32" and NEED_SMALL_FLOATS[op.name] and x:slice(0, 0, 9) or x
    local refused = dtype ~= "f32" and REFUSED[op.name]
    local second = refused and tl.where(refused(line), tl.ones_like(line), line) or line
    return ({ ["x"] = { line }, ["x, y"] = { line:unsqueeze(1), second } })[op.signature]
  end
  -- Some ops refuse a dtype, and others a small integer that would wrap around.
  local defined = {}
  for _, op in ipairs(ops) do
    local args = arguments(op, edges)
    if args and pcall(lookup(op.name), unpack(args)) then defined[#defined + 1] = op end
  end
  harness.case("the edges of " .. dtype, function(x)
    local results = {}
    for i, op in ipairs(defined) do results[i] = lookup(op.name)(unpack(arguments(op, x))) end
    for _, to in ipairs { "bool", "i8", "u16", "i64", "f8e4m3", "f8e5m2", "f16", "bf16", "f64" } do
      results[#results + 1] = x:cast(to)
    end
    local twice = tl.concat { x, x }
    local summable = dtype == "u32" and x:floor_div(x:size()) or x -- A total that would wrap around is an error.
    return append(results, {
      twice:argsort(), twice:argsort(0, { descending = true }), twice:argmax(), twice:argmin(), twice:max(), x:min(),
      summable:cumsum(), x:unsqueeze(1):matmul(x:unsqueeze(0)), x:roll(1), twice:topk(3),
    })
  end, { edges })
end
