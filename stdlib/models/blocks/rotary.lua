-- Rotary position embeddings. The elements of a head form pairs, each of which rotates by its position times a
-- frequency. Elements i and i + dim / 2 are a pair, or neighbours are if they are interleaved.
local tl, host = ...
local joined = host.load("common/helpers").joined

local function ramp(x, low, high) return math.min(math.max((x - low) / (high - low), 0), 1) end

-- A frequency, of which some share is slowed down by `rope.factor` for a long context.
local function slowed(frequency, share, rope) return frequency * (1 - share + share / rope.factor) end

-- For each kind of scaling, what becomes of the frequency of a pair, counted from 0, of `dim` elements.
local SCALED = {}

function SCALED.default(_, frequency) return frequency end

SCALED.dynamic = SCALED.default -- Until the sequence is long: see `stretched`.

function SCALED.linear(rope, frequency) return frequency / rope.factor end

function SCALED.llama3(rope, frequency)
  local rotations = rope.original_positions * frequency / (2 * math.pi)
  return slowed(frequency, 1 - ramp(rotations, rope.low_freq_factor, rope.high_freq_factor), rope)
end

function SCALED.yarn(rope, frequency, pair, dim)
  local function pair_with(rotations)
    return dim * math.log(rope.original_positions / (2 * math.pi * rotations)) / (2 * math.log(rope.theta))
  end
  local low, high = pair_with(rope.beta_fast), pair_with(rope.beta_slow)
  if rope.truncate then low, high = math.floor(low), math.ceil(high) end
  low, high = math.max(low, 0), math.min(high, dim - 1)
  return slowed(frequency, ramp(pair, low, high == low and high + 0.001 or high), rope)
end

function SCALED.longrope(rope, frequency, pair) return frequency / rope.short_factor[pair + 1] end

-- Only the first pairs rotate, with the frequencies that they have in a whole head.
function SCALED.proportional(rope, frequency, pair, dim)
  local rotates = pair < math.floor((rope.fraction or 1) * dim / 2)
  return rotates and frequency / rope.factor or 0
end

-- For the kinds that depend on the length of a row, [rows, 1, 1, 1], what multiplies the frequencies. `by_pair`
-- makes a tensor of a function of the pair.
local STRETCHED = {}

function STRETCHED.dynamic(rope, length, by_pair, dim)
  local excess = (length / rope.original_positions - 1):maximum(0)
  return (1 + rope.factor * excess) ^ by_pair(function(pair) return -2 * pair / (dim - 2) end)
end

function STRETCHED.longrope(rope, length, by_pair)
  local ratios = by_pair(function(pair) return rope.short_factor[pair + 1] / rope.long_factor[pair + 1] end)
  return tl.where(length:gt(rope.original_positions), ratios, 1)
end

local function row_lengths(pass)
  if pass.totals then return pass.totals:cast("f32"):reshape { -1, 1, 1, 1 } end
  local length = pass.counts or tl.tensor(pass.positions:size(1), "i32")
  if pass.start then length = length + pass.start end
  return length:cast("f32"):reshape { -1, 1, 1, 1 }
end

local function check_width(rope, dim)
  if dim % 2 ~= 0 then host.fail("models", ("rotary positions need an even width, got %d"):format(dim)) end
  if rope.type == "longrope" and (#rope.short_factor ~= dim / 2 or #rope.long_factor ~= dim / 2) then
    host.fail("models", ("rope.short_factor and rope.long_factor must each have %d numbers"):format(dim / 2))
  end
end

---@class RotaryOptions
---@field rope table A config's. With `rope.fraction`, only the first part of a head rotates.
---@field dim integer The width of a head.
---@field interleaved? boolean

---Its forward pass rotates a [batch, heads, seq, dim].
---@param options RotaryOptions
---@return Block
return function(options)
  local rope, interleaved = options.rope, options.interleaved
  local is_partial = rope.fraction and rope.type ~= "proportional"
  local dim = is_partial and math.floor(options.dim * rope.fraction) or options.dim
  check_width(rope, dim)

  -- A value for each element, from its pair and whether it is the first of that.
  local function by_pair(f)
    local values = {}
    for i = 0, dim - 1 do
      if interleaved then
        values[i + 1] = f(math.floor(i / 2), i % 2 == 0)
      else
        values[i + 1] = f(i % (dim / 2), i < dim / 2)
      end
    end
    return tl.tensor(values)
  end

  -- That of the first of a pair is negated, which gives its sine the sign that a rotation needs.
  local function signed_frequency(pair, is_first)
    local frequency = SCALED[rope.type](rope, rope.theta ^ (-2 * pair / dim), pair, dim)
    return is_first and -frequency or frequency
  end

  local function partners(x)
    if not interleaved then return x:roll(dim / 2, -1) end
    local shape = x:shape()
    return x:reshape(joined({ unpack(shape, 1, #shape - 1) }, { dim / 2, 2 })):flip(-1):reshape(shape)
  end

  local block = {}

  ---The cosines and the signed sines of `pass.positions`, [1 or batch, 1, seq, dim].
  function block.waves(pass, dtype)
    local frequencies, stretched = by_pair(signed_frequency), STRETCHED[rope.type]
    if stretched then frequencies = frequencies * stretched(rope, row_lengths(pass), by_pair, dim) end
    local angles = pass.positions:unsqueeze(1):unsqueeze(-1) * frequencies
    local function finished(wave)
      if rope.attention_factor then wave = wave * rope.attention_factor end
      return wave:cast(dtype or "f32")
    end
    return finished(angles:cos()), finished(angles:sin())
  end

  ---Rotates by waves that serve several tensors.
  function block.rotate(x, cos, sin)
    if dim == x:size(-1) then return x * cos + partners(x) * sin end
    return tl.concat({ block.rotate(x:slice(-1, 0, dim), cos, sin), x:slice(-1, dim) }, -1)
  end

  function block.forward(_, x, pass) return block.rotate(x, block.waves(pass, x:dtype())) end

  function block.regime(length)
    if not STRETCHED[rope.type] or length <= rope.original_positions then return "short" end
    return rope.type == "dynamic" and length or "long"
  end

  return block
end
