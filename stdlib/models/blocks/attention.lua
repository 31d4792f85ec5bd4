-- Multi-head self-attention, whose heads may share keys and values in groups.
local tl, host = ...
local attend, qkv = host.load("models/blocks/attend"), host.load("models/blocks/qkv")
local linear, merged = host.load("models/blocks/linear"), host.load("common/helpers").merged
local swap_seq_and_heads = attend.swap_seq_and_heads

local NAMES = { q = "q_proj", k = "k_proj", v = "v_proj", qkv = "qkv_proj", o = "o_proj" }

---@class AttentionOptions
---@field name? string|string[]
---@field hidden integer
---@field heads integer
---@field kv_heads? integer `heads` by default.
---@field head_dim? integer `hidden / heads` by default.
---@field value_dim? integer `head_dim` by default.
---@field bias? boolean
---@field output_bias? boolean As `bias` by default.
---@field names? table<string, string> Of q, k, v, qkv or o in a checkpoint.
---@field qkv? "separate"|"gated"|"joined"|"thirds"|"grouped" See qkv.lua.
---@field order? "in_out"
---@field q_norm? Block On [batch, seq, heads, dim], before the rotation.
---@field k_norm? Block
---@field rotary? Block|false
---@field parts? table<string, Block|Weight> Further ones, for `adjust`.
---@field adjust? fun(p: table, q: Tensor, k: Tensor, v: Tensor, pass: Pass): Tensor, Tensor, Tensor After the rotation.
---@field sinks? string The name of a logit for each head that joins the softmax.
---@field score_bias? fun(pass: Pass): Tensor It is added to the scores.
---@field causal? boolean True by default. This and the next four are options of `tl.attention`.
---@field scale? number
---@field window? integer
---@field chunk? integer
---@field softcap? number

local function with_defaults(given)
  local options = merged({ kv_heads = given.heads, head_dim = given.hidden / given.heads, qkv = "separate" }, given)
  return merged({ value_dim = options.head_dim, output_bias = options.bias, causal = true }, options)
end

-- The parts, and the function that makes q, k and v of their projections.
local function parts_of(options)
  local names, order = merged(NAMES, options.names or {}), options.order
  local function projection(key, outputs, heads_axis)
    local split = (heads_axis or 0) + (order == "in_out" and 1 or 0)
    return linear {
      name = names[key], inputs = options.hidden, outputs = outputs, split = split, bias = options.bias, order = order,
    }
  end
  local parts, make_qkv = qkv[options.qkv](options, projection)
  parts.o = linear {
    name = names.o, inputs = { options.heads, options.value_dim }, outputs = options.hidden, split = "inputs",
    bias = options.output_bias, order = order,
  }
  parts.q_norm, parts.k_norm, parts.rotary = options.q_norm, options.k_norm, options.rotary or nil
  if options.sinks then
    parts.sinks = { name = options.sinks, shape = { options.heads }, split = 0, init = tl.nn.init.constant(0) }
  end
  return merged(parts, options.parts or {}), make_qkv
end

local function is_fused(options, training)
  return training.fused_qkv and options.value_dim == options.head_dim and options.qkv ~= "gated"
end

-- The options that a training framework would change, and perhaps a note.
local function as_trained(options, training)
  local unfused = options.qkv == "gated" and "gated" or "separate"
  local changes = { qkv = is_fused(options, training) and "grouped" or unfused, order = "in_out" }
  if training.tp <= options.kv_heads then return changes end
  changes.kv_heads = training.tp
  changes.k_norm = options.k_norm and options.k_norm.for_heads and options.k_norm.for_heads(training.tp) or nil
  return changes, ("each head of keys and values is copied to %d devices"):format(training.tp / options.kv_heads)
end

local function cost_of(options, training)
  local heads, kv_heads = math.ceil(options.heads / training.tp), math.ceil(options.kv_heads / training.tp)
  local queries, keys, values = heads * options.head_dim, kv_heads * options.head_dim, kv_heads * options.value_dim
  local attended = heads * options.value_dim
  local seen = attend.mean_keys_seen(training.seq, options)
  return {
    hidden = options.hidden,
    columns = is_fused(options, training) and { queries + keys + values } or { queries, keys, values },
    rows = attended,
    attention_flops = 2 * seen * options.heads * (options.head_dim + options.value_dim) / training.tp,
    key_width = not (options.window or options.chunk) and math.min(keys, values) or nil,
    saved = { all = queries + keys + values + attended, products = queries + keys + values, alternate = attended },
  }
end

---@param given AttentionOptions
---@return Block
local function attention(given)
  local options = with_defaults(given)
  local parts, make_qkv = parts_of(options)
  local block = { kind = "attention", name = options.name, parts = parts, causal = options.causal }
  block.cache = attend.cache(options.kv_heads, options.head_dim, options.value_dim)
  block.reach = options.window or options.chunk

  local function forward(p, x, pass)
    local function apply(key, input)
      if not parts[key] then return input end
      return parts[key].forward(p[key], input, pass)
    end
    local q, k, v, gate = make_qkv(function(key) return apply(key, x) end)
    q = swap_seq_and_heads(apply("q_norm", q))
    k = swap_seq_and_heads(apply("k_norm", k))
    v = swap_seq_and_heads(v)
    if options.rotary then
      local cos, sin = options.rotary.waves(pass, q:dtype())
      q, k = options.rotary.rotate(q, cos, sin), options.rotary.rotate(k, cos, sin)
    end
    if options.adjust then q, k, v = options.adjust(p, q, k, v, pass) end
    local attended = attend.run(q, k, v, pass, {
      causal = options.causal, scale = options.scale, window = options.window, chunk = options.chunk,
      softcap = options.softcap, sinks = p.sinks, bias = options.score_bias and options.score_bias(pass),
    })
    attended = swap_seq_and_heads(attended)
    return (apply("o", gate and attended * gate:sigmoid() or attended)) -- A tail call would lose this line.
  end
  block.forward = tl.scope("attention", forward)

  function block.as_trained(training)
    local changes, note = as_trained(options, training)
    return attention(merged(options, changes)), note
  end

  function block.split_problem(tp) return attend.split_problem(options.heads, options.kv_heads, tp) end
  function block.cost(training) return cost_of(options, training) end
  return block
end

return attention
