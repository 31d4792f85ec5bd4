-- Manifold-constrained hyper-connections (Xie et al. 2025). The residual is several streams, [batch, seq, streams,
-- hidden]. Each token decides how a sublayer reads them, how its result is added to them, and how they mix.
local tl, host = ...
local merged, widen = host.load("common/helpers").merged, host.load("common/widening").widen
local hyper_connections = {}

---@class HyperOptions
---@field hidden integer
---@field streams integer
---@field iterations integer Of Sinkhorn's normalisation.
---@field eps number It keeps the weights above 0.
---@field norm_eps number

-- A block that gives a tensor of logits for each of some widths. Its weights are NAME_fn, NAME_base and NAME_scale.
local function logits_block(options, stems, widths)
  local total = 0
  for _, width in ipairs(widths) do total = total + width end
  local function names(suffix) return tl.tree.map(function(stem) return stem .. suffix end, stems) end
  local parts = {
    weight = { name = names("_fn"), shape = { total, options.streams * options.hidden }, dtype = "f32", uses = 1 },
    b = { name = names("_base"), shape = { total }, dtype = "f32", init = tl.nn.init.constant(0) },
    scale = { name = names("_scale"), shape = { #widths }, dtype = "f32", init = tl.nn.init.constant(1) },
  }

  local function forward(p, streams)
    local flat = widen(streams:reshape { streams:size(0), streams:size(1), -1 })
    local projected = tl.einsum("bsh,oh->bso", tl.rms_norm(flat, nil, { eps = options.norm_eps }), p.weight)
    local logits, biases = projected:split(widths, -1), p.b:split(widths)
    for i in ipairs(widths) do logits[i] = logits[i] * p.scale[i - 1] + biases[i] end
    return unpack(logits)
  end

  return { parts = parts, forward = tl.scope("hyper-connections", forward) }
end

local function read(streams, logits, options)
  return (streams * (logits:sigmoid() + options.eps):unsqueeze(-1)):sum(2):cast(streams:dtype())
end

-- Matrices whose rows and columns all add up to nearly 1, so that mixing neither grows nor shrinks the residual.
local function doubly_stochastic(logits, options)
  local function normalized(matrix, axis) return matrix / (matrix:sum(axis, { keepdims = true }) + options.eps) end
  local matrix = normalized(logits:softmax() + options.eps, -2)
  for _ = 2, options.iterations do matrix = normalized(normalized(matrix, -1), -2) end
  return matrix
end

---A transformer layer on the streams.
---@param options HyperOptions
---@param sublayers { attention_norm: Block, attention: Block, mlp_norm: Block, mlp: Block }
---@return Block
function hyper_connections.layer(options, sublayers)
  local count = options.streams
  local widths = { count, count, count * count }
  local parts = merged(sublayers, {
    attention_streams = logits_block(options, { "hc_attn" }, widths),
    mlp_streams = logits_block(options, { "hc_ffn" }, widths),
  })

  local function sublayer(key, p, streams, pass)
    -- This is cheaper to compute again than the streams are to keep in 32 bits.
    local input, writing, mixing = tl.checkpoint(function(own, x)
      local reads, writes, mixes = parts[key .. "_streams"].forward(own, x)
      local matrices = doubly_stochastic(mixes:reshape { x:size(0), x:size(1), count, count }, options)
      return read(x, reads, options), (2 * writes:sigmoid()):cast(x:dtype()), matrices:cast(x:dtype())
    end)(p[key .. "_streams"], streams)
    input = pass.hooks.layer_input(parts[key .. "_norm"].forward(p[key .. "_norm"], input, pass))
    local output = pass.hooks.dropout(pass.hooks.residual(parts[key].forward(p[key], input, pass)))
    return writing:unsqueeze(-1) * output:unsqueeze(2) + tl.einsum("bsij,bsih->bsjh", mixing, streams)
  end

  local function forward(p, streams, pass) return sublayer("mlp", p, sublayer("attention", p, streams, pass), pass) end

  return { parts = parts, forward = forward }
end

---An embedding whose result starts every stream.
---@param options HyperOptions
---@param embedding Block
---@return Block
function hyper_connections.spreading(options, embedding)
  local function forward(p, ids, pass)
    local x = embedding.forward(p, ids, pass)
    return x:unsqueeze(2):broadcast_to { x:size(0), x:size(1), options.streams, options.hidden }
  end
  return merged(embedding, { forward = forward })
end

---The block that makes one vector of the streams, for the head.
---@param options HyperOptions
---@return Block
function hyper_connections.gathering(options)
  local logits = logits_block(options, { "hc_head.hc", "hc_head" }, { options.streams })
  local function forward(p, streams) return read(streams, logits.forward(p, streams), options) end
  return { parts = logits.parts, forward = forward }
end

return hyper_connections
