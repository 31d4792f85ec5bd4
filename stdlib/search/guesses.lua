-- Guesses at the estimates of leaves, which decide the order in which they are made.
--
-- A closed form leaves out much, but about the same share of layouts that are alike. So a guess is a leaf's closed form
-- times the ratio of estimate to closed form that its nearest neighbours have had (inverse distance weighting).
local abs, log, max, min = math.abs, math.log, math.max, math.min

-- A guess moves this share of the way back to the closed form for each unit of distance to the nearest estimate, so
-- that a region gets tried before it is given up.
local OPTIMISM = { seconds = 0.04, bytes = 0.05 }

-- Within the first distance, an estimate makes a guess good enough. Beyond the second, one says no more than another.
local NEAR, FAR = 0.5, 5

local RECOMPUTATION = { none = 0, selective = 1, full = 3 }

local function log2(n) return log(n) / log(2) end

-- Doubling a degree that changes the kernels is one unit of distance. Those that only rearrange them count for less.
local function coordinates(leaf)
  return {
    log2(leaf.tp),
    log2(leaf.cp),
    log2(leaf.micro_batch),
    leaf.experts and log2(leaf.expert_tp or leaf.tp) or 0,
    log2(leaf.ep) / 2,
    log2(leaf.pp) / 2,
    leaf.interleave > 1 and 0.5 + log2(leaf.interleave) / 4 or 0,
    leaf.fsdp > 1 and 1 + log2(leaf.fsdp) / 4 or 0,
    RECOMPUTATION[leaf.recompute],
    (leaf.sequence_parallel or leaf.tp == 1) and 0 or 1,
  }
end

local function distance_between(own, other)
  local distance = 0
  for axis = 1, #own do distance = distance + abs(own[axis] - other[axis]) end
  return distance
end

---@class Guess
---@field leaf table
---@field seconds number
---@field bytes number

local Guesses = {}
Guesses.__index = Guesses

---Takes in the estimates that were made since a guess was last brought up to date.
---@param guess Guess
function Guesses:update(guess)
  local sums = guess.sums
  for i = guess.samples_seen + 1, #self.samples do
    local sample = self.samples[i]
    local distance = distance_between(guess.coordinates, sample.coordinates)
    local weight = 1 / (distance + 0.1) ^ 4
    sums.weight = sums.weight + weight
    sums.seconds, sums.bytes = sums.seconds + weight * sample.seconds, sums.bytes + weight * sample.bytes
    guess.nearest = min(guess.nearest, distance)
  end
  guess.samples_seen = #self.samples
  local function scaled(field)
    local ratio = sums.weight > 0 and math.exp(sums[field] / sums.weight * (1 - OPTIMISM[field] * guess.nearest)) or 1
    return max(guess.closed_form[field] * ratio, guess.leaf.bound[field])
  end
  guess.seconds, guess.bytes = scaled("seconds"), scaled("bytes")
end

---@param leaf table with its `bound`
---@param closed_form { seconds: number, bytes: number }
---@return Guess
function Guesses:new(leaf, closed_form)
  local guess = {
    leaf = leaf, closed_form = closed_form, coordinates = coordinates(leaf), samples_seen = 0, nearest = FAR,
    sums = { weight = 0, seconds = 0, bytes = 0 },
  }
  self:update(guess)
  return guess
end

---Whether the estimate of one of some leaves will say more about a leaf than any has so far.
---@param guess Guess
---@param others Guess[]
---@return boolean
function Guesses.should_wait(guess, others)
  if guess.nearest < NEAR then return false end
  for _, other in ipairs(others) do
    if distance_between(guess.coordinates, other.coordinates) < guess.nearest then return true end
  end
  return false
end

---@param guess Guess
---@param estimate { seconds: number, bytes: number }
function Guesses:learn(guess, estimate)
  local sample = { coordinates = guess.coordinates }
  for _, field in ipairs { "seconds", "bytes" } do
    local is_known = guess.closed_form[field] > 0 and estimate[field] > 0
    sample[field] = is_known and log(estimate[field] / guess.closed_form[field]) or 0
  end
  table.insert(self.samples, sample)
end

return function() return setmetatable({ samples = {} }, Guesses) end
