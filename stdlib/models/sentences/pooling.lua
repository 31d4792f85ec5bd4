-- The ways to make one vector of a row's tokens, by the names that sentence-transformers gives them. Each takes x,
-- [batch, seq, hidden], and which tokens count, bool [batch, seq, 1]. Those are next to each other.
local tl = ...
local pooling = {}

local function count_of(counted) return counted:cast("i32"):sum(1):maximum(1) end

local function sum_of(x, counted) return tl.where(counted, x, 0):sum(1) end

local function places_of(x) return tl.arange(x:size(1)):unsqueeze(1) end

function pooling.cls(x, counted) return x:take_along(counted:argmax(1, { keepdims = true }), 1):squeeze(1) end

function pooling.lasttoken(x, counted)
  local last = tl.where(counted, places_of(x), 0):max(1, { keepdims = true })
  return x:take_along(last, 1):squeeze(1)
end

function pooling.max(x, counted) return tl.where(counted, x, -math.huge):max(1) end

function pooling.mean(x, counted) return sum_of(x, counted) / count_of(counted) end

function pooling.mean_sqrt_len_tokens(x, counted) return sum_of(x, counted) / count_of(counted):sqrt() end

-- Token n has the weight n, since a decoder's later tokens have seen more (Muennighoff 2022).
function pooling.weightedmean(x, counted)
  local weights = places_of(x) + 1
  return sum_of(x * weights, counted) / sum_of(weights, counted):maximum(1)
end

return pooling
