-- Multi-token prediction, as DeepSeek-V3 trains. For each further token there is one more layer, a projection of its
-- input, and a second use of the head. The blocks of tl.models leave those out, since generation does not need them.
local tl, host = ...
local linear, merged = host.load("models/blocks/linear"), host.load("common/helpers").merged
local prediction = {}

---Adds the layers and the projections to a model, in place. Its `predictions` are the keys of those in the head.
---@param definition Definition
---@param config ModelConfig
function prediction.add(definition, config)
  definition.predictions = {}
  local count = config.task == "lm" and config.prediction_layers or 0
  if count == 0 then return end
  local layers, parts = { unpack(definition.layers) }, merged(definition.head.parts)
  for i = 1, math.min(count, config.layers) do
    definition.predictions[i] = "prediction_" .. i
    parts[definition.predictions[i]] = linear { inputs = 2 * config.hidden, outputs = config.hidden, order = "in_out" }
    table.insert(layers, layers[#layers])
  end
  definition.layers, definition.head = layers, merged(definition.head, { parts = parts })
end

---What goes into the head for each token that is predicted. The stream stands for the embedding of the next token too,
---which has its shape.
---@param definition Definition
---@param p table the parameters of the head
---@param x Tensor the stream after all the layers
---@return Tensor[]
function prediction.inputs_of_head(definition, p, x)
  local inputs = { x }
  for i, key in ipairs(definition.predictions) do
    inputs[i + 1] = definition.head.parts[key].forward(p[key], tl.concat({ x, x }, -1))
  end
  return inputs
end

return prediction
