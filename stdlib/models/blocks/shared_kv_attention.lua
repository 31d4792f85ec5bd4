-- The attention of Gemma 4. Queries, keys and values are all normalised, one matrix may make both keys and values, and
-- a layer may use those of an earlier one, and then has no cache.
local tl, host = ...
local attend, linear = host.load("models/blocks/attend"), host.load("models/blocks/linear")
local norm = host.load("models/blocks/norm")
local swap_seq_and_heads = attend.swap_seq_and_heads

---@class SharedKvAttentionOptions
---@field hidden integer
---@field heads integer
---@field kv_heads integer
---@field head_dim integer
---@field bias? boolean
---@field eps number
---@field rotary Block
---@field window? integer
---@field keys_are_values? boolean
---@field gives? string It leaves its keys and values in `pass.shared` under this name.
---@field takes? string It uses those of this name.

local function parts_of(options)
  local hidden, dim, bias = options.hidden, options.head_dim, options.bias
  local function projection(name, heads)
    return linear { name = name, inputs = hidden, outputs = { heads, dim }, split = "outputs", bias = bias }
  end
  local parts = {
    q = projection("q_proj", options.heads),
    q_norm = norm { name = "q_norm", width = dim, eps = options.eps },
    o = linear { name = "o_proj", inputs = { options.heads, dim }, outputs = hidden, split = "inputs", bias = bias },
    rotary = options.rotary,
  }
  if options.takes then return parts end
  parts.k = projection("k_proj", options.kv_heads)
  parts.k_norm = norm { name = "k_norm", width = dim, eps = options.eps }
  parts.v = not options.keys_are_values and projection("v_proj", options.kv_heads) or nil
  parts.v_norm = norm { width = dim, eps = options.eps, scale = false }
  return parts
end

-- It leaves out the keys and the values, which a layer may take from another.
local function cost_of(options, training)
  local queries = math.ceil(options.heads / training.tp) * options.head_dim
  return {
    hidden = options.hidden,
    columns = { queries },
    rows = queries,
    attention_flops = 4 * attend.mean_keys_seen(training.seq, options) * options.heads * options.head_dim / training.tp,
    saved = { all = 2 * queries, products = queries, alternate = queries },
  }
end

---@param options SharedKvAttentionOptions
---@return Block
return function(options)
  local parts = parts_of(options)

  local function forward(p, x, pass)
    local function apply(key, input) return parts[key].forward(p[key], input, pass) end
    local function rotated(heads) return apply("rotary", swap_seq_and_heads(heads)) end
    local q = rotated(apply("q_norm", apply("q", x)))
    local k, v
    if options.takes then
      k, v = pass.shared[options.takes .. "_k"], pass.shared[options.takes .. "_v"]
    else
      local keys = apply("k", x)
      k = attend.append(pass, "k", rotated(apply("k_norm", keys)))
      v = attend.append(pass, "v", swap_seq_and_heads(apply("v_norm", parts.v and apply("v", x) or keys)))
    end
    if options.gives then pass.shared[options.gives .. "_k"], pass.shared[options.gives .. "_v"] = k, v end
    return apply("o", swap_seq_and_heads(attend.over(q, k, v, pass, { scale = 1, window = options.window })))
  end

  return {
    name = "self_attn",
    parts = parts,
    forward = tl.scope("attention", forward),
    hands_on = options.gives ~= nil,
    cache = not options.takes and attend.cache(options.kv_heads, options.head_dim) or nil,
    reach = options.window,
    split_problem = function(tp) return attend.split_problem(options.heads, options.kv_heads, tp) end,
    cost = function(training) return cost_of(options, training) end,
  }
end
