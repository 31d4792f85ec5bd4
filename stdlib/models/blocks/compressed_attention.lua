-- The attention of DeepSeek-V4. All heads share one vector for each token, which is both its key and its value. A query
-- sees a window of those, and the compressed entries of all that came before.
local tl, host = ...
local attend, linear = host.load("models/blocks/attend"), host.load("models/blocks/linear")
local norm, sequence = host.load("models/blocks/norm"), host.load("models/sequence")
local merged, swap_seq_and_heads = host.load("common/helpers").merged, attend.swap_seq_and_heads

---@class CompressedAttentionOptions
---@field hidden integer
---@field heads integer
---@field head_dim integer
---@field q_rank integer
---@field output_groups integer The heads' results first go through a matrix for each of these groups.
---@field output_rank integer What each of those gives.
---@field window integer
---@field rotary Block
---@field eps number
---@field compressor? Block
---@field rate? integer That of the compressor.
---@field indexer? Block It chooses among the entries.

local function parts_of(options)
  local hidden, heads, dim, eps = options.hidden, options.heads, options.head_dim, options.eps
  local groups, rank = options.output_groups, options.output_rank
  return {
    q_down = linear { name = "wq_a", inputs = hidden, outputs = options.q_rank },
    q_norm = norm { name = "q_norm", width = options.q_rank, eps = eps },
    q = linear { name = "wq_b", inputs = options.q_rank, outputs = { heads, dim }, split = "outputs" },
    kv = linear { name = "wkv", inputs = hidden, outputs = dim },
    kv_norm = norm { name = { "norm", "kv_norm" }, width = dim, eps = eps },
    sinks = { name = "attn_sink", shape = { heads }, split = 0, init = tl.nn.init.constant(0) },
    o_down = {
      name = "wo_a.weight", shape = { groups, rank, heads * dim / groups },
      stored = { groups * rank, heads * dim / groups }, split = 0, uses = 1,
    },
    o = linear { name = "wo_b", inputs = { groups, rank }, outputs = hidden, split = "inputs" },
    compressor = options.compressor,
    indexer = options.indexer,
  }
end

-- One softmax over the window and the entries. Queries go in chunks that become rows of the batch, so that each is
-- scored against the tokens near it and not against all.
--   q [batch, heads, seq, dim]   tokens, entries [batch, any, dim]   sees_entry [batch, seq, entries]
local function attend_to_both(q, tokens, entries, sees_entry, pass, options)
  local batch, heads, seq, dim = unpack(q:shape())
  local size = math.min(seq, options.window)
  local count, reach = math.ceil(seq / size), size + options.window - 1
  local function as_rows(chunks) return chunks:transpose { 1, 0, 2, 3 }:reshape { batch * count, 1, size, -1 } end

  local firsts = pass.positions:slice(1, 0, 1) + tl.arange(count) * size - (options.window - 1)
  local positions = firsts:unsqueeze(-1) + tl.arange(reach)
  local near = sequence.at(tokens, positions:clip(0, tokens:size(1) - 1):reshape { -1, count * reach })
  local far = entries:unsqueeze(1):broadcast_to { batch, count, entries:size(1), dim }
  local kv = tl.concat({ near:reshape { batch, count, reach, dim }, far }, 2):reshape { batch * count, 1, -1, dim }

  local offset = tl.arange(reach) - tl.arange(size):unsqueeze(1) -- From the first token of a query's window.
  local sees_token = offset:ge(0):logical_and(offset:lt(options.window)):logical_and(positions:ge(0):unsqueeze(2))
  sees_token = sees_token:broadcast_to { batch, count, size, reach }:reshape { batch * count, 1, size, reach }
  local mask = tl.concat({ sees_token, as_rows(sequence.chunks(sees_entry, size)) }, -1)

  local rows = sequence.padded(swap_seq_and_heads(q), 0, count * size - seq):reshape { batch * count, size, heads, dim }
  local attended = pass.hooks.attention(swap_seq_and_heads(rows), kv, kv, { mask = mask, sinks = options.sinks })
  return swap_seq_and_heads(swap_seq_and_heads(attended):reshape { batch, -1, heads, dim }:slice(1, 0, seq))
end

-- It counts the window, and leaves out the entries. The matrices of the latents are not split.
local function cost_of(options, training)
  local queries = math.ceil(options.heads / training.tp) * options.head_dim
  local grouped = math.floor(options.output_groups / training.tp) * options.output_rank
  local seen = attend.mean_keys_seen(training.seq, { window = options.window })
  return {
    hidden = options.hidden,
    columns = {},
    rows = math.max(grouped, 1),
    attention_flops = 4 * seen * options.heads * options.head_dim / training.tp,
    saved = { all = 2 * queries, products = queries, alternate = queries },
  }
end

---@param options CompressedAttentionOptions
---@return Block
return function(options)
  local parts, rotary = parts_of(options), options.rotary

  local function attend_to_entries(q, tokens, entries, chosen, pass, how)
    if chosen and pass.hooks.sparse_attention then
      local kv = tl.concat({ entries, tokens }, 2)
      return pass.hooks.sparse_attention(q, kv, kv, merged(how, { chosen = chosen }))
    end
    local count, finished = entries:size(2), (pass.positions + 1):floor_div(options.rate):unsqueeze(-1)
    local sees = tl.arange(count):lt(finished):broadcast_to { q:size(0), q:size(2), count }
    if chosen then sees = sees:logical_and(attend.mask_of(chosen, count)) end
    return attend_to_both(q, tokens:squeeze(1), entries:squeeze(1), sees, pass, how)
  end

  local function forward(p, x, pass)
    local function apply(key, input) return parts[key].forward(p[key], input, pass) end
    local cos, sin = rotary.waves(pass, x:dtype())
    local q_latent = apply("q_norm", apply("q_down", x))
    local q = rotary.rotate(swap_seq_and_heads(tl.rms_norm(apply("q", q_latent), nil, { eps = options.eps })), cos, sin)
    local tokens = attend.append(pass, "kv", rotary.rotate(apply("kv_norm", apply("kv", x)):unsqueeze(1), cos, sin))

    local how = { window = options.window, sinks = p.sinks }
    local attended
    if parts.compressor then
      local entries = parts.compressor.forward(p.compressor, x, pass)
      local chosen = parts.indexer and parts.indexer.forward(p.indexer, x, pass, q_latent)
      attended = attend_to_entries(q, tokens, entries, chosen, pass, how)
    else
      attended = attend.over(q, tokens, tokens, pass, how)
    end

    -- The values were rotated along with the keys. Rotating back by the query's position leaves only the distance.
    local results = swap_seq_and_heads(rotary.rotate(attended, cos, -sin))
    local grouped = results:reshape { x:size(0), x:size(1), options.output_groups, -1 }
    return apply("o", tl.einsum("bsgi,gri->bsgr", grouped, p.o_down))
  end

  local function cache(batch, length, dtype)
    return { kv = tl.abstract({ batch, 1, length, options.head_dim }, dtype) }
  end

  local function split_problem(tp) return attend.split_problem(options.heads, 1, tp) end

  return {
    name = "attn",
    parts = parts,
    forward = tl.scope("attention", forward),
    cache = cache,
    reach = options.window,
    split_problem = split_problem,
    cost = function(training) return cost_of(options, training) end,
  }
end
