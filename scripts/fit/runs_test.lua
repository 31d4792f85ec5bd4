-- Holds tl.estimate to the published runs, by the very figures that the manual and the README give.
local test, constants, runs = require "tl.test", require "constants", require "runs"
test.suite { name = "runs", disable = { "gpu", "tpu" }, disable_ref = { "cpu" }, size = "medium" }

local all, sources = runs.load()
local fitted = runs.fitted()

local function text_of(path)
  local file = assert(io.open(runs.path("../../" .. path)))
  local text = file:read("*a")
  file:close()
  return text
end

local manual = text_of("docs/estimate.md")

-- The runs are estimated once, for all cases: with tlua's own constants, and with those fitted without their source.
local shipped, held_out = {}, {}
for i, run in ipairs(all) do
  shipped[i], held_out[i] = runs.compare(run), runs.compare(run, fitted.without[run.source])
end

local function literal(text) return (text:gsub("%p", "%%%0")) end

-- The last cells of the manual's row of some name: the count of runs, and the two mean errors.
local function published(name)
  local count, left_out, in_fit = manual:match("\n| " .. literal(name) .. " |[^\n]-| (%d+) | (%d+)%% | (%d+)%% |\n")
  assert(count, "docs/estimate.md has no row for " .. name)
  return { count = tonumber(count), left_out = tonumber(left_out), in_fit = tonumber(in_fit) }
end

local function check_at_most(t, name, got, most) t:close({ [name] = got }, { [name] = 0 }, { atol = most }) end

local function check_row(t, name, figure, source)
  local row = published(name)
  local left_out, in_fit = runs.errors(held_out, figure, source), runs.errors(shipped, figure, source)
  t:equal({ [name] = left_out.count }, { [name] = row.count })
  check_at_most(t, name .. ", left out", left_out.mean, row.left_out)
  check_at_most(t, name .. ", fitted", in_fit.mean, row.in_fit)
end

test.case("no error is above that of the manual", function(t)
  for _, source in ipairs(sources) do check_row(t, source, "step_seconds", source) end
  for _, figure in ipairs(runs.FIGURES) do check_row(t, "`" .. figure .. "`", figure) end
end)

test.case("the README repeats the manual's errors with the source left out", function(t)
  local sentence = "(%d+)%% in step time, (%d+)%% in allocated and (%d+)%% in reserved"
  local time, peak, reserved = text_of("README.md"):match(sentence)
  local expected = {}
  for i, figure in ipairs(runs.FIGURES) do expected[i] = published("`" .. figure .. "`").left_out end
  t:equal({ tonumber(time), tonumber(peak), tonumber(reserved) }, expected)
end)

test.case("no more runs than the manual says are predicted not to fit", function(t)
  local most_refused, of_runs = manual:match("(%d+) of (%d+) such runs are predicted not to fit")
  local count, refused = runs.refusals(shipped)
  t:equal(count, tonumber(of_runs))
  check_at_most(t, "refused", refused, tonumber(most_refused))
end)

test.case("the layout that is ranked first is as near the fastest as the manual says", function(t)
  local worst = tonumber(manual:match("at most (%d+)%% slower than the fastest"))
  local rankings = runs.rankings(held_out)
  t:equal(#rankings, 5)
  for _, ranking in ipairs(rankings) do check_at_most(t, ranking.name, ranking.regret, worst) end
end)

test.case("tlua's constants are those that were fitted to all runs", function(t)
  local is_checked = {}
  for i, run in ipairs(all) do
    local has_unchecked = false
    for figure in pairs(shipped[i].ratios) do
      for _, name in ipairs(constants.changing(run, figure)) do
        has_unchecked, is_checked[name] = has_unchecked or not is_checked[name], true
      end
    end
    if has_unchecked then
      local as_fitted = runs.compare(run, fitted.all)
      t:close({ [run.name] = shipped[i].ratios }, { [run.name] = as_fitted.ratios }, { rtol = 1e-9 })
    end
  end
end)

-- The names in a list of stdlib/estimate/facts.lua, as a set.
local function listed(constant)
  local names, list = {}, text_of("stdlib/estimate/facts.lua"):match(constant .. " = (%b{})")
  for name in list:gmatch('"(.-)"') do names[name] = true end
  return names
end

test.case("a report calls measured only the chips, models and stacks of these runs", function(t)
  local chips, families, stacks = {}, {}, {}
  for _, run in ipairs(all) do
    chips[run.cluster.chip], families[tl.models.config(run.settings.model).family], stacks[run.stack] = true, true, true
  end
  local measured_chips, chip_file = {}, tl.json.decode(text_of("devices/sim/chips.json"))
  for _, chip in ipairs(chip_file.measured.training) do measured_chips[chip] = true end
  t:equal({ measured_chips, listed "MEASURED_FAMILIES", listed "MEASURED_STACKS" }, { chips, families, stacks })
end)
