-- Prints the error of tl.estimate on published runs, for the tables of docs/estimate.md.
--
-- With --fit it first fits the constants of fitted.json again, which takes a few minutes. Copy those of
-- "all" to devices/sim and stdlib/estimate/stacks.lua, and build tlua again.
local constants, regression, runs = require "constants", require "regression", require "runs"
local flags = tl.flags {
  { "fit", "fit the constants to all runs, and to all but each source", default = false },
  { "each", "print every run", default = false },
}

local all, sources = runs.load()
local fitted = runs.fitted()

local function save_fitted()
  local lines = {}
  for i, source in ipairs(sources) do
    lines[i] = ("  %s: %s"):format(tl.json.encode(source), tl.json.encode(fitted.without[source]))
  end
  local text = ('{"all": %s,\n"without": {\n%s\n}}\n'):format(tl.json.encode(fitted.all), table.concat(lines, ",\n"))
  local file = assert(io.open(runs.path("fitted.json"), "w"))
  assert(file:write(text))
  assert(file:close())
end

local function fit()
  local start = fitted.all
  local observations = regression.observe(all, start)
  fitted = { all = regression.fit(observations, start), without = {} }
  for _, source in ipairs(sources) do fitted.without[source] = regression.fit(observations, start, source) end
  save_fitted()
  for _, constant in ipairs(constants.list) do
    local name = constant.name
    print(("%-26s %-22s %-9g was %g"):format(name, constant.key, fitted.all[name], start[name]))
  end
end

local function print_run(held_out, in_fit)
  local line = ("%-20s %-46s"):format(in_fit.run.source, in_fit.run.name)
  for _, figure in ipairs(runs.FIGURES) do
    local left_out, fitted_too = held_out.ratios[figure], in_fit.ratios[figure]
    if left_out then
      line = line .. (" %s %+.1f%% (%+.1f%%)"):format(figure, 100 * (left_out - 1), 100 * (fitted_too - 1))
    end
  end
  print(in_fit.fits and line or line .. ", does not fit")
end

if flags.fit then fit() end

local held_out, in_fit = {}, {}
for i, run in ipairs(all) do
  held_out[i], in_fit[i] = runs.compare(run, fitted.without[run.source]), runs.compare(run, fitted.all)
  if flags.each then print_run(held_out[i], in_fit[i]) end
end

local function print_row(name, figure, source)
  local left_out, fitted_too = runs.errors(held_out, figure, source), runs.errors(in_fit, figure, source)
  local row = "%-20s %3d runs. Left out: mean %5.2f%%, worst %4.1f%%. Fitted: mean %5.2f%%"
  print(row:format(name, left_out.count, left_out.mean, left_out.worst, fitted_too.mean))
end

for _, source in ipairs(sources) do print_row(source, "step_seconds", source) end
for _, figure in ipairs(runs.FIGURES) do print_row(figure, figure) end
print(("Of %d runs on devices as they are sold, %d are predicted not to fit"):format(runs.refusals(in_fit)))
for _, ranking in ipairs(runs.rankings(held_out)) do
  local line = "%s: of %d layouts, the one ranked first took %.1f%% longer than the fastest"
  print(line:format(ranking.name, ranking.count, ranking.regret))
end
