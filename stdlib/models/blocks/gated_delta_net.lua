-- A gated delta net (Yang et al. 2024) as Qwen3.5 has it: linear attention whose state has one size at any length.
local tl, host = ...
local merged = host.load("common/helpers").merged
local linear, norm = host.load("models/blocks/linear"), host.load("models/blocks/norm")
local linear_attention, short_conv = host.load("models/linear_attention"), host.load("models/blocks/short_conv")
local widen = host.load("common/widening").widen

local CHUNK = 64

---@class GatedDeltaNetOptions
---@field name? string
---@field hidden integer
---@field key_heads integer
---@field value_heads integer A multiple of `key_heads`.
---@field key_dim integer
---@field value_dim integer
---@field taps integer Of the convolution.
---@field activation string After the convolution.
---@field eps number
---@field runs? integer The joined matrix has this many runs of queries, keys and values. A checkpoint has one.

local function log_uniform_rates(shape, given)
  return tl.random.uniform(shape, { low = 0.01, high = 16 }):log():cast(given.dtype)
end

local function parts_of(options, channels)
  local hidden, heads, split = options.hidden, options.value_heads, options.runs and 0 or 1
  local function projection(name, outputs, axis)
    return linear { name = name, inputs = hidden, outputs = outputs, split = axis or 0 }
  end
  return {
    qkv = projection("in_proj_qkv", channels, split),
    conv = short_conv { channels = channels, taps = options.taps, activation = options.activation, split = split },
    gate = projection("in_proj_z", { heads, options.value_dim }),
    beta = projection("in_proj_b", heads),
    step = projection("in_proj_a", heads),
    step_bias = { name = "dt_bias", shape = { heads }, split = 0, init = tl.nn.init.constant(1) },
    log_rate = { name = "A_log", shape = { heads }, split = 0, init = log_uniform_rates },
    norm = norm { name = "norm", width = options.value_dim, eps = options.eps },
    o = linear { name = "out_proj", inputs = { heads, options.value_dim }, outputs = hidden, split = "inputs" },
  }
end

local function unit_length(x) return tl.rms_norm(x, nil, { eps = 1e-6 / x:size(-1) }) * x:size(-1) ^ -0.5 end

---@param options GatedDeltaNetOptions
---@return Block
local function gated_delta_net(options)
  local groups, per_group, runs = options.key_heads, options.value_heads / options.key_heads, options.runs or 1
  local key_width, value_width = groups * options.key_dim / runs, options.value_heads * options.value_dim / runs
  local parts = parts_of(options, { runs, 2 * key_width + value_width })

  local function forward(p, x, pass)
    local function apply(key, input) return parts[key].forward(p[key], input, pass) end
    local function as_heads(y, count) return y:reshape { x:size(0), x:size(1), groups, count, -1 } end
    local q, k, v = unpack(apply("conv", apply("qkv", x)):split({ key_width, key_width, value_width }, -1))
    local step = tl.softplus(widen(apply("step", x)) + p.step_bias)
    local read = linear_attention.run({
      q = unit_length(as_heads(q, 1)) * options.key_dim ^ -0.5,
      k = unit_length(as_heads(k, 1)),
      v = as_heads(v, per_group),
      beta = as_heads(widen(apply("beta", x)):sigmoid(), per_group),
      log_decay = as_heads(-widen(p.log_rate):exp() * step, per_group),
    }, pass, CHUNK)
    local gate = apply("gate", x)
    return apply("o", apply("norm", read:reshape(gate:shape())) * gate:silu())
  end

  return {
    name = options.name,
    parts = parts,
    forward = tl.scope("linear attention", forward),
    cache = linear_attention.cache { groups, per_group, options.key_dim, options.value_dim },
    split_problem = linear_attention.split_problem(groups, "heads of linear attention's keys"),
    cost = linear_attention.cost(options.hidden, 2 * runs * (key_width + value_width), runs * value_width),
    -- With a run for each head of keys, tensor parallelism splits the matrix without any exchange.
    as_trained = function() return gated_delta_net(merged(options, { runs = groups })) end,
  }
end

return gated_delta_net
