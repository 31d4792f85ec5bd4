-- Mixtral's layer of experts. Its parameters are `router.w`, [hidden, experts], and `experts`, an MLP
-- whose matrices have a leading axis of experts.
local tl, host = ...
local mlp = host.load("models/mlp")
local experts = {}

-- The weights and the numbers of each token's experts, both [batch, seq, experts_per_token].
local function choose(p, x, config)
  local logits, chosen = tl.topk(tl.matmul(x, p.router.w), config.experts_per_token)
  return logits:softmax(), chosen
end

-- Tokens that all experts share are [batch, seq, width]. Others are [batch, experts, slots, width].
local function linear(p, x) return tl.einsum(x:rank() == 3 and "bsi,eio->beso" or "besi,eio->beso", x, p.w) end

---Drops no token. Shapes are static, so that takes running every expert on every token.
---@param p table
---@param x Tensor [batch, seq, hidden]
---@param config ModelConfig
---@param options? { activation: function? } the hook of that name
---@return Tensor
function experts.exact(p, x, config, options)
  local weights, chosen = choose(p, x, config)
  local gates = (tl.one_hot(chosen, config.experts, x:dtype()) * weights:unsqueeze(-1)):sum(2)
  return tl.einsum("besh,bse->bsh", mlp(linear, p.experts, x, config, options and options.activation), gates)
end

local function identity(x) return x end

---Gives each expert `capacity_factor` times its even share of each sequence, and drops the choices that
---come after those slots are taken. `to_experts` and `from_experts` are applied to the slots,
---[batch, experts, capacity, hidden], before and after the experts run.
---@param p table
---@param x Tensor [batch, seq, hidden]
---@param config ModelConfig
---@param options? { capacity_factor: number?, to_experts: function?, from_experts: function?, activation: function? }
---@return Tensor
function experts.routed(p, x, config, options)
  options = host.options("models.routed", options, {
    capacity_factor = 1, to_experts = identity, from_experts = identity, activation = false,
  })
  local batch, seq, hidden = unpack(x:shape())
  local choices = seq * config.experts_per_token
  local capacity = math.min(math.ceil(options.capacity_factor * choices / config.experts), seq)
  local slots = config.experts * capacity

  local weights, chosen = choose(p, x, config)
  chosen = chosen:reshape { batch, choices }
  local counts_so_far = tl.one_hot(chosen, config.experts, "i32"):cumsum(1)
  local position_in_expert = counts_so_far:take_along(chosen:unsqueeze(-1), 2):squeeze(-1) - 1
  local has_slot = position_in_expert:lt(capacity)
  local slot = chosen * capacity + position_in_expert:minimum(capacity - 1)

  -- An empty slot holds the first token, and nothing reads its result. Dropped choices go to a spare slot.
  local tokens = tl.arange(choices):floor_div(config.experts_per_token):broadcast_to { batch, choices }
  local slot_or_spare = tl.where(has_slot, slot, slots)
  local slot_tokens = tl.zeros({ batch, slots + 1 }, "i32"):put_along(slot_or_spare, tokens, 1):slice(1, 0, slots)
  local sent = x:take_along(slot_tokens:unsqueeze(-1), 1):reshape { batch, config.experts, capacity, hidden }
  local computed = mlp(linear, p.experts, options.to_experts(sent), config, options.activation)
  local results = options.from_experts(computed)

  local returned = results:reshape { batch, slots, hidden }:take_along(slot:unsqueeze(-1), 1)
  weights = has_slot:reshape(weights:shape()):where(weights, 0)
  return (returned:reshape { batch, seq, config.experts_per_token, hidden } * weights:unsqueeze(-1)):sum(2)
end

return experts
