-- Lower bounds, in closed form, on what one micro-batch costs in a transformer layer and in the head.
local _, host = ...
local ceil, max = math.ceil, math.max

---@class LayerCosts
---@field layer_seconds number of the forward and the backward pass together
---@field head_seconds number the same for the logits
---@field saved_bytes number of the activations that the layer saves for its backward pass

-- A weight takes a multiply and an add for each token, in the forward pass and in each of two gradients.
local FLOPS_PER_WEIGHT = 6

-- The backward pass of attention has twice the matmuls of the forward pass.
local ATTENTION_PASSES = 3

-- How often the norms and the residual additions of a layer at least read or write the activations between layers.
local RESIDUAL_ACCESSES = 10

-- The least that a norm moves for each element, forward and backward, as separate kernels in f32.
local UNFUSED_NORM_BYTES = 80

local Model = {}
Model.__index = Model

---@param kind string
---@param bytes number of the whole buffer
---@param size integer of the group
---@param stride integer between the ids of its members
---@return number
function Model:collective_seconds(kind, bytes, size, stride)
  if size == 1 then return 0 end
  local phases = kind == "all_reduce" and 2 or 1
  return self.rates.collective(kind, bytes * (size - 1) / size * phases, size, stride)
end

-- The forward pass, under a causal mask.
function Model:attention_seconds(candidate, tokens)
  local config = candidate.config
  local flops = 2 * tokens * candidate.seq * config.heads * config.head_dim / candidate.tp
  return flops * self.rates.attention_flop
end

---The costs that are sure before micro_batch is fixed: those of the arithmetic, at the chip's best rate.
---@param candidate table
---@return LayerCosts
function Model:arithmetic_costs(candidate)
  local config, tp = candidate.config, candidate.tp
  local tokens = candidate.micro_batch * candidate.seq / candidate.cp
  local seconds_per_weight = FLOPS_PER_WEIGHT * tokens / tp * self.rates.product_flop
  local attention = ATTENTION_PASSES * self:attention_seconds(candidate, tokens)
  return {
    layer_seconds = self.active_weights * seconds_per_weight + attention,
    head_seconds = config.hidden * config.vocab * seconds_per_weight,
    saved_bytes = tokens * config.hidden * self.element_bytes / tp,
  }
end

---The logits, or the keys and values of whole sequences: no number of stages makes those smaller.
---@param candidate table
---@return number
function Model:largest_tensor_bytes(candidate)
  local config = candidate.config
  local per_token = max(config.vocab / candidate.cp, 2 * config.kv_heads * config.head_dim)
  return candidate.micro_batch * candidate.seq * per_token * self.element_bytes / candidate.tp
end

-- The seconds of a linear layer: of its `forward` matmul, and of the two of its `backward` pass.
function Model:linear(tokens, inputs, outputs)
  local matmul = self.rates.product
  return {
    forward = matmul(tokens, inputs, outputs),
    backward = matmul(tokens, outputs, inputs) + matmul(inputs, tokens, outputs),
  }
end

-- The same when it is several matmuls, which may fill the device better than one would. So this is only the roofline.
function Model:grouped_linear(tokens, inputs, outputs)
  local seconds_per_weight = max(2 * tokens * self.rates.product_flop, self.element_bytes * self.rates.byte)
  local seconds = inputs * outputs * seconds_per_weight
  return { forward = seconds, backward = 2 * seconds }
end

-- The seconds of a column-parallel linear layer and the row-parallel one after it, with the collectives of tp.
-- `first_half` is the forward pass up to the second layer.
function Model:tensor_parallel_pair(candidate, sizes, columns, rows)
  local switches, tp = candidate.switches, candidate.tp
  local gather = sizes.is_split and self:collective_seconds("all_gather", sizes.activation_bytes, tp, 1) or 0
  local reduction = sizes.is_split and "reduce_scatter" or "all_reduce"
  local reduce = self:collective_seconds(reduction, sizes.activation_bytes, tp, 1)
  local overlapped_backward = max(columns.backward, gather + reduce)
  if switches.overlap_products then
    local first_half = max(columns.forward, gather)
    return {
      first_half = first_half,
      forward = first_half + max(rows.forward, reduce),
      backward = max(rows.backward, gather) + overlapped_backward,
    }
  end
  local columns_backward = switches.overlap_activations and overlapped_backward or gather + columns.backward + reduce
  return {
    first_half = gather + columns.forward,
    forward = gather + columns.forward + rows.forward + reduce,
    backward = gather + rows.backward + columns_backward,
  }
end

-- The sizes of a layer on one device.
function Model:sizes(candidate, is_split)
  local config, tp = candidate.config, candidate.tp
  local tokens = candidate.micro_batch * ceil(candidate.seq / candidate.cp)
  local ffn = ceil(config.ffn / tp)
  local activation_bytes = tokens * config.hidden * self.element_bytes
  return {
    is_split = is_split,
    tokens = tokens,
    ffn = ffn,
    query_width = ceil(config.heads / tp) * config.head_dim,
    key_width = ceil(config.kv_heads / tp) * config.head_dim,
    up_matrices = config.family == "gpt" and 1 or 2, -- A gated MLP has two.
    activation_bytes = activation_bytes,
    residual_bytes = activation_bytes / (is_split and tp or 1),
    ffn_bytes = tokens * ffn * (config.experts_per_token or 1) * self.element_bytes,
    routed_bytes = (config.experts_per_token or 0) * activation_bytes / tp,
  }
end

function Model:attention_projections(candidate, sizes)
  local hidden, tokens = candidate.config.hidden, sizes.tokens
  local linear = candidate.switches.fused_qkv and self.linear or self.grouped_linear
  local qkv = linear(self, tokens, hidden, sizes.query_width + 2 * sizes.key_width)
  return self:tensor_parallel_pair(candidate, sizes, qkv, self:linear(tokens, sizes.query_width, hidden))
end

function Model:mlp(candidate, sizes)
  local config = candidate.config
  local linear = config.experts and self.grouped_linear or self.linear
  local tokens = sizes.tokens * (config.experts_per_token or 1)
  local up = linear(self, tokens, config.hidden, sizes.ffn)
  local ups = { forward = sizes.up_matrices * up.forward, backward = sizes.up_matrices * up.backward }
  return self:tensor_parallel_pair(candidate, sizes, ups, linear(self, tokens, sizes.ffn, config.hidden))
end

-- The seconds of the norms, the residual additions and the activation function, which memory limits.
function Model:elementwise_seconds(candidate, sizes)
  local bytes = RESIDUAL_ACCESSES * sizes.residual_bytes + 2 * sizes.up_matrices * sizes.ffn_bytes
  if not candidate.switches.fused_norms then
    bytes = bytes + 2 * UNFUSED_NORM_BYTES * sizes.residual_bytes / self.element_bytes
  end
  return bytes * self.rates.byte
end

-- Tokens go to their experts and back in each pass, and only the matmuls can hide that.
function Model:exposed_all_to_all_seconds(candidate, sizes, projections, mlp)
  local stride = candidate.cp * candidate.tp
  local round_trip = 2 * self:collective_seconds("all_to_all", sizes.routed_bytes, candidate.ep, stride)
  local hides_forward = candidate.switches.overlap_products and mlp.forward or 0
  return max(round_trip - hides_forward, 0) + max(round_trip - mlp.backward - projections.backward, 0)
end

function Model:saved_bytes(candidate, sizes)
  local residual, ffn = sizes.residual_bytes, sizes.ffn_bytes
  if candidate.recompute == "full" then return residual end
  local queries = sizes.tokens * sizes.query_width * self.element_bytes
  local keys = sizes.tokens * sizes.key_width * self.element_bytes
  local selective = candidate.recompute == "selective" and candidate.switches.selective
  if selective == "alternate" then
    local saves_up = not candidate.switches.fused_qkv and not candidate.config.experts
    return residual + queries + (saves_up and ffn or 0)
  end
  if selective == "products" then return 2 * residual + sizes.up_matrices * ffn + queries + 2 * keys end
  return 4 * residual + (sizes.up_matrices + 1) * ffn + 2 * (queries + keys) + 2 * sizes.routed_bytes
end

---@param candidate table one that has fixed micro_batch
---@param is_split boolean whether tp splits the activations between layers
---@return LayerCosts
function Model:costs(candidate, is_split)
  local switches, sizes = candidate.switches, self:sizes(candidate, is_split)
  local projections, mlp = self:attention_projections(candidate, sizes), self:mlp(candidate, sizes)
  local attention = self:attention_seconds(candidate, sizes.tokens)

  -- Context parallelism gathers the keys and the values, and scatters their gradients.
  local all_keys = candidate.micro_batch * candidate.seq * sizes.key_width * self.element_bytes
  local gather_keys = 2 * self:collective_seconds("all_gather", all_keys, candidate.cp, candidate.tp)
  local scatter_keys = self:collective_seconds("reduce_scatter", all_keys, candidate.cp, candidate.tp)

  local seconds = projections.forward + projections.backward + mlp.forward + mlp.backward
  seconds = seconds + ATTENTION_PASSES * attention + gather_keys + scatter_keys
  seconds = seconds + self:elementwise_seconds(candidate, sizes)
  if candidate.config.experts then
    seconds = seconds + self:exposed_all_to_all_seconds(candidate, sizes, projections, mlp)
  end
  if candidate.recompute == "full" then
    local mlp_again = switches.recompute_tail and mlp.forward or mlp.first_half
    seconds = seconds + projections.forward + attention + gather_keys + mlp_again
  elseif candidate.recompute == "selective" and switches.selective ~= "alternate" then
    seconds = seconds + attention
  end
  return {
    layer_seconds = seconds,
    head_seconds = self:arithmetic_costs(candidate).head_seconds,
    saved_bytes = self:saved_bytes(candidate, sizes),
  }
end

---@param settings table from `read` in estimate/settings.lua
---@return table
return function(settings)
  local config = settings.config
  local rates = host.prices(settings.backend, settings.dtype, settings.simulator.flash)
  if not settings.flash_attention then rates.attention_flop = 2 * rates.product_flop end -- It computes what is masked.
  local attention_weights = 2 * config.hidden * (config.heads + config.kv_heads) * config.head_dim
  local mlp_weights = config.hidden * config.ffn * (config.family == "gpt" and 2 or 3)
  return setmetatable({
    rates = rates,
    element_bytes = settings.dtype == "f32" and 4 or 2,
    weights = attention_weights + mlp_weights * (config.experts or 1),
    active_weights = attention_weights + mlp_weights * (config.experts_per_token or 1), -- Those that one token meets.
  }, Model)
end
