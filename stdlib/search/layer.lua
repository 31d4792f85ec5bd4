-- Lower bounds, in closed form, on what one micro-batch costs in a layer of one kind. They come from its blocks: any
-- block costs the arithmetic of its matrices, and one with a `cost` says what else it must do.
local _, host = ...
local experts, weights = host.load("search/experts"), host.load("models/weights")
local product = host.load("common/helpers").product
local ceil, max = math.ceil, math.max

---A sublayer on one device, as a pair of matmuls: one that tp splits by columns, and then one that it splits by rows.
---Sizes are elements for each token, or for each of its visits to an expert.
---@class BlockCost
---@field hidden integer The width of its output.
---@field inputs? integer That of the first matrices' input, if it is another.
---@field columns integer[] The outputs of each first matrix.
---@field rows integer The inputs of the second.
---@field choice? ExpertChoice Of experts, whose `tp` is how many ways each is split.
---@field attention_flops? number Of the forward pass, for each token.
---@field key_width? integer Of the keys, if context parallelism gathers them and the values.
---@field elementwise? number What its elementwise kernels read and write, in both passes.
---@field saved { all: number, products: number, alternate: number } For the backward pass, by what is kept.

---@class LayerCosts
---@field seconds number of the forward and the backward pass together
---@field forward_seconds number
---@field saved_bytes number of the activations that the layer saves for its backward pass
---@field working_bytes number what it holds besides those at some moment of that pass

-- The backward pass of attention has twice the matmuls of the forward pass.
local ATTENTION_PASSES = 3

-- How often the norm and the residual addition of a sublayer at least read or write the activations between layers.
local RESIDUAL_ACCESSES = 5

-- A token's copy for an expert is written by the permutation and read by its inverse, in both passes.
local PERMUTATION_ACCESSES = 4

-- The least that a norm moves for each element, forward and backward, as separate kernels in f32.
local UNFUSED_NORM_BYTES = 80

local Layer = {}
Layer.__index = Layer

---@class WeightCounts
---@field dense number
---@field routed number Those of the experts.
---@field active number By how many of both each token is multiplied.
---@field tensors integer

---@param block Block
---@return WeightCounts
function Layer.count_weights(block)
  local counts = { dense = 0, routed = 0, active = 0, tensors = 0 }
  for path, found in pairs(weights.by_path(block)) do
    local size = weights.is_table_of_integers(found.weight) and 0 or product(found.weight.shape)
    local group = ("." .. path):find("%.experts%.") and "routed" or "dense"
    counts[group] = counts[group] + size
    counts.active = counts.active + size * (found.weight.uses or 0)
    counts.tensors = counts.tensors + 1
  end
  return counts
end

---@param block Block
---@param settings table from `read` in estimate/settings.lua
---@return table
function Layer.new(block, settings)
  return setmetatable({ block = block, settings = settings, weights = Layer.count_weights(block), by_tp = {} }, Layer)
end

---@param tp integer
---@return BlockCost[]
function Layer:sublayers(tp)
  if not self.by_tp[tp] then
    local training = { tp = tp, seq = self.settings.seq, fused_qkv = self.settings.switches.fused_qkv }
    self.by_tp[tp] = {}
    for _, key in ipairs { "attention", "mlp" } do
      local sublayer = self.block.parts and self.block.parts[key]
      if sublayer and sublayer.cost then table.insert(self.by_tp[tp], sublayer.cost(training)) end
    end
  end
  return self.by_tp[tp]
end

-- The active weights that no sublayer's cost covers, such as a router's or a shared expert's.
function Layer:other_weights(tp)
  local others = self.weights.active
  for _, cost in ipairs(self:sublayers(tp)) do
    local own = cost.rows * cost.hidden
    for _, outputs in ipairs(cost.columns) do own = own + outputs * (cost.inputs or cost.hidden) end
    others = others - tp * own * (cost.choice and cost.choice.per_token or 1)
  end
  return max(others, 0)
end

---How a device takes part in a sublayer.
---@class Share
---@field cost BlockCost
---@field tokens number The rows of its matmuls.
---@field group integer The devices that split those.
---@field is_split boolean Whether they split the rows between the sublayers too.
---@field experts? integer How many it has parts of.

-- Devices with parts of the same experts all-gather the rows that each of them has received.
function Layer:share_of(candidate, index, tokens, is_split)
  local cost = self:sublayers(candidate.tp)[index]
  if not cost.choice then return { cost = cost, tokens = tokens, group = candidate.tp, is_split = is_split } end
  local parts = experts.parts(candidate)
  return {
    cost = self:sublayers(parts)[index],
    tokens = tokens / candidate.tp * cost.choice.per_token * parts,
    group = parts,
    is_split = true,
    experts = cost.choice.count / candidate.ep,
  }
end

-- The seconds of a sublayer's matmuls with the collectives of its group, and of the `kernels` alone. `first_half` is
-- the forward pass up to the second matmul.
local function matmul_pair(prices, switches, share)
  local cost, tokens, group = share.cost, share.tokens, share.group
  local linear, inputs = cost.choice and prices.grouped_linear or prices.linear, cost.inputs or cost.hidden
  local rows = linear(prices, tokens, cost.rows, cost.hidden, share.experts)
  local columns = { forward = 0, backward = 0 }
  for _, outputs in ipairs(cost.columns) do
    local one = linear(prices, tokens, inputs, outputs, share.experts)
    columns = { forward = columns.forward + one.forward, backward = columns.backward + one.backward }
  end

  local function gather_and_reduce(width)
    local bytes = tokens * width * prices.element_bytes
    if not share.is_split then return 0, prices:collective("all_reduce", bytes, group, 1) end
    return prices:collective("all_gather", bytes, group, 1), prices:collective("reduce_scatter", bytes, group, 1)
  end
  local gather_input, reduce_input = gather_and_reduce(#cost.columns > 0 and inputs or 0)
  local gather_output, reduce_output = gather_and_reduce(cost.hidden)
  local for_columns = (prices.gradients - 1) * gather_input + reduce_input -- The weights' gradient needs the input.

  local function beside(kernels, collectives, overlap)
    return overlap and max(kernels, collectives) or kernels + collectives
  end
  local in_chunks = switches.overlap_products
  local first_half = beside(columns.forward, gather_input, in_chunks)
  return {
    kernels = columns.forward + columns.backward + rows.forward + rows.backward,
    first_half = first_half,
    forward = first_half + beside(rows.forward, reduce_output, in_chunks),
    backward = beside(rows.backward, gather_output, in_chunks)
      + beside(columns.backward, for_columns, in_chunks or switches.overlap_activations),
  }
end

-- The seconds of a sublayer's norm, its residual addition and its activation function, which memory limits.
local function elementwise_seconds(prices, switches, share, residual)
  local cost = share.cost
  local elements = RESIDUAL_ACCESSES * residual + share.tokens * (cost.elementwise or 0)
  if cost.choice then elements = elements + PERMUTATION_ACCESSES * share.tokens / share.group * cost.hidden end
  local of_norm = switches.fused_norms and 0 or UNFUSED_NORM_BYTES * residual
  return (elements * prices.element_bytes + of_norm) * prices.rates.byte
end

-- Adds a sublayer to the totals of a layer, with what recomputation repeats of it.
local function add_seconds(totals, prices, candidate, share, is_last)
  local switches, cost = candidate.switches, share.cost
  local matmuls = matmul_pair(prices, switches, share)
  local attention = share.tokens * (cost.attention_flops or 0) * prices.rates.attention_flop

  -- Context parallelism gathers the keys and the values, and scatters their gradients.
  local all_keys = candidate.micro_batch * candidate.seq * (cost.key_width or 0) * prices.element_bytes
  local gather_keys = 2 * prices:collective("all_gather", all_keys, candidate.cp, candidate.tp)
  local scatter_keys = prices:collective("reduce_scatter", all_keys, candidate.cp, candidate.tp)

  local forward = matmuls.forward + attention + gather_keys
  local seconds = forward + matmuls.backward + (ATTENTION_PASSES - 1) * attention + scatter_keys
  if candidate.recompute == "full" then
    local stops_early = is_last and not switches.recompute_tail
    seconds = seconds + attention + gather_keys + (stops_early and matmuls.first_half or matmuls.forward)
  elseif candidate.recompute == "selective" and switches.selective ~= "alternate" then
    seconds = seconds + attention
  end
  totals.seconds, totals.forward = totals.seconds + seconds, totals.forward + forward
  totals.kernels = totals.kernels + matmuls.kernels + ATTENTION_PASSES * attention
  totals.keys = max(totals.keys, 2 * all_keys)
  if cost.choice then totals.experts, totals.experts_backward = cost, matmuls.backward end
end

-- Tokens go to their experts and back in each pass. Only another micro-batch can hide all of that. Otherwise it runs
-- at most beside the shared experts, and beside the gradients of the weights.
local function with_all_to_alls(totals, prices, candidate, tokens, other_forward, overlaps)
  local cost = totals.experts
  local bytes = tokens / candidate.tp * cost.hidden * prices.element_bytes
  local first_hop, second_hop = experts.dispatch_seconds(prices, candidate, cost.choice, bytes)
  local is_repeated = candidate.recompute == "full" and candidate.switches.recompute_tail
  local passes = is_repeated and 3 or 2
  local slower_hop = max(first_hop, second_hop)
  if overlaps then return max(totals.seconds, passes * 2 * slower_hop) end
  local round_trip = 2 * (candidate.switches.overlap_hops and slower_hop or first_hop + second_hop)
  local hides_backward = prices.gradients * other_forward + totals.experts_backward / 2
  return totals.seconds + max(round_trip - other_forward, 0) + max((passes - 1) * round_trip - hides_backward, 0)
end

-- In elements. `residual` counts those between layers.
local function saved_elements(shares, residual, kept)
  local residuals = { all = 2 * #shares, products = #shares, alternate = 1 }
  local saved = max(residuals[kept], 1) * residual
  for _, share in ipairs(shares) do saved = saved + share.tokens * share.cost.saved[kept] end
  return saved
end

-- Returns the bytes that the forward pass saves, and those that the backward pass holds besides.
local function activation_bytes(prices, candidate, shares, residual)
  local layer_input = residual * prices.factor_bytes
  local may_save_nothing = candidate.lora_rank -- A frozen matrix needs no copy of its input.
  local all = may_save_nothing and layer_input or saved_elements(shares, residual, "all") * prices.factor_bytes
  local selective = candidate.recompute == "selective" and candidate.switches.selective
  if candidate.recompute == "full" or not candidate.fixed.recompute then return layer_input, all - layer_input end
  if may_save_nothing or selective ~= "alternate" and selective ~= "products" then return all, 0 end
  return saved_elements(shares, residual, selective) * prices.factor_bytes, 0
end

---@param prices Prices
---@param candidate table
---@param how LayerPlan
---@return LayerCosts
function Layer:costs(prices, candidate, how)
  local tokens = candidate.micro_batch * ceil(candidate.seq / candidate.cp)
  local residual = tokens * candidate.config.hidden / (how.is_split and candidate.tp or 1)
  local other_forward = 2 * self:other_weights(candidate.tp) * tokens / candidate.tp * prices.layer_flop
  local others = (1 + prices.gradients) * other_forward
  local totals, shares = { seconds = others, kernels = others, forward = other_forward, keys = 0 }, {}
  local count = #self:sublayers(candidate.tp)
  for i = 1, count do
    shares[i] = self:share_of(candidate, i, tokens, how.is_split)
    add_seconds(totals, prices, candidate, shares[i], i == count)
    local elementwise = elementwise_seconds(prices, candidate.switches, shares[i], residual)
    totals.seconds, totals.kernels = totals.seconds + elementwise, totals.kernels + elementwise
  end

  local seconds, forward = totals.seconds, totals.forward
  if totals.experts then
    seconds = with_all_to_alls(totals, prices, candidate, tokens, other_forward, how.overlaps_all_to_all)
  end
  if candidate.schedule == "dualpipe" then -- Two passes run together, and each may compute while the other waits.
    seconds, forward = max(totals.kernels, seconds / 2), forward / 2
  end
  local saved, working = activation_bytes(prices, candidate, shares, residual)
  working = max(working, totals.keys - saved)
  return { seconds = seconds, forward_seconds = forward, saved_bytes = saved, working_bytes = working }
end

return Layer
