-- The lightning indexer of DeepSeek's sparse attention. A few narrow heads score every key, and a query then attends
-- only to its best ones. The choice has no gradient.
local tl, host = ...
local linear, widening = host.load("models/blocks/linear"), host.load("common/widening")
local sequence = host.load("models/sequence")

local QUERIES_AT_ONCE = 256 -- It bounds the memory of the scores, which are [queries, heads, keys].

---@class IndexerOptions
---@field hidden integer
---@field q_rank integer The width of the attention's latent of queries.
---@field heads integer
---@field head_dim integer
---@field keep integer The keys that a query chooses.
---@field keys Block It gives all the keys so far, [batch, 1, keys, head_dim].
---@field rotary Block For the queries.
---@field rate? integer The tokens that one key stands for; 1 by default.

-- Constant factors of the scores are left out, as they do not change which are best.
local function best_keys(queries, keys, keep)
  local by_head = tl.einsum("bshd,bnd->bshn", queries.q, keys, { dtype = queries.weights:dtype() }):relu()
  local scores = tl.einsum("bshn,bsh->bsn", by_head, queries.weights)
  local is_visible = tl.arange(keys:size(1)):lt(queries.visible:unsqueeze(-1))
  local _, best = tl.topk(tl.where(is_visible, scores, -math.huge), keep)
  return best
end

local function best_keys_in_chunks(queries, keys, keep)
  local seq = queries.q:size(1)
  local chunks = tl.tree.map(function(all) return sequence.chunks(all, math.min(seq, QUERIES_AT_ONCE)) end, queries)
  local function choose(no_carry, chunk) return no_carry, best_keys(chunk, keys, keep) end
  local _, best = tl.scan(choose, {}, chunks)
  return sequence.unchunked(best, seq)
end

---Its forward pass gives the numbers of each query's keys, [batch, seq, keep], or nil if there are no more keys than it
---may keep. A query that sees fewer is given later ones too, which the attention must hide.
---@param options IndexerOptions
---@return Block
return function(options)
  local parts = {
    q = linear { name = "wq_b", inputs = options.q_rank, outputs = { options.heads, options.head_dim } },
    weights = linear { name = "weights_proj", inputs = options.hidden, outputs = options.heads },
    keys = options.keys,
    rotary = options.rotary,
  }

  local function forward(p, x, pass, q_latent)
    local keys = parts.keys.forward(p.keys, x, pass):squeeze(1):stop_gradient()
    if keys:size(1) <= options.keep then return nil end

    local q = parts.q.forward(p.q, q_latent, pass):transpose { 0, 2, 1, 3 }
    local queries = {
      q = parts.rotary.forward(nil, q, pass):transpose { 0, 2, 1, 3 }:stop_gradient(),
      weights = widening.widen(parts.weights.forward(p.weights, x, pass)):stop_gradient(),
      visible = (pass.positions + 1):floor_div(options.rate or 1),
    }
    return ((pass.hooks.best_keys or best_keys_in_chunks)(queries, keys, options.keep))
  end

  return { name = "indexer", parts = parts, forward = tl.scope("indexer", forward), keep = options.keep }
end
