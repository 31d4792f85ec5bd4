-- Other ways in which frameworks compute the parts of a transformer.
local tl, host = ...
local plain_hooks = host.load("models/pass").hooks()
local kernels = {}

---Attention as separate kernels, which store the scores, as before FlashAttention.
---@param dropout number the rate on the attention weights
---@return fun(q: Tensor, k: Tensor, v: Tensor, options: table): Tensor
function kernels.unfused_attention(dropout)
  return function(q, k, v, options)
    local batch, heads, seq, head_dim = unpack(q:shape())
    local kv_heads = k:size(1)
    q = q:reshape { batch, kv_heads, heads / kv_heads, seq, head_dim }
    local scores = tl.einsum("bhgqd,bhkd->bhgqk", q, k) * (options.scale or head_dim ^ -0.5)
    if options.softcap then scores = tl.tanh(scores / options.softcap) * options.softcap end
    -- Every score is computed and then masked, so a causal mask stands for any other at the same cost.
    local visible = tl.arange(seq):unsqueeze(1):ge(tl.arange(k:size(2)))
    local weights = tl.dropout(tl.where(visible, scores, -math.huge):softmax(), dropout)
    return tl.einsum("bhgqk,bhkd->bhgqd", weights, v):reshape { batch, heads, seq, v:size(3) }
  end
end

---The middle of an MLP as one kernel each way. It keeps only its inputs, so a SwiGLU stores no result of its SiLU.
---@param combine fun(up: Tensor, gate: Tensor?): Tensor
---@param up Tensor
---@param gate? Tensor
---@return Tensor
function kernels.fused_activation(combine, up, gate) return tl.checkpoint(combine)(up, gate) end

---A norm as one kernel. That adds any offset to the scale itself, so a scale in f32 does not widen the activations.
---@param x Tensor
---@param scale? Tensor
---@param bias? Tensor
---@param options { eps: number, centered: boolean }
---@return Tensor
function kernels.fused_norm(x, scale, bias, options)
  return plain_hooks.norm(x, scale and scale:cast(x:dtype()), bias, options)
end

---A layer norm or an RMS norm as separate kernels in f32.
---@param x Tensor
---@param scale? Tensor
---@param bias? Tensor
---@param options { eps: number, centered: boolean }
---@return Tensor
function kernels.unfused_norm(x, scale, bias, options)
  local wide = x:cast("f32")
  if options.centered then wide = wide - wide:mean(-1, { keepdims = true }) end
  local inverse_std = tl.rsqrt((wide ^ 2):mean(-1, { keepdims = true }) + options.eps)
  local y = (wide * inverse_std):cast(x:dtype())
  if scale then y = y * scale:cast(x:dtype()) end
  if bias then y = y + bias end
  return y
end

-- Tokens in slots are [batch, experts, capacity, width].
local function multiply_slots(p, slots)
  local y = p.w and tl.einsum("besi,eio->beso", slots, p.w) or tl.einsum("besi,eoi->beso", slots, p.weight)
  if p.b then y = y + p.b:unsqueeze(1) end
  return y
end

---Experts with a fixed capacity, as frameworks train them. Each gets slots for its even share of each sequence, and the
---choices that come after those are taken are dropped.
---@param to_experts fun(slots: Tensor): Tensor is applied before the experts run
---@param from_experts fun(slots: Tensor): Tensor is applied after
---@return fun(x: Tensor, routing: Routing): Tensor
function kernels.experts_with_capacity(to_experts, from_experts)
  return function(x, routing)
    local batch, seq, hidden = unpack(x:shape())
    local experts, per_token = routing.count, routing.chosen:size(-1)
    local choices = seq * per_token
    local capacity = math.ceil(choices / experts)
    local slots = experts * capacity

    local chosen = routing.chosen:reshape { batch, choices }
    local counts_so_far = tl.one_hot(chosen, experts, "i32"):cumsum(1)
    local position_in_expert = counts_so_far:take_along(chosen:unsqueeze(-1), 2):squeeze(-1) - 1
    local has_slot = position_in_expert:lt(capacity)
    local slot = chosen * capacity + position_in_expert:minimum(capacity - 1)

    -- An empty slot holds the first token, and nothing reads its result. Dropped choices go to a spare slot.
    local tokens = tl.arange(choices):floor_div(per_token):broadcast_to { batch, choices }
    local slot_or_spare = tl.where(has_slot, slot, slots)
    local slot_tokens = tl.zeros({ batch, slots + 1 }, "i32"):put_along(slot_or_spare, tokens, 1):slice(1, 0, slots)
    local sent = x:take_along(slot_tokens:unsqueeze(-1), 1):reshape { batch, experts, capacity, hidden }
    local results = from_experts(routing.mlp(multiply_slots, to_experts(sent)))

    local returned = results:reshape { batch, slots, -1 }:take_along(slot:unsqueeze(-1), 1)
    local weights = has_slot:reshape(routing.weights:shape()):where(routing.weights, 0)
    return (returned:reshape { batch, seq, per_token, -1 } * weights:unsqueeze(-1)):sum(2)
  end
end

return kernels
