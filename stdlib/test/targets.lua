-- Checks the options of a suite, and expands them into its targets.
local tl, host = ...
local helpers = host.load("common/helpers")
local contains = helpers.contains

local BACKENDS = { "cpu", "gpu", "tpu" }
local BUILT_IN_TAGS = { gpu = { "requires-gpu", "gpu" }, ["2gpus"] = { "requires-gpu:2", "gpu" } }
local TIME_LIMITS = { small = 60, medium = 300, large = 900, enormous = 3600 } -- In seconds.
local MAX_SHARDS = 50

-- Concatenates lists, any of which may be nil.
local function joined(...)
  local all = {}
  for i = 1, select("#", ...) do
    for _, item in ipairs(select(i, ...) or {}) do table.insert(all, item) end
  end
  return all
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

local function check_suite(suite)
  demand(suite.name:find("^[^%s/]+$"), "name", "a word with no slash")
  if not TIME_LIMITS[suite.size] then
    host.fail("test.suite", host.unknown("size", suite.size, { "small", "medium", "large", "enormous" }))
  end
  for _, key in ipairs { "tags", "deps", "data", "args" } do check_strings(key, suite[key]) end
  for _, key in ipairs { "additional_backends", "enable", "disable", "disable_ref" } do
    check_strings(key, suite[key])
    for _, name in ipairs(suite[key]) do check_backend(key, name) end
  end
  for _, key in ipairs { "backend_tags", "backend_deps" } do
    for name, list in pairs(suite[key]) do
      check_backend(key, name)
      check_strings(key .. "." .. name, list)
    end
  end
  for name, count in pairs(suite.shard_count) do
    check_backend("shard_count", name)
    local fits = type(count) == "number" and count % 1 == 0 and count >= 1 and count <= MAX_SHARDS
    demand(fits, "shard_count." .. name, "a whole number from 1 to " .. MAX_SHARDS)
  end
  for name, value in pairs(suite.env) do
    demand(type(name) == "string" and type(value) == "string", "env", "a table of strings by name")
  end
end

local function target(suite, backend, reference)
  local backend_is_off = contains(suite.disable, backend) and not contains(suite.enable, backend)
  local reference_is_off = reference and contains(suite.disable_ref, backend)
  local off_tags = (backend_is_off or reference_is_off) and { "manual", "disabled" } or {}
  return {
    name = suite.name .. "_" .. backend .. (reference and "_ref" or ""),
    backend = backend,
    reference = reference,
    tags = joined(BUILT_IN_TAGS[backend], suite.backend_tags[backend], off_tags, suite.tags),
    deps = joined(suite.backend_deps[backend], suite.deps),
    env = helpers.merged({ TLUA_TEST_BACKEND = backend, DTENSOR_TEST_UTIL_BACKEND = backend }, suite.env),
    args = suite.args,
    data = suite.data,
    shard_count = suite.shard_count[backend],
    limit_seconds = TIME_LIMITS[suite.size],
  }
end

---@param suite SuiteOptions with all defaults
---@return table[] targets two for each backend: one on the fast kernels, and one on the reference kernels
return function(suite)
  check_suite(suite)
  local targets, seen = {}, {}
  for _, backend in ipairs(joined(BACKENDS, suite.additional_backends)) do
    if not seen[backend] then
      table.insert(targets, target(suite, backend, false))
      table.insert(targets, target(suite, backend, true))
    end
    seen[backend] = true
  end
  return targets
end
