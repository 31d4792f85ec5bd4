local timing = {}

---The least time of at least three runs and 0.4 seconds, after one to warm up.
---@param f function
---@param ... any its arguments
---@return number seconds
function timing.best(f, ...)
  f(...)
  local least, stop = math.huge, tl.clock() + 0.4
  local runs = 0
  while runs < 3 or tl.clock() < stop do
    local start = tl.clock()
    f(...)
    least = math.min(least, tl.clock() - start)
    runs = runs + 1
  end
  return least
end

return timing
