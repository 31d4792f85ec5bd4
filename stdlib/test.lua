-- Suites that `tlua test` runs on every backend. This file declares suites, cases and their checks; the
-- runner, in Go, gives each target a runtime and reports on it.
local tl, host = ...
local check = host.load("arguments/check")
local targets_of, compare = host.load("test/targets"), host.load("test/compare")
local show = compare.show
local test = {}

-- The metatable of the error that `t:skip` raises.
local Skip = { __tostring = function(skip) return "skipped: " .. skip.skipped end }

local function script_path() return arg and arg[0] or "suite" end

-- Run as a plain script, a suite has no runner, and each case runs where it is declared.
local IN_PLACE = {
  declare = function() end,
  add = function(_, run)
    local ok, problem = pcall(run)
    if not ok and getmetatable(problem) ~= Skip then error(problem, 0) end
  end,
  data = function(name)
    local folder = script_path():gsub("[^/\\]*$", "")
    return folder .. name
  end,
  output = function() host.fail("t:output", "only tlua test keeps a case's output") end,
}

local runner = package.loaded["tlua.testrun"] or IN_PLACE

local declared, case_names = false, {}

---@class SuiteOptions
---@field name? string By default the file's, less "_test.lua".
---@field additional_backends? string[] Besides cpu, gpu and tpu.
---@field disable? string[] Backends whose targets are tagged manual and disabled, and so left out.
---@field enable? string[] Backends that run even if `disable` lists them.
---@field disable_ref? string[] Backends whose `_ref` twin is left out.
---@field tags? string[]
---@field backend_tags? table<string, string[]>
---@field deps? string[] Modules that are required before the file runs.
---@field backend_deps? table<string, string[]>
---@field data? string[] Files that `test.data` finds, relative to the suite's.
---@field args? string[] What a target sees in `arg`.
---@field env? table<string, string> What a target sees in `os.getenv`.
---@field shard_count? table<string, integer> By backend: how many runtimes share the cases.
---@field size? "small"|"medium"|"large"|"enormous" A time limit of 1, 5, 15 or 60 minutes.

---Declares the targets of this file. It comes once, before any case.
---@param options? SuiteOptions
function test.suite(options)
  if declared then host.fail("test.suite", "a file has one suite, declared before its first case") end
  local file = script_path():match("[^/\\]*$")
  options = host.options("test.suite", options, {
    name = file:gsub("%.lua$", ""):gsub("_test$", ""):gsub("%s", "_"), size = "small",
    additional_backends = {}, enable = {}, disable = {}, disable_ref = {}, tags = {}, backend_tags = {},
    deps = {}, backend_deps = {}, data = {}, args = {}, env = {}, shard_count = {},
  })
  local targets = targets_of(options)
  declared = true
  runner.declare(tl.json.encode(targets))
end

---The path of a file that the suite lists in `data`.
---@param name string
---@return string
function test.data(name)
  local path, problem = runner.data(check.argument("test.data", "name", name, check.text))
  return path or host.fail("test.data", problem)
end

local TOLERANCES = { rtol = check.non_negative, atol = check.non_negative }

local ATTR_OR_SPEC = check.kind("a dist-attr or a spec", function(value)
  return type(value) == "string" or getmetatable(value) == "dist-attr"
end)

---@class Checks
local checks = {}

---Fails unless two values or trees are the same. Two tensors must also have one shape and dtype; a tensor
---and nested lists are compared by their elements. NaN equals NaN.
---@param got any
---@param want any
function checks.equal(_, got, want) compare.assert_same("t:equal", got, want) end

---As `equal`, but a number may be off by `atol + rtol * abs(want)`, and dtypes may differ.
---@param got any
---@param want any
---@param options? { rtol: number?, atol: number? } 1e-5 each by default
function checks.close(_, got, want, options)
  options = check.options("t:close", options, { rtol = 1e-5, atol = 1e-5 }, TOLERANCES)
  compare.assert_same("t:close", got, want, function(a, b)
    local is_finite = math.abs(b) < math.huge
    return is_finite and math.abs(a - b) <= options.atol + options.rtol * math.abs(b)
  end)
end

---Fails unless `f(...)` raises an error that contains a text, or each of a list of them.
---@param text string|string[] Plain text, not a pattern.
---@param f function
---@return string message
function checks.fails(_, text, f, ...)
  local texts = type(text) == "table" and text or { text }
  if type(texts[1]) ~= "string" or not host.callable(f) then
    host.fail("t:fails", "call it as t:fails(text, f, ...)")
  end
  check.argument("t:fails", "text", texts, check.list(check.text))
  local ok, problem = pcall(f, ...)
  if ok then host.fail("t:fails", "got no error, want one with " .. show(text)) end
  if getmetatable(problem) == Skip then error(problem) end
  problem = tostring(problem)
  for _, part in ipairs(texts) do
    if not problem:find(part, 1, true) then
      host.fail("t:fails", "the error lacks " .. show(part) .. ": " .. problem)
    end
  end
  return problem
end

-- The position in the mesh of the first device that holds the same block as another. Positions count from 0.
-- For "x,-" on the mesh x=2,y=3, positions 0 to 2 give 0, and 3 to 5 give 3.
local function first_replica(attr, position)
  local blocks_differ_along = {}
  for _, axis in ipairs(tl.tree.leaves { attr:dims_mapping(), attr:partial() }) do
    blocks_differ_along[axis + 1] = true
  end
  local shape = attr:mesh():shape()
  local first, stride = 0, 1
  for axis = #shape, 1, -1 do
    local index = math.floor(position / stride) % shape[axis]
    if blocks_differ_along[axis] then first = first + index * stride end
    stride = stride * shape[axis]
  end
  return first
end

---Fails unless a tensor has a dist-attr, and its replicas hold the same values.
---@param x Tensor
---@param attr DistAttr|string A spec such as "x,-" is read on the tensor's own mesh.
---@param want? any If given, the whole value must be close to it.
function checks.sharded(self, x, attr, want)
  check.argument("t:sharded", "attr", attr, ATTR_OR_SPEC)
  local got = check.is_tensor(x) and x:dist_attr()
  if not got then host.fail("t:sharded", "got " .. show(x) .. " on no mesh, want " .. tostring(attr)) end
  attr = type(attr) == "string" and got:mesh():spec(attr) or attr
  if got ~= attr then host.fail("t:sharded", "got " .. tostring(got) .. ", want " .. tostring(attr)) end
  local shards, ids = x:shards(), attr:mesh():ids()
  for i, block in ipairs(shards) do
    local first = first_replica(attr, i - 1) + 1
    if block:bytes() ~= shards[first]:bytes() then
      local name = ("t:sharded: device %d against its replica %d"):format(ids[i], ids[first])
      compare.assert_same(name, block, shards[first])
    end
  end
  if not rawequal(want, nil) then self:close(x, want) end
end

local function collective_text(collective)
  local over = #collective.axes > 0 and " over " .. table.concat(collective.axes, ",") or ""
  return ("  %d x %s%s, %.0f bytes, at %s: %s"):format(
    collective.count, collective.kind, over, collective.bytes, collective.where, collective.why)
end

---Fails if a simulation of `f(...)` has any device receive more than a number of bytes.
---@param budget number
---@param f function
---@return Report
function checks.traffic(_, budget, f, ...)
  if type(budget) ~= "number" then host.fail("t:traffic", "call it as t:traffic(budget_bytes, f, ...)") end
  local report = tl.simulate(f, ...)
  if report.comm_bytes <= budget then return report end
  local problem = "the busiest device receives %.0f bytes, over the budget of %.0f"
  local lines = { problem:format(report.comm_bytes, budget) }
  for _, collective in ipairs(report.collectives) do table.insert(lines, collective_text(collective)) end
  host.fail("t:traffic", table.concat(lines, "\n"))
end

---Ends the case as neither passed nor failed.
---@param reason? string
function checks.skip(_, reason) error(setmetatable({ skipped = tostring(reason or "") }, Skip)) end

---Skips the case unless the backend has a number of devices. Backend cpu has any number.
---@param count integer
function checks.need_devices(self, count)
  check.argument("t:need_devices", "count", count, check.count)
  local name, available = tl.backend():name(), #tl.backend():devices()
  if name == "cpu" or available >= count then return end
  self:skip(("needs %d devices, and %s has %d"):format(count, name, available))
end

---What the case has written so far to standard output and standard error, warnings included.
---@return string
function checks.output(_) return runner.output() end

-- What a case is given: the checks, behind guards against calls that would pass without checking. With a dot for the
-- colon, or with an argument missing, t.equal(x) would compare nil with nil.
local t = {}
for name, method in pairs(checks) do
  method = host.strict("t:" .. name, method)
  t[name] = function(self, ...)
    if not rawequal(self, t) then host.fail("t." .. name, "call it with a colon, as in t:" .. name .. "(...)") end
    if (name == "equal" or name == "close") and select("#", ...) < 2 then
      host.fail("t:" .. name, "give got and want")
    end
    return method(t, ...)
  end
end
setmetatable(t, { __index = function(_, name) host.fail("t", host.unknown("check", tostring(name), checks)) end })

---Declares a case. It starts with the backend and the random state that hold here, whatever other cases do.
---@param name string
---@param body fun(t: Checks)
function test.case(name, body)
  if type(name) ~= "string" or type(body) ~= "function" then host.fail("test.case", "give a name and a function") end
  if case_names[name] then host.fail("test.case", "there is already a case " .. show(name)) end
  if not declared then test.suite() end
  case_names[name] = true
  local backend, random_state = tl.backend(), tl.random.state()
  local _, problem = runner.add(name, function()
    tl.use_backend(backend)
    tl.random.set_state(random_state)
    body(t)
  end)
  if problem then host.fail("test.case", problem) end
end

return test
