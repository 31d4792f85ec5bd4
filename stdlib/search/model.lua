-- Lower bounds on what each kind of layer of a model costs, and its head. They are closed forms, until an estimate has
-- measured the same layer.
local _, host = ...
local Layer, state = host.load("search/layer"), host.load("search/state")
local max, min = math.max, math.min

-- As estimate/losses.lua gives them.
local LIKELY_LOGIT_BYTES = { fused = 4, wide = 6, unfused = 10 }

---What decides the costs of a layer, besides the degrees.
---@class LayerPlan
---@field is_split boolean Whether tp splits the activations between layers.
---@field overlaps_all_to_all boolean

local Model = {}
Model.__index = Model

-- Where a key is not yet fixed, this has the cheaper choice.
local function plan_of(candidate, sequence_parallel)
  local may_interleave = not candidate.fixed.pp or candidate.pp > 1 and not candidate.fixed.interleave
  local pairs_passes = (may_interleave or candidate.interleave > 1) and candidate.schedule ~= "dualpipe"
  return {
    is_split = sequence_parallel or candidate.switches.split_activations,
    overlaps_all_to_all = candidate.ep > 1 and candidate.switches.overlap_all_to_all and pairs_passes,
  }
end

-- Candidates with one key have the same layers, but for the all-gathers of FSDP.
local function key_of(candidate, plan)
  local fixed = candidate.fixed
  return table.concat({
    candidate.tp, candidate.cp, fixed.expert_tp and (candidate.expert_tp or "tp") or "any", candidate.ep,
    fixed.micro_batch and candidate.micro_batch or "any", fixed.recompute and candidate.recompute or "any",
    tostring(plan.is_split), tostring(plan.overlaps_all_to_all),
  }, " ")
end

---@class ModelCosts
---@field [integer] LayerCosts For each kind.
---@field head_seconds number
---@field least? ModelCosts Of these and those that they were last `compared_with`.

function Model:closed_form(candidate, plan)
  local prices = candidate.fixed.micro_batch and self.prices or self.prices.in_bulk
  local tokens = candidate.micro_batch * candidate.seq / candidate.cp
  local head_flops = 2 * (1 + prices.gradients) * self.head_weights * tokens / candidate.tp
  local costs = { head_seconds = head_flops * prices.rates.product_flop }
  for i, layer in ipairs(self.kinds) do costs[i] = layer:costs(prices, candidate, plan) end
  return costs
end

function Model:costs_under(candidate, sequence_parallel, trusts_estimates)
  local plan = plan_of(candidate, sequence_parallel)
  local key = key_of(candidate, plan)
  self.computed[key] = self.computed[key] or self:closed_form(candidate, plan)
  return trusts_estimates and self.measured[key] or self.computed[key]
end

local function combined(choose, first, second)
  local costs = { head_seconds = choose(first.head_seconds, second.head_seconds) }
  for i, own in ipairs(first) do
    costs[i] = {}
    for field, value in pairs(own) do costs[i][field] = choose(value, second[i][field] or value) end
  end
  return costs
end

---The least costs that a candidate can still have.
---@param candidate table
---@param in_closed_form? boolean leaves aside what estimates have measured
---@return ModelCosts
function Model:costs(candidate, in_closed_form)
  local trusts_estimates = not in_closed_form and not state.may_gather_each_layer(candidate)
  local sequence_parallel = candidate.sequence_parallel
  if not candidate.fixed.sequence_parallel then sequence_parallel = candidate.given.sequence_parallel end
  if sequence_parallel ~= nil or candidate.tp == 1 then
    return self:costs_under(candidate, sequence_parallel or false, trusts_estimates)
  end
  local split = self:costs_under(candidate, true, trusts_estimates)
  local whole = self:costs_under(candidate, false, trusts_estimates)
  if split.compared_with ~= whole then split.compared_with, split.least = whole, combined(min, split, whole) end
  return split.least
end

---Takes the costs of a leaf's layers from its estimate. They hold for other leaves unless they include all-gathers of
---weights, or waits that DualPipe hides.
---@param leaf table
---@param estimate table from evaluate.lua
function Model:record(leaf, estimate)
  if state.may_gather_each_layer(leaf) or leaf.schedule == "dualpipe" then return end
  local measured = { head_seconds = estimate.head_seconds, unpack(estimate.kinds) }
  local key = key_of(leaf, plan_of(leaf, leaf.sequence_parallel))
  self.measured[key] = combined(max, self:costs(leaf, true), measured)
end

---The bytes of the logits of a micro-batch, on one device.
---@param candidate table
---@param for_guess? boolean adds what the loss is likely to make of them
---@return number
function Model:logits_bytes(candidate, for_guess)
  local each = for_guess and LIKELY_LOGIT_BYTES[candidate.switches.loss] or self.prices.element_bytes
  return each * self.logits * candidate.micro_batch * candidate.seq / (candidate.tp * candidate.cp)
end

---@param settings table from `read` in estimate/settings.lua
---@return table
return function(settings)
  local definition, config = settings.definition, settings.config
  local model = { prices = host.load("search/prices")(settings), kinds = {}, computed = {}, measured = {} }
  for i, block in ipairs(definition.kinds) do model.kinds[i] = Layer.new(block, settings) end
  model.logits = config.task == "lm" and config.vocab * (1 + #definition.predictions) or 0
  model.head_weights = config.hidden * model.logits
  return setmetatable(model, Model)
end
