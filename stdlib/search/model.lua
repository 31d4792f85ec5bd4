-- Lower bounds on what the layers of a model cost together, whatever their kinds, and on what its head costs.
local _, host = ...
local Layer = host.load("search/layer")

---@class ModelCosts
---@field layer_seconds number Of the quickest layer, for both passes of a micro-batch.
---@field mean_seconds number Of all layers.
---@field saved_bytes number Of the layer that saves least for its backward pass.
---@field head_seconds number

local Model = {}
Model.__index = Model

---@param of_kinds LayerCosts[] for each kind of layer
---@param head_seconds number
---@return ModelCosts
function Model:summary(of_kinds, head_seconds)
  local costs = { layer_seconds = math.huge, saved_bytes = math.huge, mean_seconds = 0, head_seconds = head_seconds }
  for i, own in ipairs(of_kinds) do
    costs.layer_seconds = math.min(costs.layer_seconds, own.seconds)
    costs.saved_bytes = math.min(costs.saved_bytes, own.saved_bytes)
    costs.mean_seconds = costs.mean_seconds + self.shares[i] * own.seconds
  end
  return costs
end

---In closed form. Without `is_split`, only what is sure before micro_batch is fixed.
---@param candidate table
---@param is_split? boolean whether tp splits the activations between layers
---@return ModelCosts
function Model:costs(candidate, is_split)
  local of_kinds = {}
  for i, layer in ipairs(self.kinds) do
    of_kinds[i] = is_split == nil and layer:arithmetic_costs(candidate) or layer:costs(candidate, is_split)
  end
  return self:summary(of_kinds, Layer.matmul_seconds(self.prices, candidate, self.head_weights))
end

---The logits, or the keys and values of whole sequences: no number of stages makes those smaller.
---@param candidate table
---@return number
function Model:largest_tensor_bytes(candidate)
  local per_token = math.max(self.logits / candidate.cp, 2 * self.key_width)
  return candidate.micro_batch * candidate.seq * per_token * self.prices.element_bytes / candidate.tp
end

-- For each n, the fewest weights that n layers can have.
local function least_weights(layers, by_block)
  local sizes, sums = {}, { [0] = 0 }
  for i, block in ipairs(layers) do sizes[i] = by_block[block].weights end
  table.sort(sizes)
  for n, size in ipairs(sizes) do sums[n] = sums[n - 1] + size end
  return sums
end

---@param settings table from `read` in estimate/settings.lua
---@return table
return function(settings)
  local definition, config, prices = settings.definition, settings.config, host.load("search/prices")(settings)
  local model = { prices = prices, kinds = {}, shares = {}, key_width = 0 }
  local by_block, counts = {}, {}
  for _, block in ipairs(definition.layers) do counts[block] = (counts[block] or 0) + 1 end
  for i, block in ipairs(definition.kinds) do
    by_block[block] = Layer.new(block, settings, prices)
    model.kinds[i], model.shares[i] = by_block[block], counts[block] / #definition.layers
    for _, cost in ipairs(by_block[block]:sublayers(1)) do
      model.key_width = math.max(model.key_width, cost.key_width or 0)
    end
  end
  model.least_weights = least_weights(definition.layers, by_block)
  model.logits = config.task == "lm" and config.vocab or 0
  model.head_weights = config.hidden * model.logits
  return setmetatable(model, Model)
end
