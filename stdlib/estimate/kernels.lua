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

return kernels
