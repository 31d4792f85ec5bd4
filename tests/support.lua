-- What the suites of this folder share.
local test = require "tl.test"
local support = {}

---Declares a suite on all six backends.
function support.suite(name)
  test.suite { name = name, additional_backends = { "2gpus", "tpu_v3_2x2", "tpu_v4_2x2" } }
end

---The helpers of stdlib, whose `load` reads its private files. Scripts have none, so this borrows those of a method.
function support.library()
  local method = tl.parallel.plan(tl.mesh("x=1"), {}).params
  for i = 1, math.huge do
    local name, value = debug.getupvalue(method, i)
    if assert(name) == "host" then return value end
  end
end

---The mesh x=3, or a shorter one where the backend has fewer devices.
function support.line()
  return tl.mesh("x=" .. (tl.backend():name() == "cpu" and 3 or math.min(#tl.backend():devices(), 3)))
end

---The mesh x=2,y=2. The case is skipped on a smaller backend.
function support.square(t)
  t:need_devices(4)
  return tl.mesh("x=2,y=2")
end

---The sines of phase, phase + 1 and so on, in a shape.
function support.wave(shape, phase)
  return (tl.arange(tl.abstract(shape):size()) + (phase or 0)):cast("f32"):sin():reshape(shape)
end

---Calls `use` with the path of a file that does not exist yet, and removes the file afterwards.
function support.with_file(extension, use)
  local reserved = os.tmpname()
  local ok, problem = pcall(use, reserved .. extension)
  os.remove(reserved .. extension)
  os.remove(reserved)
  if not ok then error(problem, 0) end
end

---How many collectives of each kind a report has, such as { all_reduce = 2 }.
function support.collective_counts(report)
  local counts = {}
  for _, collective in ipairs(report.collectives) do
    counts[collective.kind] = (counts[collective.kind] or 0) + collective.count
  end
  return counts
end

---The caller's position, or that of some lines further on, as errors write it.
function support.here(offset)
  local caller = debug.getinfo(2, "Sl")
  return caller.short_src .. ":" .. caller.currentline + (offset or 0)
end

return support
