-- Rotary position embeddings. Elements i and i + head_dim / 2 of a head form a pair, which rotates by its
-- position times a frequency.
local tl = ...
local rotary = {}

local function ramp(x, low, high) return math.min(math.max((x - low) / (high - low), 0), 1) end

-- A long context slows frequencies down by `rope.factor`. Each kind gives the share of pair i, counted
-- from 0, that is slowed.
local SLOWED = {
  default = function() return 0 end,
  linear = function() return 1 end,
  llama3 = function(rope, frequency)
    local rotations = rope.original_positions * frequency / (2 * math.pi)
    return 1 - ramp(rotations, rope.low_freq_factor, rope.high_freq_factor)
  end,
  yarn = function(rope, _, i, dim)
    local function pair_with(rotations)
      return dim * math.log(rope.original_positions / (2 * math.pi * rotations)) / (2 * math.log(rope.theta))
    end
    local low, high = pair_with(rope.beta_fast), pair_with(rope.beta_slow)
    if rope.truncate then low, high = math.floor(low), math.ceil(high) end
    low, high = math.max(low, 0), math.min(high, dim - 1)
    return ramp(i, low, high == low and high + 0.001 or high)
  end,
}

-- The first half is negated, which gives its sines the sign that a rotation needs.
local function frequencies(rope, dim)
  local list = {}
  for i = 0, dim - 1 do
    local pair = i % (dim / 2)
    local frequency = rope.theta ^ (-2 * pair / dim)
    local slowed = SLOWED[rope.type](rope, frequency, pair, dim)
    list[i + 1] = (i == pair and -frequency or frequency) * (1 - slowed + slowed / (rope.factor or 1))
  end
  return tl.tensor(list)
end

---Returns the function that rotates a [batch, heads, seq, head_dim].
---@param config ModelConfig
---@param positions Tensor [seq]
---@param dtype string
---@return fun(x: Tensor): Tensor
function rotary.rotation(config, positions, dtype)
  local angles = positions:unsqueeze(1) * frequencies(config.rope, config.head_dim)
  local gain = config.rope.attention_factor
  local function finished(wave) return (gain and wave * gain or wave):cast(dtype) end
  local cos, sin = finished(angles:cos()), finished(angles:sin())
  return function(x) return x * cos + x:roll(config.head_dim / 2, -1) * sin end
end

return rotary
