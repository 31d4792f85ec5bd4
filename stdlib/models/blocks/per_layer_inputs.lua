-- Gemma's per-layer embeddings. Each token has a short vector for every layer, which that layer gates and adds to the
-- residual stream.
local tl, host = ...
local activations, merged = host.load("models/activations"), host.load("common/helpers").merged
local linear, norm = host.load("models/blocks/linear"), host.load("models/blocks/norm")
local per_layer_inputs = {}

---@class PerLayerOptions
---@field hidden integer
---@field layers integer
---@field dim integer
---@field vocab integer
---@field activation string
---@field eps number

---An embedding that also leaves the vectors in `pass.shared`: half from a table, and half from its own result.
---@param options PerLayerOptions
---@param embedding Block
---@return Block
function per_layer_inputs.embedding(options, embedding)
  local layers, dim = options.layers, options.dim
  local parts = merged(embedding.parts, {
    layer_table = {
      name = "embed_tokens_per_layer.weight", shape = { options.vocab, layers, dim },
      stored = { options.vocab, layers * dim }, split = 0,
    },
    layer_projection = linear {
      name = "per_layer_model_projection", inputs = options.hidden, outputs = { layers, dim },
    },
    layer_norm = norm { name = "per_layer_projection_norm", width = dim, eps = options.eps },
  })

  local function forward(p, ids, pass)
    local x = embedding.forward(p, ids, pass)
    local looked_up = tl.embedding(p.layer_table, ids) * math.sqrt(dim)
    local projected = parts.layer_projection.forward(p.layer_projection, x, pass) / math.sqrt(options.hidden)
    pass.shared.layer_inputs = (looked_up + parts.layer_norm.forward(p.layer_norm, projected, pass)) / math.sqrt(2)
    return x
  end

  return merged(embedding, { parts = parts, forward = forward })
end

---The block that gives what a layer adds.
---@param options PerLayerOptions
---@return Block
function per_layer_inputs.sublayer(options)
  local combine = activations.combining(options.activation)
  local parts = {
    gate = linear { name = "per_layer_input_gate", inputs = options.hidden, outputs = options.dim },
    up = linear { name = "per_layer_projection", inputs = options.dim, outputs = options.hidden },
    norm = norm { name = "post_per_layer_input_norm", width = options.hidden, eps = options.eps },
  }

  local function forward(p, x, pass)
    local function apply(key, input) return parts[key].forward(p[key], input, pass) end
    local own = pass.shared.layer_inputs:take(pass.layer, 2)
    return apply("norm", apply("up", combine(own, apply("gate", x))))
  end

  return { parts = parts, forward = forward }
end

return per_layer_inputs
