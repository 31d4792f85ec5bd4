-- Makes the Pass that blocks are given, which blocks.lua describes.
local tl, host = ...
local merged = host.load("common/helpers").merged
local pass = {}

---Where a plan or an estimate steps into the blocks.
---@class Hooks
---@field residual fun(x: Tensor): Tensor On the embedding, and on a sublayer's output.
---@field dropout fun(x: Tensor): Tensor On a sublayer's output, just before it is added.
---@field layer_input fun(x: Tensor): Tensor On what goes into a sublayer or the logits.
---@field attention fun(q: Tensor, k: Tensor, v: Tensor, options: table): Tensor
---@field norm fun(x: Tensor, scale: Tensor?, bias: Tensor?, options: { eps: number, centered: boolean }): Tensor
---@field activation fun(combine: function, up: Tensor, gate: Tensor?): Tensor Applies the middle of an MLP.
---@field experts? fun(x: Tensor, routing: Routing): Tensor In place of the grouped matmuls.
---@field best_keys? fun(queries: table, keys: Tensor, keep: integer): Tensor In place of an indexer's scores and top-k.
---@field sparse_attention? fun(q: Tensor, k: Tensor, v: Tensor, options: table): Tensor In place of a mask of `chosen`.
---@field recurrence? fun(inputs: LinearAttentionInputs, chunk: integer): Tensor In place of that of linear attention.
---@field append? fun(past: Tensor, new: Tensor): Tensor In place of the write of new positions into a cache.

local function identity(x) return x end

local function norm(x, scale, bias, options)
  if options.centered then return tl.layer_norm(x, scale, bias, { eps = options.eps }) end
  return tl.rms_norm(x, scale, { eps = options.eps })
end

local function apply(f, ...) return f(...) end

local HOOKS = {
  residual = identity, dropout = identity, layer_input = identity, attention = tl.attention, norm = norm,
  activation = apply,
}

---@param given? table some hooks
---@return Hooks
function pass.hooks(given) return merged(HOOKS, given or {}) end

---The tensors of a pass that all its blocks share.
---@param seq integer
---@param inputs { ids: Tensor?, types: Tensor?, counts: Tensor?, start: Tensor?, totals: Tensor? }
---@return table
function pass.tensors(seq, inputs)
  local offsets = tl.arange(seq):unsqueeze(0)
  return {
    ids = inputs.ids,
    types = inputs.types,
    counts = inputs.counts,
    start = inputs.start,
    totals = inputs.totals,
    positions = inputs.start and offsets + inputs.start:reshape { -1, 1 } or offsets,
    mask = inputs.counts and offsets:lt(inputs.counts:unsqueeze(1)),
  }
end

return pass
