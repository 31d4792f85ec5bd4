-- Multi-head latent attention (DeepSeek-V2). The keys and values of all heads are made of one short vector for each
-- token, the latent, and the heads share the part of a key that rotates. Only those two are cached.
local tl, host = ...
local attend, linear = host.load("models/blocks/attend"), host.load("models/blocks/linear")
local adapter, norm = host.load("models/lora/adapter"), host.load("models/blocks/norm")
local swap_seq_and_heads = attend.swap_seq_and_heads

local LATENT_EPS = 1e-6 -- Transformers takes this whatever the eps of the other norms.

---@class LatentAttentionOptions
---@field name? string
---@field hidden integer
---@field heads integer
---@field q_rank? integer The queries have a latent too, of this width.
---@field kv_rank integer The width of the latent.
---@field nope_dim integer Of the part of a query or a key that has no position.
---@field rope_dim integer Of the part that rotates.
---@field value_dim integer
---@field bias? boolean Of the projections to the latents, and of the output.
---@field scale number Of the scores.
---@field rotary Block
---@field indexer? Block Its forward pass takes the latent of the queries too, and chooses keys.

local function parts_of(options)
  local hidden, heads, bias = options.hidden, options.heads, options.bias
  local parts = {
    kv_down = linear {
      name = "kv_a_proj_with_mqa", inputs = hidden, outputs = options.kv_rank + options.rope_dim, bias = bias,
    },
    kv_norm = norm { name = "kv_a_layernorm", width = options.kv_rank, eps = LATENT_EPS },
    kv_up = linear {
      name = "kv_b_proj", inputs = options.kv_rank, outputs = { heads, options.nope_dim + options.value_dim },
      split = "outputs", exact = true, -- Decoding multiplies by its transpose too.
    },
    q = linear {
      name = options.q_rank and "q_b_proj" or "q_proj", inputs = options.q_rank or hidden,
      outputs = { heads, options.nope_dim + options.rope_dim }, split = "outputs",
    },
    o = linear {
      name = "o_proj", inputs = { heads, options.value_dim }, outputs = hidden, split = "inputs", bias = bias,
    },
    rotary = options.rotary,
    indexer = options.indexer,
  }
  if options.q_rank then
    parts.q_down = linear { name = "q_a_proj", inputs = hidden, outputs = options.q_rank, bias = bias }
    parts.q_norm = norm { name = "q_a_layernorm", width = options.q_rank, eps = LATENT_EPS }
  end
  return parts
end

-- The multiply-adds of one head, either way. Absorbing wins where few queries meet many keys, as in decoding.
local function absorbing_is_cheaper(options, queries, keys)
  local per_projection, per_head = options.kv_rank, options.nope_dim + options.value_dim
  local expanding = keys * per_projection * per_head + queries * keys * per_head
  local absorbing = queries * per_projection * per_head + queries * keys * 2 * options.kv_rank
  return queries < keys and absorbing < expanding
end

-- A kernel that reads only the chosen keys needs all heads to share them, and so absorbs. For short sequences it is
-- cheaper to expand the latents, and to mask.
local function sparse_is_cheaper(options, seq, keep)
  local masked = attend.mean_keys_seen(seq, {}) * (options.nope_dim + options.rope_dim + options.value_dim)
  return attend.mean_keys_seen(seq, { window = keep }) * (2 * options.kv_rank + options.rope_dim) < masked
end

-- A sparse attention reads as many keys as a window would. The matrices of the latents are not split.
local function cost_of(options, training)
  local heads, key_dim = math.ceil(options.heads / training.tp), options.nope_dim + options.rope_dim
  local queries, attended = heads * key_dim, heads * options.value_dim
  local seen = attend.mean_keys_seen(training.seq, { window = options.indexer and options.indexer.keep })
  return {
    hidden = options.hidden,
    inputs = options.q_rank,
    columns = { queries },
    rows = attended,
    attention_flops = 2 * seen * options.heads * (key_dim + options.value_dim) / training.tp,
    key_width = not options.indexer and attended or nil,
    saved = { all = 2 * (queries + attended), products = queries + attended, alternate = attended },
  }
end

---@param options LatentAttentionOptions
---@return Block
return function(options)
  local parts, rotary = parts_of(options), options.rotary
  local rank, nope_dim, rope_dim = options.kv_rank, options.nope_dim, options.rope_dim

  -- Makes every head's keys and values of the latents.
  local function attend_expanded(p, q_nope, q_rope, memory, pass, how)
    local latent, k_rope = unpack(memory:split({ rank, rope_dim }, -1))
    local expanded = swap_seq_and_heads(parts.kv_up.forward(p.kv_up, latent:squeeze(1), pass))
    local k_nope, v = unpack(expanded:split({ nope_dim, options.value_dim }, -1))
    k_rope = k_rope:broadcast_to { memory:size(0), options.heads, memory:size(2), rope_dim }
    return attend.over(tl.concat({ q_nope, q_rope }, -1), tl.concat({ k_nope, k_rope }, -1), v, pass, how)
  end

  -- Attends to the latents themselves, and moves the matrix that would expand them onto the queries and the results.
  local function attend_absorbed(p, q_nope, q_rope, memory, pass, how)
    local to_keys, to_values = unpack(adapter.matrix(p.kv_up):split({ nope_dim, options.value_dim }, 1))
    local q = tl.concat({ tl.einsum("bhsd,hdr->bhsr", q_nope, to_keys), q_rope }, -1)
    local values = memory:slice(-1, 0, rank)
    local latents = how.chosen and pass.hooks.sparse_attention(q, memory, values, how)
      or attend.over(q, memory, values, pass, how)
    return tl.einsum("bhsr,hdr->bhsd", latents, to_values)
  end

  local function forward(p, x, pass)
    local function apply(key, input) return parts[key].forward(p[key], input, pass) end
    local cos, sin = rotary.waves(pass, x:dtype())

    -- Under sequence parallelism each device makes the latents of its own tokens, and only those are all-gathered.
    local gathered = pass.hooks.layer_input
    local q_latent = gathered(options.q_rank and apply("q_norm", apply("q_down", x)) or x)
    local q_nope, q_rope = unpack(swap_seq_and_heads(apply("q", q_latent)):split({ nope_dim, rope_dim }, -1))
    local latent, k_rope = unpack(gathered(apply("kv_down", x)):unsqueeze(1):split({ rank, rope_dim }, -1))
    local remembered = tl.concat({ apply("kv_norm", latent), rotary.rotate(k_rope, cos, sin) }, -1)
    local memory = attend.append(pass, "latent", remembered)

    local chosen = parts.indexer and parts.indexer.forward(p.indexer, gathered(x), pass, q_latent)
    local how, seq, keys = { scale = options.scale }, x:size(1), memory:size(2)
    if chosen and pass.hooks.sparse_attention and sparse_is_cheaper(options, seq, chosen:size(2)) then
      how.chosen = chosen
    elseif chosen then
      how.mask = attend.mask_of(chosen, keys):unsqueeze(1)
    end
    local attend_to = (how.chosen or absorbing_is_cheaper(options, seq, keys)) and attend_absorbed or attend_expanded
    return apply("o", swap_seq_and_heads(attend_to(p, q_nope, rotary.rotate(q_rope, cos, sin), memory, pass, how)))
  end

  local function cache(batch, length, dtype)
    return { latent = tl.abstract({ batch, 1, length, rank + rope_dim }, dtype) }
  end

  local function split_problem(tp) return attend.split_problem(options.heads, options.heads, tp) end

  return {
    name = options.name,
    parts = parts,
    forward = tl.scope("attention", forward),
    gathers_input = true,
    cache = cache,
    split_problem = split_problem,
    cost = function(training) return cost_of(options, training) end,
  }
end
