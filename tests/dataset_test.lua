-- tl.data. The forms of files are tested in internal/datafile.
local test, folders = require "tl.test", require "folders"
test.suite { name = "dataset", disable = { "tpu" }, disable_ref = { "cpu", "gpu" } }

local data = tl.data

test.case("a table of numbers, categories and text", function(t)
  folders.with({ ["a.csv"] = "id,kind,note,size\n1,pear,\"a, b\",NA\n2,apple,c,0.5\n" }, function(folder)
    local path = folder .. "/a.csv"
    t:equal(data.csv(path, { categories = { "kind" }, text = { "note" }, missing = -1 }), {
      values = { { 1, 1, -1 }, { 2, 0, 0.5 } },
      names = { "id", "kind", "size" },
      categories = { kind = { "apple", "pear" } },
      text = { note = { "a, b", "c" } },
    })
    local ids = data.csv(path, { columns = { 0 }, dtype = "i64" }).values
    t:equal({ ids, ids:dtype(), ids:device() }, { { { 1 }, { 2 } }, "i64", tl.backend():devices()[1] })
    t:fails('a.csv: row 2, column "kind": "pear" is not a number', data.csv, path)
    t:equal(data.read(path):sub(1, 7), "id,kind")
  end)
end)

test.case("a jitted function reads a file anew", function(t)
  folders.with({}, function(folder)
    local total = tl.jit(function() return data.csv(folder .. "/a.csv").values:sum() end)
    for n = 1, 2 do
      folders.write(folder, { ["a.csv"] = "x\n" .. n })
      t:equal(total(), n)
    end
  end)
end)

test.case("a saved image reads back", function(t)
  folders.with({}, function(folder)
    local path = folder .. "/new/a.png"
    for _, channels in ipairs { 1, 3, 4 } do
      for dtype, scale in pairs { u8 = 10, u16 = 2001 } do
        local image = (tl.arange(channels * 6) * scale):reshape({ channels, 2, 3 }):cast(dtype)
        data.save_image(path, image)
        t:equal(data.image(path, { channels = channels, dtype = dtype }), image)
      end
    end
    local image = tl.random.uniform { 3, 2, 3 }
    data.save_image(path, image)
    t:close(data.image { path, path }, tl.stack { image, image }, { atol = 0.51 / 255 })
    t:equal(data.image(path, { size = { 4, 5 } }):shape(), { 3, 4, 5 })
    t:fails("from 0 to 1", data.save_image, path, image + 1)
    t:fails("from 0 to 1", data.save_image, path, image * (0 / 0))
    t:fails("got [2,3]", data.save_image, path, image[0])
  end)
end)

local function all_batches(...)
  local batches, epochs = {}, {}
  for step, batch, epoch in data.batches(...) do batches[step], epochs[step] = batch, epoch end
  return batches, epochs
end

test.case("each epoch has every row once, in an order of its own", function(t)
  local ids = tl.arange(10)
  local batches, epochs = all_batches({ ids = ids, twice = (2 * ids):to("cpu:0") }, 4, { epochs = 2 })
  t:equal(epochs, { 1, 1, 1, 2, 2, 2 })
  local orders = {}
  for epoch = 1, 2 do
    local rows = tl.tree.map(function(...) return tl.concat { ... } end, unpack(batches, 3 * epoch - 2, 3 * epoch))
    t:equal({ rows.ids:sort(), rows.twice }, { ids, 2 * rows.ids })
    orders[epoch] = rows.ids:totable()
  end
  -- A run that is resumed with a later release needs these very orders.
  t:equal(orders, { { 3, 7, 0, 4, 1, 9, 8, 2, 6, 5 }, { 0, 4, 5, 6, 2, 1, 7, 3, 9, 8 } })
  t:equal(all_batches(10, 10, { seed = 1 })[1]:eq(tl.tensor(orders[1])):all(), false)
end)

test.case("batches resume at any step, and draw nothing from the random stream", function(t)
  local before = tl.random.state()
  local whole = all_batches(7, 3, { epochs = 3, seed = 5 })
  for done = 0, #whole do
    local step, batch = data.batches(7, 3, { epochs = 3, seed = 5, done = done })()
    t:equal({ step, batch }, done < #whole and { done + 1, whole[done + 1] } or {})
  end
  t:equal(tl.random.state(), before)
  t:equal(select(3, data.batches(7, 3, { epochs = math.huge, done = 3e9 })()), 1e9 + 1)
end)

test.case("batches in order, without the last, and of sharded rows", function(t)
  t:equal((all_batches(5, 2, { shuffle = false })), { { 0, 1 }, { 2, 3 }, { 4 } })
  t:equal(#all_batches(5, 2, { drop_last = true, epochs = 2 }), 4)
  t:equal(all_batches(tl.arange(5):shard(tl.mesh("x=1"):spec("x")), 2), (all_batches(5, 2)))
  t:fails("rows.b has 3 rows, but rows.a has 2", data.batches, { a = tl.ones { 2 }, b = tl.ones { 3 } }, 1)
  t:fails("5 rows make no batch of 6", data.batches, 5, 6, { drop_last = true })
end)
