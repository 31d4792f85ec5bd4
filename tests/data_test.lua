-- Trees and tensor files.
local test, support = require "tl.test", require "support"
support.suite("data")

local with_file = support.with_file

test.case("a tree is in the order list part, then sorted keys", function(t)
  local tree = { 1, { 2 }, b = 4, a = { z = 3 } }
  t:equal(tl.tree.leaves(tree), { 1, 2, 3, 4 })
  t:equal(tl.tree.flatten(tree), { ["0"] = 1, ["1.0"] = 2, ["a.z"] = 3, b = 4 })
  t:equal(tl.tree.unflatten(tl.tree.flatten(tree)), tree)
  t:equal(tl.tree.map(function(a, b) return a * b end, tree, tree), { 1, { 4 }, b = 16, a = { z = 9 } })
  t:equal(tl.tree.map_with_path(function(path) return path end, { blocks = { { q = 1 } } }),
    { blocks = { { q = "blocks.0.q" } } })
  t:equal(tl.tree.map(tl.neg, tl.tensor(2)), -2)
end)

test.case("a long list keeps its order through paths", function(t)
  local list = tl.arange(12):totable()
  t:equal(tl.tree.unflatten(tl.tree.flatten { w = list }), { w = list })
end)

test.case("bad trees", function(t)
  t:fails("lacks the leaf b", tl.tree.map, tl.add, { a = 1, b = 2 }, { a = 1 })
  t:fails('two leaves have the path "a.b"', tl.tree.flatten, { ["a.b"] = 1, a = { b = 2 } })
  t:fails('"a" is both a leaf and a table', tl.tree.unflatten, { a = 1, ["a.b"] = 2 })
  local loop = {}
  loop[1] = loop
  t:fails("contains itself", tl.tree.leaves, loop)
end)

test.case("tensor files keep values, dtypes and paths", function(t)
  local tree = {
    blocks = { { q = support.wave { 2, 3 } } }, step = tl.tensor(7, "i64"), none = tl.zeros({ 0, 2 }, "bool"),
  }
  for _, extension in ipairs { ".npz", ".safetensors" } do
    with_file(extension, function(path)
      tl.save(path, tree)
      t:equal(tl.tree.unflatten(tl.load(path)), tree)
      t:equal(tl.load(path).step:device(), tl.backend():devices()[1])
    end)
  end
end)

test.case("sharded tensors save whole, and load by blocks", function(t)
  local attr, x = support.line():spec("-,x"), tl.arange(10):reshape { 2, 5 }
  with_file(".npy", function(path)
    tl.save(path, x:shard(attr))
    t:equal(tl.load(path), x)
    t:sharded(tl.load(path, { attr = attr }), attr, x)
  end)
  with_file(".safetensors", function(path)
    tl.save(path, { layers = { x }, total = x:shard(attr):sum() })
    local flat = tl.load(path, { attr = { layers = { attr } } })
    t:sharded(flat["layers.0"], attr, x)
    t:equal(flat.total, 45)
    t:fails({ "layer.0", "layers.0" }, tl.load, path, { attr = { layer = { attr } } })
  end)
end)

test.case("a failed save leaves the old file", function(t)
  with_file(".npz", function(path)
    tl.save(path, { x = tl.arange(2) })
    t:fails("has no values", tl.save, path, { x = tl.abstract { 2 } })
    t:fails("the value x must be a tensor", tl.save, path, { x = 1 })
    t:equal(tl.load(path), { x = { 0, 1 } })
  end)
  t:fails("missing.npy", tl.load, "missing.npy")
end)

test.case("list_files gives the files under a folder, and follows no link to a folder", function(t)
  require("folders").with({ ["b.txt"] = "", ["a/deep/c.md"] = "" }, function(folder)
    assert(os.execute(('cd "%s" && ln -s . loop && ln -s b.txt link && ln -s gone broken'):format(folder)) == 0)
    t:equal(tl.list_files(folder), { folder .. "/a/deep/c.md", folder .. "/b.txt", folder .. "/link" })
    t:fails("b.txt is not a folder", tl.list_files, folder .. "/b.txt")
    t:fails("no such file", tl.list_files, folder .. "/absent")
  end)
end)
