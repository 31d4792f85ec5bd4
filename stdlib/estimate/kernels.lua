-- Other ways in which frameworks compute the parts of a transformer.
local tl = ...
local kernels = {}

---Attention as separate kernels, which store the scores.
---@param rate number of dropout
---@return fun(q: Tensor, k: Tensor, v: Tensor, options: table): Tensor
function kernels.plain_attention(rate)
  return function(q, k, v, options)
    local batch, heads, seq, dim = unpack(q:shape())
    q = q:reshape { batch, k:size(1), heads / k:size(1), seq, dim }
    local scores = tl.einsum("bhgqd,bhkd->bhgqk", q, k) * (options.scale or dim ^ -0.5)
    local visible = options.mask or tl.arange(seq):unsqueeze(1):ge(tl.arange(seq))
    local weights = tl.dropout(tl.where(visible, scores, -math.huge):softmax(), rate)
    return tl.einsum("bhgqk,bhkd->bhgqd", weights, v):reshape { batch, heads, seq, dim }
  end
end

---A norm as separate kernels in f32.
---@param p { scale: Tensor, bias: Tensor? }
---@param x Tensor
---@param options { eps: number }
---@return Tensor
function kernels.plain_norm(p, x, options)
  local wide = x:cast("f32")
  if p.bias then wide = wide - wide:mean(-1, { keepdims = true }) end
  local scale = tl.rsqrt((wide ^ 2):mean(-1, { keepdims = true }) + options.eps)
  local normed = (wide * scale):cast(x:dtype())
  return p.bias and normed * p.scale + p.bias or normed * p.scale
end

---Replaces the weights of q, k and v by one, [hidden, kv_heads, the heads of a group and 2, head_dim].
---@param p table the abstract parameters of an attention
function kernels.fuse_qkv(p)
  local hidden, groups, dim = unpack(p.k.w:shape())
  local members = p.q.w:size(1) / groups + 2
  p.qkv = { w = tl.abstract { hidden, groups, members, dim }, b = p.q.b and tl.abstract { groups, members, dim } }
  p.q, p.k, p.v = nil, nil, nil
end

---`tl.nn.attention` on such weights.
---@param p table
---@param x Tensor
---@param options { attend: function }
---@return Tensor
function kernels.fused_heads(p, x, options)
  local all = tl.einsum("bsw,wgmd->bsgmd", x, p.qkv.w)
  local batch, seq, _, members, dim = unpack(all:shape())
  local heads = tl.tree.map(function(part) return part:reshape { batch, seq, -1, dim }:transpose { 0, 2, 1, 3 } end,
    tl.split(p.qkv.b and all + p.qkv.b or all, { members - 2, 1, 1 }, 3))
  local y = tl.einsum("bshd,hdw->bsw", options.attend(unpack(heads)):transpose { 0, 2, 1, 3 }, p.o.w)
  return p.o.b and y + p.o.b or y
end

return kernels
