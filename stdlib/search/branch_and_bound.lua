-- Branch and bound over the tree of space.lua. The queue is ordered by a lower bound on each candidate's score.
-- An inner node is replaced by its children, and a leaf is estimated, until nothing queued could beat the results.
local _, host = ...
local new_heap, space = host.load("search/heap"), host.load("search/space")

-- Enough estimates at a time that the workers seldom wait for each other.
local ESTIMATES_PER_WORKER = 4

---@class SearchProblem
---@field root table the candidate that has fixed nothing
---@field bounds table from bounds.lua
---@field score fun(seconds: number, bytes: number): number? less is better, and nil rules a candidate out
---@field count integer how many of the best are wanted
---@field any_will_do? boolean stops at the first that has a score
---@field max_estimates? integer gives up after about this many
---@field estimate_all fun(leaves: table[]): table[] as evaluate.lua does for each
---@field workers integer
---@field progress? fun(fraction: number, estimates: integer)

-- Ties go by the settings, so that the results do not depend on the number of workers.
local function is_better(a, b)
  if a.score ~= b.score then return a.score < b.score end
  for _, key in ipairs(space.KEYS) do
    if a[key] ~= b[key] then return tostring(a[key]) < tostring(b[key]) end
  end
  return false
end

local Search = {}
Search.__index = Search

-- The score that a candidate must match to be among the results.
function Search:cutoff()
  local worst_wanted = self.best[self.problem.count]
  return worst_wanted and worst_wanted.score or math.huge
end

function Search:lower_bound(candidate) return self.problem.score(self.problem.bounds:of(candidate)) end

function Search:enqueue(candidate)
  candidate.score = self:lower_bound(candidate)
  if candidate.score and candidate.score <= self:cutoff() then self.queue:push(candidate) end
end

function Search:has_contender() return self.queue[1] ~= nil and self.queue[1].score <= self:cutoff() end

-- Returns the next leaves to estimate, and the candidates that wait for their results. An estimate measures a layer,
-- and so tightens the bounds of all candidates with the same one. It may rule them out, so they wait.
function Search:next_batch()
  local batch, waiting, being_measured = {}, {}, {}
  while self:has_contender() and #batch < ESTIMATES_PER_WORKER * self.problem.workers do
    local candidate = self.queue:pop()
    local layer, would_measure = self.problem.bounds:unmeasured_layer(candidate)
    local bound_has_risen = self:lower_bound(candidate) ~= candidate.score
    if bound_has_risen then
      self:enqueue(candidate)
    elseif being_measured[layer] then
      table.insert(waiting, candidate)
    elseif space.is_leaf(candidate) then
      table.insert(batch, candidate)
      if layer and would_measure then being_measured[layer] = true end
    else
      for _, child in ipairs(space.children(candidate)) do self:enqueue(child) end
    end
  end
  return batch, waiting
end

function Search:estimate(leaves)
  for i, estimate in ipairs(self.problem.estimate_all(leaves)) do
    local leaf = leaves[i]
    self.problem.bounds:record(leaf, estimate)
    self.first_bound = self.first_bound or leaf.score
    leaf.estimate = estimate
    leaf.score = self.problem.score(estimate.seconds, estimate.bytes)
    if leaf.score then table.insert(self.best, leaf) end
  end
  table.sort(self.best, is_better)
  self.estimates = self.estimates + #leaves
end

-- How far the queue's least bound has come from that of the first leaf towards the cutoff, where the search ends.
function Search:fraction_done()
  if not self.queue[1] or not self.first_bound then return 1 end
  return math.min((self.queue[1].score - self.first_bound) / (self:cutoff() - self.first_bound), 1)
end

---@param problem SearchProblem
---@return table[] leaves each with its `estimate`, the best first
---@return boolean is_proven false if it gave up
return function(problem)
  local search = setmetatable({ problem = problem, queue = new_heap(), best = {}, estimates = 0 }, Search)
  local out_of_estimates
  search:enqueue(problem.root)
  repeat
    local batch, waiting = search:next_batch()
    search:estimate(batch)
    for _, candidate in ipairs(waiting) do search:enqueue(candidate) end
    if problem.progress then problem.progress(search:fraction_done(), search.estimates) end
    out_of_estimates = search.estimates >= (problem.max_estimates or math.huge)
    local is_satisfied = problem.any_will_do and #search.best > 0
  until #batch == 0 or is_satisfied or out_of_estimates
  local gave_up = out_of_estimates and #search.queue > 0
  return { unpack(search.best, 1, math.min(problem.count, #search.best)) }, not gave_up
end
