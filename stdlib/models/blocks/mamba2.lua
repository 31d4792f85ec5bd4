-- The state-space layer of Mamba-2 (Dao and Gu 2024). In the terms of linear attention, its C, B and x are queries,
-- keys and values.
local tl, host = ...
local merged = host.load("common/helpers").merged
local linear, short_conv = host.load("models/blocks/linear"), host.load("models/blocks/short_conv")
local linear_attention, widen = host.load("models/linear_attention"), host.load("common/widening").widen

---@class Mamba2Options
---@field name? string
---@field hidden integer
---@field heads integer
---@field head_dim integer
---@field groups integer The heads of a group share B and C, and are normalised together.
---@field state_dim integer
---@field taps integer Of the convolution.
---@field activation string After the convolution.
---@field chunk integer
---@field min_step number
---@field eps number
---@field bias? boolean
---@field conv_bias? boolean
---@field runs? integer The joined matrix has this many runs of its five results. A checkpoint has one.

local function rising_rates(shape, given) return (tl.arange(shape[1]) + 1):cast("f32"):log():cast(given.dtype) end

-- Steps from 0.001 to 0.1, spread evenly in their logarithm, and taken back through the softplus.
local function spread_steps(shape, given)
  local steps = tl.random.uniform(shape, { low = math.log(0.001), high = math.log(0.1) }):exp()
  return steps:expm1():log():cast(given.dtype)
end

local function parts_of(options, runs, widths)
  local heads, hidden, inner = options.heads, options.hidden, options.heads * options.head_dim
  local by_group, ones = { options.groups, inner / options.groups }, tl.nn.init.constant(1)
  local split = options.runs and 0 or 1
  return {
    input = linear {
      name = "in_proj", inputs = hidden, outputs = { runs, widths.gate + widths.conv + widths.step }, split = split,
      bias = options.bias,
    },
    conv = short_conv {
      channels = { runs, widths.conv }, taps = options.taps, activation = options.activation, split = split,
      bias = options.conv_bias,
    },
    step_bias = { name = "dt_bias", shape = { heads }, split = 0, init = spread_steps },
    log_rate = { name = "A_log", shape = { heads }, split = 0, init = rising_rates },
    skip = { name = "D", shape = { heads }, split = 0, init = ones },
    scale = { name = "norm.weight", shape = by_group, stored = { inner }, split = 0, init = ones },
    o = linear { name = "out_proj", inputs = by_group, outputs = hidden, split = "inputs", bias = options.bias },
  }
end

---@param options Mamba2Options
---@return Block
local function mamba2(options)
  local groups, per_group, runs = options.groups, options.heads / options.groups, options.runs or 1
  local value_width, key_width = options.heads * options.head_dim / runs, groups * options.state_dim / runs
  local widths = { gate = value_width, conv = value_width + 2 * key_width, step = options.heads / runs }
  local parts = parts_of(options, runs, widths)

  local function forward(p, x, pass)
    local function apply(key, input) return parts[key].forward(p[key], input, pass) end
    local function as_heads(y, count) return y:reshape { x:size(0), x:size(1), groups, count, -1 } end
    local function as_groups(y) return y:reshape { x:size(0), x:size(1), groups, -1 } end
    local function per_head(w) return w:reshape { groups, per_group, 1 } end

    local gate, mixed, step = unpack(apply("input", x):split({ widths.gate, widths.conv, widths.step }, -1))
    local v, k, q = unpack(apply("conv", mixed):split({ value_width, key_width, key_width }, -1))
    v = as_heads(v, per_group)
    step = tl.softplus(widen(as_heads(step, per_group)) + per_head(p.step_bias)):maximum(options.min_step)
    local read = linear_attention.run({
      q = as_heads(q, 1),
      k = as_heads(k, 1),
      v = v * step:cast(v:dtype()),
      log_decay = -widen(per_head(p.log_rate)):exp() * step,
    }, pass, options.chunk)
    local gated = as_groups(read + v * per_head(p.skip)) * as_groups(gate):silu()
    return apply("o", tl.rms_norm(gated, nil, { eps = options.eps }) * p.scale)
  end

  return {
    name = options.name,
    parts = parts,
    forward = tl.scope("Mamba", forward),
    cache = linear_attention.cache { groups, per_group, options.state_dim, options.head_dim },
    split_problem = linear_attention.split_problem(groups, "groups of Mamba's heads"),
    cost = linear_attention.cost(options.hidden, runs * (widths.gate + widths.conv + widths.step), runs * value_width),
    -- With a run for each group, tensor parallelism splits the matrix without any exchange.
    as_trained = function() return mamba2(merged(options, { runs = groups })) end,
  }
end

return mamba2
