-- JSON loses nothing on its way into Lua and out again.
local test, support = require "tl.test", require "support"
test.suite { name = "json", disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local json = tl.json
local decode, encode = json.decode, json.encode

test.case("plain values", function(t)
  t:equal(decode('{"a": [1, 2.5e1, true], "b": "\\u00e9\\n"}'), { a = { 1, 25, true }, b = "é\n" })
  t:equal(encode { b = { 1, 0.5 }, a = "<\"x\">" }, '{"a":"<\\"x\\">","b":[1,0.5]}')
  t:equal(encode { x = tl.tensor { { 1, 2 } }, none = {} }, '{"none":[],"x":[[1,2]]}')
end)

test.case("an object keeps the order of its keys", function(t)
  local keys = {}
  for key, value in pairs(decode '{"z": 1, "a": 2, "m": 3, "a": 4}') do keys[#keys + 1] = key .. value end
  t:equal(keys, { "z1", "a4", "m3" })
end)

test.case("a text comes back the same", function(t)
  for _, text in ipairs {
    "null", "[null]", "[1,null,3,null,null]", "{}", "[]", '{"a":{},"b":[],"c":[{},[]]}', '{"a":null}',
    '[{"a":null,"b":1},{"a":1,"b":null}]', '{"7":1}', "9007199254740993", "[-9223372036854775807,9223372036854775808]",
    '{"id":18446744073709551615,"ns":1700000000123000000}', "[-0,1e+300]",
  } do
    t:equal(encode(decode(text)), text)
  end
end)

test.case("a null keeps its place in a list", function(t)
  local rows = decode "[[1,2,null],[3,4,null]]"
  t:equal({ #rows[1], rows[1][3] == json.null, json.is_null(rows[1], 3) }, { 3, true, true })
  t:fails("data[1][3] is null", tl.tensor, rows)
  t:equal(encode { 1, nil, json.null, { a = json.null } }, '[1,null,null,{"a":null}]')
end)

test.case("a null in an object reads as nil, and is remembered", function(t)
  local config = decode '{"window":null,"layers":2,"name":null}'
  t:equal(config, { layers = 2 })
  t:equal({ json.is_null(config, "window"), json.is_null(config, "layers"), json.is_null(config, "other") },
    { true, false, false })
  config.layers, config.name = nil, "x"
  t:equal(encode(config), '{"name":"x","window":null}')
  t:equal(json.is_null(config, "name"), false)
end)

test.case("the random state survives", function(t)
  for seed = 0, 20 do
    tl.random.seed(seed)
    for _ = 1, seed % 3 do tl.random.uniform {} end
    local state = tl.random.state()
    local saved, want = decode(encode { state = state }).state, tl.random.uniform { 3 }
    t:equal(tl.tensor(saved, "u64"):bytes(), state:bytes())
    tl.random.set_state(saved)
    t:equal(tl.random.uniform { 3 }, want)
  end
  t:fails("fits u64", tl.random.set_state, -1)
end)

test.case("64-bit integers go into tensors and out again whole", function(t)
  for dtype, text in pairs {
    i64 = "[[1,-9007199254740993],[9223372036854775807,-9223372036854775808]]",
    u64 = "[0,9007199254740992,9007199254740993,18446744073709551615]",
  } do
    local x = tl.tensor(decode(text), dtype)
    t:equal(encode(x), text)
    t:equal(tl.tensor(x:totable(), dtype):bytes(), x:bytes())
  end
  t:fails("18446744073709551615 does not fit in i64", tl.tensor, decode "18446744073709551615", "i64")
  t:fails("does not fit in u64", tl.tensor, decode "-9007199254740993", "u64")
end)

test.case("an int64 compares, prints and serves as a key", function(t)
  local id, by_id = decode "9007199254740993", {}
  by_id[id] = "found"
  collectgarbage()
  t:equal(by_id[(tl.tensor(2 ^ 53, "i64") + 1):item()], "found")
  t:equal(id == decode "9007199254740995", false)
  t:equal({ tostring(id), "id " .. id, id:tonumber() }, { "9007199254740993", "id 9007199254740993", 2 ^ 53 })
  t:fails("no arithmetic", function() return id + 1 end)
end)

test.case("large floats stay numbers", function(t)
  t:equal(decode(encode { 1.2345678901234567e18, 1e20 / 3, 1e25 }), { 1.2345678901234567e18, 1e20 / 3, 1e25 })
  t:equal(decode "1000000000000000019884624838656", 1e30)
  local report = decode '{"step_seconds":1,"flops":1234567890123456800,"lines":[{"flops":123456789012345680}]}'
  t:equal({ report.flops, report.lines[1].flops }, { 1.2345678901234568e18, 1.2345678901234568e17 })
end)

test.case("what would be changed is refused", function(t)
  t:fails("not JSON at line 2", decode, '{"a":\n}')
  t:fails("not JSON at line 1", decode, "1 2")
  t:fails("not UTF-8 at line 2", decode, '[1,\n"caf\233"]')
  t:fails("does not fit in 64 bits", decode, "340282366920938463463374607431768211455")
  t:fails("out of range", decode, "1e999")
  t:fails("JSON has no number for NaN", encode, { 0 / 0 })
  t:fails("JSON cannot hold a function", encode, { print })
  t:fails("not UTF-8", encode, { ["\255"] = 1 })
  t:fails("has the key 0", encode, { [0] = 1, 2 })
  t:fails("either a list or", encode, { 1, a = 2 })
  t:fails("so it is no list", encode, { [2 ^ 40] = 1 })
end)

test.case("a file as Windows saves it", function(t)
  for _, text in ipairs { '\239\187\191{"n":\r\n1}\r\n', '\255\254{\0"\0n\0"\0:\0001\0}\0' } do
    support.with_file(".json", function(path)
      local file = assert(io.open(path, "wb"))
      file:write(text)
      file:close()
      t:equal(json.load(path), { n = 1 })
    end)
  end
end)
