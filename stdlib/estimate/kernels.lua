-- Other ways in which frameworks compute the parts of a transformer.
local tl = ...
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
    local visible = options.mask or tl.arange(seq):unsqueeze(1):ge(tl.arange(seq))
    local weights = tl.dropout(tl.where(visible, scores, -math.huge):softmax(), dropout)
    return tl.einsum("bhgqk,bhkd->bhgqd", weights, v):reshape { batch, heads, seq, head_dim }
  end
end

---A layer norm or an RMS norm as separate kernels in f32.
---@param p { scale: Tensor, bias: Tensor? } only a layer norm has a bias
---@param x Tensor
---@param options { eps: number }
---@return Tensor
function kernels.unfused_norm(p, x, options)
  local wide = x:cast("f32")
  if p.bias then wide = wide - wide:mean(-1, { keepdims = true }) end
  local inverse_std = tl.rsqrt((wide ^ 2):mean(-1, { keepdims = true }) + options.eps)
  local scaled = (wide * inverse_std):cast(x:dtype()) * p.scale
  return p.bias and scaled + p.bias or scaled
end

---Replaces the weights of q, k and v by one, [hidden, kv_heads, slots, head_dim]. The slots of a group are its
---queries, its key and its value: 32 heads with 8 of keys and values have 4 + 2 slots.
---@param p table the abstract parameters of an attention
function kernels.fuse_qkv(p)
  local hidden, kv_heads, head_dim = unpack(p.k.w:shape())
  local slots = p.q.w:size(1) / kv_heads + 2
  p.qkv = { w = tl.abstract { hidden, kv_heads, slots, head_dim } }
  if p.q.b then p.qkv.b = tl.abstract { kv_heads, slots, head_dim } end
  p.q, p.k, p.v = nil, nil, nil
end

---`tl.nn.attention` on such weights.
---@param p table
---@param x Tensor [batch, seq, hidden]
---@param options { attend: function }
---@return Tensor
function kernels.fused_qkv_attention(p, x, options)
  local qkv = tl.einsum("bsw,wgmd->bsgmd", x, p.qkv.w)
  if p.qkv.b then qkv = qkv + p.qkv.b end
  local batch, seq, _, slots, head_dim = unpack(qkv:shape())
  local function as_heads(part) return part:reshape { batch, seq, -1, head_dim }:transpose { 0, 2, 1, 3 } end
  local q, k, v = unpack(tl.tree.map(as_heads, tl.split(qkv, { slots - 2, 1, 1 }, 3)))
  local y = tl.einsum("bshd,hdw->bsw", options.attend(q, k, v):transpose { 0, 2, 1, 3 }, p.o.w)
  return p.o.b and y + p.o.b or y
end

return kernels
