-- Checks the options of a suite, and expands them into its targets.
local tl, host = ...

local BACKENDS = { "cpu", "gpu", "tpu" }
local BUILT_IN_TAGS = { gpu = { "requires-gpu", "gpu" }, ["2gpus"] = { "requires-gpu:2", "gpu" } }
local SECONDS = { small = 60, medium = 300, large = 900, enormous = 3600 }
local MAX_SHARDS = 50

local function joined(...)
  local all = {}
  for i = 1, select("#", ...) do
    for _, item in ipairs(select(i, ...) or {}) do all[#all + 1] = item end
  end
  return all
end

local function contains(list, wanted)
  for _, item in ipairs(list) do
    if item == wanted then return true end
  end
  return false
end

local function demand(holds, key, wanted)
  if not holds then host.fail("test.suite", key .. " must be " .. wanted) end
end

local function check_strings(key, list)
  demand(type(list) == "table", key, "a list of strings")
  for i, item in pairs(list) do demand(type(i) == "number" and type(item) == "string", key, "a list of strings") end
end

local function check_backend(key, name)
  demand(type(name) == "string", key, "a table by the name of a backend")
  tl.backend(name) -- It fails, with the nearest spelling, for a name that is none.
end

local function check_suite(o)
  demand(o.name:find("^[^%s/]+$"), "name", "a word with no slash")
  if not SECONDS[o.size] then
    host.fail("test.suite", host.unknown("size", o.size, { "small", "medium", "large", "enormous" }))
  end
  for _, key in ipairs { "tags", "deps", "data", "args" } do check_strings(key, o[key]) end
  for _, key in ipairs { "additional_backends", "enable", "disable", "disable_ref" } do
    check_strings(key, o[key])
    for _, name in ipairs(o[key]) do check_backend(key, name) end
  end
  for _, key in ipairs { "backend_tags", "backend_deps" } do
    for name, list in pairs(o[key]) do
      check_backend(key, name)
      check_strings(key .. "." .. name, list)
    end
  end
  for name, count in pairs(o.shard_count) do
    check_backend("shard_count", name)
    local fits = type(count) == "number" and count % 1 == 0 and count >= 1 and count <= MAX_SHARDS
    demand(fits, "shard_count." .. name, "a whole number from 1 to " .. MAX_SHARDS)
  end
  for name, value in pairs(o.env) do
    demand(type(name) == "string" and type(value) == "string", "env", "a table of strings by name")
  end
end

local function target(o, backend, reference)
  local off = contains(o.disable, backend) and not contains(o.enable, backend)
    or reference and contains(o.disable_ref, backend)
  local env = { TLUA_TEST_BACKEND = backend, DTENSOR_TEST_UTIL_BACKEND = backend }
  for name, value in pairs(o.env) do env[name] = value end
  return {
    name = o.name .. "_" .. backend .. (reference and "_ref" or ""),
    backend = backend,
    reference = reference,
    tags = joined(BUILT_IN_TAGS[backend], o.backend_tags[backend], off and { "manual", "disabled" }, o.tags),
    deps = joined(o.backend_deps[backend], o.deps),
    env = env, args = o.args, data = o.data,
    shard_count = o.shard_count[backend],
    limit_seconds = SECONDS[o.size],
  }
end

return function(o)
  check_suite(o)
  local targets, seen = {}, {}
  for _, backend in ipairs(joined(BACKENDS, o.additional_backends)) do
    if not seen[backend] then targets = joined(targets, { target(o, backend, false), target(o, backend, true) }) end
    seen[backend] = true
  end
  return targets
end
