-- Holds tl.serving to the published runs, and the manual to both.
local test, runs = require "tl.test", require "runs"
test.suite { name = "serving_runs", disable = { "gpu", "tpu" }, disable_ref = { "cpu" }, size = "medium" }

-- Reads the manual's row of a source: for each figure that it has, the error in brackets.
local function published(manual, name)
  local cells = { manual:match("\n| `?" .. name:gsub("%p", "%%%0") .. "`? |[^\n]*|([^|\n]*)|([^|\n]*)|([^|\n]*)|\n") }
  local percents = {}
  for i, figure in ipairs(runs.FIGURES) do percents[figure] = tonumber(cells[i]:match("%(([%d.]+)%%%)") or "") end
  return percents
end

test.case("the errors are those of the manual", function(t)
  local all, manual = runs.load(), tl.manual("serving")
  local comparisons = runs.compare(all)
  local function check(name, group)
    local percents = {}
    for _, figure in ipairs(runs.FIGURES) do percents[figure] = runs.error(comparisons, figure, group) end
    t:close({ [name] = percents }, { [name] = published(manual, name) }, { atol = 1 })
  end
  for _, group in ipairs(runs.groups(all)) do check(group, group) end
  check("All")

  local chips, listed = {}, {}
  for _, run in ipairs(all) do
    chips[run.chip], listed[run.chip] = true, run.settings.backend:spec().measured.serving
  end
  t:equal(listed, chips)
end)
