-- Any tree comes back the same from a flat table, and from a file.
local test, support = require "tl.test", require "support"
test.suite { name = "tree", data = { "testdata/release" }, disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local T, flatten, unflatten = tl.tensor, tl.tree.flatten, tl.tree.unflatten
local x, y = T { 1 }, T { 2, 3 }
local EXTENSIONS = { ".safetensors", ".npz" }

local function saved_and_loaded(tree, extension)
  local flat
  support.with_file(extension, function(path)
    tl.save(path, tree)
    flat = tl.load(path)
  end)
  return flat
end

local function comes_back(t, tree)
  t:equal(unflatten(flatten(tree)), tree)
  for _, extension in ipairs(EXTENSIONS) do
    local flat = saved_and_loaded(tree, extension)
    t:equal(flat, flatten(tree))
    t:equal(unflatten(flat), tree)
    t:equal(unflatten(saved_and_loaded(flat, extension)), tree)
  end
end

for name, tree in pairs {
  ["a layer without weights"] = { { w = x }, {}, { w = y } },
  ["empty tables first and last"] = { {}, x, {}, {} },
  ["empty tables inside empty tables"] = { a = { b = { {} } }, c = x },
  ["no leaves"] = { {}, a = {} },
  ["nothing"] = {},
  ["numbers as text"] = { ["7"] = x, ["0"] = { y }, ["-1"] = x, ["007"] = y },
  ["zero, negative and fractional numbers"] = { [0] = x, [-3] = { y }, [0.5] = x, [1e-20] = { z = y } },
  ["sparse numbers"] = { [2] = { w = x }, [4] = { w = y }, by_id = { [2 ^ 40] = x, [2 ^ 53] = y } },
  ["dots"] = { ["a.b"] = x, a = { c = y }, ["."] = { [".."] = x }, ["lr=0.1"] = {} },
  ["a key that is also the start of another"] = { a = x, ["a.b"] = y },
  ["a number beside the same as text"] = { { a = x }, ["0"] = { b = y } },
  ["the empty key"] = { [""] = x },
  ["any text"] = { ['é."\\\n<'] = { ["8"] = x } },
} do
  test.case("comes back: " .. name, function(t) comes_back(t, tree) end)
end

test.case("random trees come back, or two of their leaves have one path", function(t)
  local keys = { 1, 2, 3, 0, -1, 6, 1.5, "0", "1", "-1", "a", "b", "a.b", "0.5", "" }
  local function random_tree(depth)
    local tree = {}
    for _ = 1, math.random(0, 3) do
      tree[keys[math.random(#keys)]] = depth > 0 and math.random(3) > 1 and random_tree(depth - 1) or math.random(100)
    end
    return tree
  end
  math.randomseed(1)
  local refused = 0
  for _ = 1, 1000 do
    local tree = random_tree(3)
    if pcall(flatten, tree) then
      t:equal(unflatten(flatten(tree)), tree)
    else
      t:fails("two leaves have the path", flatten, tree)
      refused = refused + 1
    end
  end
  assert(refused < 100, refused .. " trees were refused")
end)

test.case("a flat table has ordinary names, and only leaves", function(t)
  t:equal(flatten { { w = 1 }, {}, { w = 2 }, ["a.b"] = 3 }, { ["0.w"] = 1, ["2.w"] = 2, ["a.b"] = 3 })
end)

test.case("a flat table may be changed before it is unflattened", function(t)
  local flat = flatten { ["7"] = 1, empty = {}, filled = {}, replaced = {}, gone = 2 }
  flat.gone, flat["filled.w"], flat.replaced, flat["new.0"] = nil, 3, 4, 5
  local want = { ["7"] = -1, empty = {}, filled = { w = -3 }, replaced = -4, new = { -5 } }
  t:equal(unflatten(tl.tree.map(function(n) return -n end, flat)), want)
  flat.more = { [0] = 6, {} }
  t:equal(unflatten(flatten(flat)).more, flat.more)
end)

test.case("a flat table inside a tree stays flat, and remembers its own tree", function(t)
  local inner = { { w = x }, {}, [0] = y }
  for _, extension in ipairs(EXTENSIONS) do
    local back = unflatten(saved_and_loaded({ params = flatten(inner) }, extension))
    t:equal(back, { params = { ["0.w"] = x, ["-1"] = y } })
    t:equal(unflatten(back.params), inner)
  end
end)

test.case("a structure longer than a zip comment", function(t)
  local tree = {}
  for i = 1, 300 do tree[("é"):rep(100) .. "." .. i] = x end
  t:equal(unflatten(saved_and_loaded(tree, ".npz")), tree)
end)

test.case("what cannot come back is refused, and nothing is written", function(t)
  local many = {}
  for i = 1, 20000 do many[i] = {} end
  support.with_file(".npz", function(path)
    t:fails('two leaves have the path "6"', tl.save, path, { [7] = x, ["6"] = y })
    t:fails("cannot be stored", tl.save, path, { ["\255"] = {} })
    t:fails("cannot be stored", tl.save, path, { [math.huge] = x })
    t:fails("keys of a tree are numbers and strings", tl.save, path, { [true] = x })
    t:fails("use .safetensors", tl.save, path, many)
    t:equal(io.open(path), nil)
  end)
  t:fails("each key of a flat table must be a string", unflatten, { x })
  t:fails("damaged", unflatten, setmetatable({}, { __flat = '{"empty":[[]]}' }))
end)

test.case("the paths of another program: a short gap in a list of tables is a layer without weights", function(t)
  t:equal(unflatten { ["1.w"] = 1, ["4.w"] = 2 }, { {}, { w = 1 }, {}, {}, { w = 2 } })
  t:equal(unflatten { ["0.w"] = 1, ["100.w"] = 2 }, { { w = 1 }, [101] = { w = 2 } })
  t:equal(unflatten { ["0"] = 1, ["2"] = 2 }, { 1, [3] = 2 })
end)

test.case("jit traces once for flat tables of one tree", function(t)
  local traces = 0
  local double = tl.jit(function(flat)
    traces = traces + 1
    return tl.tree.map(function(p) return 2 * p end, flat)
  end)
  for _ = 1, 3 do t:equal(unflatten(double(flatten { x, {} })), { 2 * x, {} }) end
  t:equal(traces, 1)
  t:equal(unflatten(double(flatten { x })), { 2 * x })
end)

test.case("files of the last release open whole", function(t)
  local folder = test.data("testdata/release") .. "/"
  for name, tree in pairs(dofile(folder .. "trees.lua")) do
    for _, extension in ipairs(EXTENSIONS) do
      t:equal(unflatten(tl.load(folder .. name .. extension)), tree)
    end
  end
end)
