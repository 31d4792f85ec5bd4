-- Chooses each token's experts as DeepSeek does. An expert's score is its weight, but the choice may also depend on a
-- correction, on the other experts of its group, or only on the token.
local tl, host = ...
local activations, widening = host.load("models/activations"), host.load("common/widening")

---@class ScoredRouterOptions
---@field name? string Of the matrix; "gate" by default.
---@field hidden integer
---@field experts integer
---@field per_token integer
---@field score string "softmax", or an increasing activation such as "sigmoid".
---@field correction? string|string[] The name of a number for each expert, added to its score only for the choice.
---@field groups? integer Equal runs of experts. A token's experts come from its best `groups_per_token`.
---@field groups_per_token? integer
---@field group_best? integer A group ranks by the sum of this many of its best scores; 2 by default.
---@field table? { name: string, vocab: integer } The experts of each token id are looked up, and not chosen.
---@field normalize? boolean The weights of the chosen experts add up to 1.
---@field scale? number It then multiplies them.

-- Minus infinity for the experts outside a token's best groups.
local function within_best_groups(ranks, options)
  local batch, seq = ranks:size(0), ranks:size(1)
  local grouped = ranks:reshape { batch, seq, options.groups, -1 }
  local group_ranks = tl.topk(grouped, options.group_best or 2):sum(-1)
  local _, best = tl.topk(group_ranks, options.groups_per_token or 1)
  local is_best = best:unsqueeze(-1):eq(tl.arange(options.groups)):any(-2)
  return tl.where(is_best:unsqueeze(-1), grouped, -math.huge):reshape(ranks:shape())
end

-- What only steers the choice has no gradient. The table holds floats, as all parameters do.
local function frozen_parts(options)
  local experts, parts = options.experts, {}
  if options.correction then
    parts.correction = { name = options.correction, shape = { experts }, dtype = "f32", init = tl.nn.init.constant(0) }
  end
  if options.table then
    local function in_turn(shape) return (tl.arange(shape[1] * shape[2]) % experts):cast("f32"):reshape(shape) end
    local shape = { options.table.vocab, options.per_token }
    parts.table = { name = options.table.name, shape = shape, dtype = "f32", stored_dtype = "i64", init = in_turn }
  end
  return parts
end

---Its forward pass gives the weights and the numbers of the chosen experts, both [batch, seq, per_token].
---@param options ScoredRouterOptions
---@return Block
return function(options)
  local score = options.score == "softmax" and tl.softmax or activations.by_name[options.score]
  local leaves_out_groups = (options.groups_per_token or 1) < (options.groups or 1)

  local function choose(p, logits, scores, pass)
    if options.table then return tl.embedding(p.frozen.table, pass.ids):cast("i32") end
    -- Without a correction the logits rank the experts, since large ones differ where their scores tie.
    local ranks = options.correction and scores + p.frozen.correction or logits
    if leaves_out_groups then ranks = within_best_groups(ranks, options) end
    local _, chosen = tl.topk(ranks, options.per_token)
    return chosen
  end

  local function forward(p, x, pass)
    local logits = tl.einsum("bsh,eh->bse", x, p.weight, { dtype = widening.wide_dtype(x:dtype()) })
    local scores = score(logits)
    local chosen = choose(p, logits, scores, pass)
    local weights = scores:take_along(chosen, -1)
    if options.normalize then weights = weights / (weights:sum(-1, { keepdims = true }) + 1e-20) end
    return weights * (options.scale or 1), chosen
  end

  local matrix = { name = (options.name or "gate") .. ".weight", shape = { options.experts, options.hidden }, uses = 1 }
  return {
    parts = { weight = matrix, frozen = { parts = frozen_parts(options) } },
    forward = tl.scope("router", forward),
    groups = leaves_out_groups and options.groups or nil,
    groups_per_token = leaves_out_groups and (options.groups_per_token or 1) or nil,
  }
end
