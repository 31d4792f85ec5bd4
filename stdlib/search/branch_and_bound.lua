-- Branch and bound over the tree of space.lua. A frontier holds inner nodes by a lower bound on their score. Leaves go
-- to a shortlist, as branching reaches them or as neighbours of good ones, and those with the best guesses are
-- estimated. Only a bound rules a candidate out, so a search that is not cut short finds the optimum however bad the
-- guesses are.
local _, host = ...
local new_guesses, new_heap = host.load("search/guesses"), host.load("search/heap")
local new_frontier = host.load("search/frontier")
local neighbours, space = host.load("search/neighbours"), host.load("search/space")

-- It does not go by the number of cores, so that the results do not.
local ESTIMATES_AT_ONCE = 8

-- Between two rounds of estimates it bounds so many candidates, and the neighbours of so many leaves. That takes less
-- time than a round.
local FIRST_BRANCHES, BRANCHES_AT_ONCE = 800, 200
local MOVES_AT_ONCE = 10

-- A guess that is 1% over the capacity ranks as one that is this many percent worse.
local OVERFLOW_PENALTY = 4

-- Thousands of fast layouts may all be just too large. So each estimate that does not fit adds this share to the
-- guesses of memory, and each that fits takes half as much off again.
local MARGIN_STEP = 0.01

-- While it has found fewer results than are wanted, a search makes up to this many times its estimates.
local PERSISTENCE = 2

---@class SearchProblem
---@field root table the candidate that has fixed nothing
---@field bounds table from bounds.lua
---@field objective "seconds"|"bytes" what should be least
---@field capacity number the most bytes that a result may have
---@field count integer how many of the best are wanted
---@field any_will_do? boolean stops at the first that fits
---@field max_estimates number
---@field estimate_all fun(leaves: table[]): table[] as evaluate.lua does for each
---@field progress? fun(estimates: integer)

-- Ties go by the settings.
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

-- Brings the bound of a candidate up to date, and returns whether it could still be among the results.
function Search:is_contender(candidate)
  candidate.bound = self.problem.bounds:of(candidate)
  candidate.score = candidate.bound[self.problem.objective]
  return candidate.bound.bytes <= self.problem.capacity and candidate.score <= self:cutoff()
end

function Search:shortlist_guess(guess)
  local overflow = math.max((1 + self.margin) * guess.bytes / self.problem.capacity - 1, 0)
  guess.score = guess[self.problem.objective] * (1 + OVERFLOW_PENALTY * overflow)
  self.shortlist:push(guess)
end

function Search:consider(leaf)
  if self.considered[leaf] then return end
  self.considered[leaf] = true
  if self:is_contender(leaf) then self:shortlist_guess(self.guesses:new(leaf, self.problem.bounds:of(leaf, true))) end
end

local function is_more_promising(a, b)
  if a.score ~= b.score then return a.score < b.score end
  return a.bound.bytes < b.bound.bytes
end

-- Follows the child with the least bound down to the leaves, and queues the others. Returns how many it has seen.
function Search:dive(candidate)
  local seen = 0
  while candidate do
    local children, best = space.children(candidate), nil
    for _, child in ipairs(children) do
      if space.is_leaf(child) then
        self:consider(child)
      elseif self:is_contender(child) then
        local other = child
        if not best or is_more_promising(child, best) then best, other = child, best end
        if other then self.frontier:push(other) end
      end
    end
    candidate, seen = best, seen + #children
  end
  return seen
end

-- Returns whether anything may be left to branch.
function Search:branch()
  local left = self.estimates == 0 and FIRST_BRANCHES or BRANCHES_AT_ONCE
  while left > 0 do
    local candidate = self.frontier:pop(self:cutoff())
    if not candidate then return false end
    left = left - 1 - self:dive(candidate)
  end
  return true
end

-- The guesses of the next leaves to estimate: the best, each once none of its neighbours has a better one.
function Search:next_batch()
  local batch, waiting, moves = {}, {}, 0
  repeat
    local has_more = self:branch()
    while self.shortlist[1] and #batch < ESTIMATES_AT_ONCE do
      local guess = self.shortlist:pop()
      if self.guesses.should_wait(guess, batch) then
        table.insert(waiting, guess)
      elseif not guess.knows_neighbours and moves < MOVES_AT_ONCE then
        guess.knows_neighbours, moves = true, moves + 1
        self.shortlist:push(guess)
        for _, leaf in ipairs(neighbours(guess.leaf)) do self:consider(leaf) end
      elseif self:is_contender(guess.leaf) then
        table.insert(batch, guess)
      end
    end
  until #batch > 0 or not has_more
  for _, guess in ipairs(waiting) do self.shortlist:push(guess) end
  return batch
end

function Search:estimate(batch)
  local problem, leaves = self.problem, {}
  for i, guess in ipairs(batch) do leaves[i] = guess.leaf end
  for i, estimate in ipairs(problem.estimate_all(leaves)) do
    local leaf = leaves[i]
    problem.bounds.model:record(leaf, estimate)
    self.guesses:learn(batch[i], estimate)
    leaf.estimate, leaf.score = estimate, estimate[problem.objective]
    local fits = estimate.bytes <= problem.capacity
    if fits then table.insert(self.best, leaf) end
    self.margin = math.max(self.margin + (fits and -MARGIN_STEP / 2 or MARGIN_STEP), 0)
  end
  table.sort(self.best, is_better)
  self.estimates = self.estimates + #leaves
end

function Search:guess_again()
  local guesses = self.shortlist
  self.shortlist = new_heap()
  for _, guess in ipairs(guesses) do
    if guess.leaf.score <= self:cutoff() then
      self.guesses:update(guess)
      self:shortlist_guess(guess)
    end
  end
end

function Search:is_cut_short()
  local problem = self.problem
  if problem.any_will_do and #self.best > 0 then return true end
  return self.estimates >= problem.max_estimates * (#self.best < problem.count and PERSISTENCE or 1)
end

---@param problem SearchProblem
---@return table[] leaves each with its `estimate`, the best first
---@return boolean is_proven false if a leaf that was not estimated might have been among them
---@return integer estimates how many it made
return function(problem)
  local search = setmetatable({
    problem = problem, frontier = new_frontier(), shortlist = new_heap(), guesses = new_guesses(), best = {},
    considered = {}, estimates = 0, margin = 0,
  }, Search)
  if search:is_contender(problem.root) then search.frontier:push(problem.root) end
  local batch = search:next_batch()
  while #batch > 0 and not search:is_cut_short() do
    search:estimate(batch)
    search:guess_again()
    if problem.progress then problem.progress(search.estimates) end
    batch = search:next_batch()
  end
  return { unpack(search.best, 1, math.min(problem.count, #search.best)) }, #batch == 0, search.estimates
end
