-- Runs the cases of an export: on tlua for the expected results, and then on XLA or read back in.
local harness, cases = {}, {}

local t -- The assertions. Go runs the cases, and outside a runner this one runs at once.
require("tl.test").case("assertions", function(given) t = given end)

---Declares a function of some tensors, which returns a list of tensors.
function harness.case(name, f, args, tolerance)
  cases[#cases + 1] = { name = name, f = f, args = args, tolerance = tolerance or 1e-4 }
end

---Declares a function that stops with an error, whose message has some text in it.
function harness.failure(name, f, args, problem)
  cases[#cases + 1] = { name = name, f = f, args = args, problem = problem }
end

function harness.names()
  local names = {}
  for i, case in ipairs(cases) do names[i] = case.name end
  return names
end

local function traced(case) return tl.trace(function(...) return unpack(case.f(...)) end, unpack(case.args)) end

-- Returns the results, and the state in which the call leaves the random stream.
local function outcome(comp, args)
  tl.random.seed(5)
  return { comp(unpack(args)) }, tl.random.state()
end

local function compare(case, got, want)
  t:equal(#want > 0 and #got, #want)
  for i, x in ipairs(want) do
    t:equal({ [i] = got[i]:dtype() }, { [i] = x:dtype() })
    if x:dtype():find("f") then
      t:close({ [i] = got[i] }, { [i] = x }, { rtol = case.tolerance, atol = case.tolerance })
    else
      t:equal({ [i] = got[i] }, { [i] = x })
    end
  end
end

-- The shape of a tensor and of each block that differs from it. A plain tensor comes back replicated.
local function splits(x)
  local attr, shapes = x:dist_attr(), { table.concat(x:shape(), ",") }
  for _, id in ipairs(attr and x:size() > 0 and attr:mesh():ids() or {}) do
    local block = table.concat(attr:local_shape(x:shape(), id), ",")
    if block ~= shapes[1] then shapes[#shapes + 1] = block end
  end
  return table.concat(shapes, " ")
end

---Writes a case for run_cases.py.
function harness.write(number, prefix)
  local case = cases[number]
  local text, file = traced(case):stablehlo(), assert(io.open(prefix .. ".mlir", "wb"))
  assert(file:write(text))
  assert(file:close())
  tl.random.seed(5)
  tl.save(prefix .. ".in.safetensors", { random = tl.random.state(), unpack(case.args) })
end

---Checks what run_cases.py made of it. Failure is the error that it met, or "".
function harness.check(number, prefix, failure)
  local case = cases[number]
  if case.problem then
    assert(failure:find(case.problem, 1, true), "XLA gave no error about " .. case.problem .. ", but: " .. failure)
    return
  end
  assert(failure == "", failure)
  local saved, got = tl.load(prefix .. ".out.safetensors"), {}
  local want, stream = outcome(traced(case), case.args)
  for i = 1, #want + 1 do got[i] = saved[tostring(i - 1)] end
  compare(case, got, want)
  tl.random.seed(5)
  compare(case, { saved.random or tl.random.state() }, { stream })
end

---Checks that a case is the same computation once it has been written and read.
function harness.read_back(number)
  local case = cases[number]
  local comp = traced(case)
  local read = tl.stablehlo.parse(comp:stablehlo())
  if case.problem then
    t:fails(case.problem, comp, unpack(case.args))
    t:fails(case.problem, read, unpack(case.args))
    return
  end
  local want, stream = outcome(comp, case.args)
  local got, read_stream = outcome(read, case.args)
  compare(case, got, want)
  compare(case, { read_stream }, { stream })
  t:equal(tl.tree.map(splits, { read:parameters(), got }), tl.tree.map(splits, { comp:parameters(), want }))
end

return harness
