-- Closed forms for the least that one micro-batch costs in a layer and in the head.
local _, host = ...
local ceil, max = math.ceil, math.max

-- The least that a norm moves for each element, forward and backward, as separate kernels in f32.
local PLAIN_NORM_BYTES = 80

local Layer = {}
Layer.__index = Layer

---The seconds of a collective on a whole buffer.
---@param kind string
---@param bytes number
---@param size integer of its group
---@param stride integer between the members
---@return number
function Layer:collective(kind, bytes, size, stride)
  if size == 1 then return 0 end
  return self.prices.collective(kind, bytes * (size - 1) / size * (kind == "all_reduce" and 2 or 1), size, stride)
end

local function scores(c, tokens) return 2 * tokens * c.seq * c.config.heads * c.config.head_dim / c.tp end

---What is sure before micro_batch is fixed: the arithmetic.
---@param c table a choice
---@return number layer seconds
---@return number head seconds
---@return number kept bytes
function Layer:sketch(c)
  local tokens, config, prices = c.micro_batch * c.seq / c.cp, c.config, self.prices
  local weight = 6 * tokens / c.tp * prices.product_flop
  return self.active * weight + 3 * scores(c, tokens) * prices.attention_flop, config.hidden * config.vocab * weight,
    tokens * config.hidden * self.width / c.tp
end

---The bytes of the logits, or of the keys and values of whole sequences: no number of stages makes those smaller.
---@param c table a choice
---@return number
function Layer:largest(c)
  local config = c.config
  local for_a_token = max(config.vocab / c.cp, 2 * config.kv_heads * config.head_dim)
  return c.micro_batch * c.seq * for_a_token * self.width / c.tp
end

-- The seconds of a matrix in the forward pass, and of both of its gradients.
function Layer:matrix(tokens, inputs, outputs, count)
  local product = self.prices.product
  if count then -- Several products, which may fill the device better than one would.
    local seconds = inputs * outputs * max(2 * count * tokens * self.prices.product_flop, self.width * self.prices.byte)
    return seconds, 2 * seconds
  end
  return product(tokens, inputs, outputs), product(tokens, outputs, inputs) + product(inputs, tokens, outputs)
end

-- The seconds of each pass through a matrix that tp splits by columns and one that it splits by rows, with
-- the collectives before and after them. The third result is the forward pass up to the second matrix.
function Layer:pair(c, tokens, split, first, first_gradients, second, second_gradients)
  local bytes, switches = tokens * c.config.hidden * self.width, c.switches
  local gather = split and self:collective("all_gather", bytes, c.tp, 1) or 0
  local reduce = self:collective(split and "reduce_scatter" or "all_reduce", bytes, c.tp, 1)
  if switches.overlap_products then
    local half = max(first, gather)
    return half + max(second, reduce), max(second_gradients, gather) + max(first_gradients, gather + reduce), half
  end
  local hidden = switches.overlap_activations and max(first_gradients, gather + reduce)
  return gather + first + second + reduce, gather + second_gradients + (hidden or gather + first_gradients + reduce),
    gather + first
end

---@param c table a choice that has fixed micro_batch
---@param split boolean whether tp splits the activations between layers
---@return { layer: number, head: number, kept: number }
function Layer:least(c, split)
  local config, switches, prices = c.config, c.switches, self.prices
  local tokens = c.micro_batch * ceil(c.seq / c.cp)
  local hidden, ffn, gated, picks = config.hidden, ceil(config.ffn / c.tp), config.family ~= "gpt",
    config.experts_per_token
  local queries, keys = ceil(config.heads / c.tp) * config.head_dim, ceil(config.kv_heads / c.tp) * config.head_dim

  local qkv, qkv_gradients = self:matrix(tokens, hidden, queries + 2 * keys, not switches.fused_qkv and 1 or nil)
  local up, up_gradients = self:matrix(tokens, hidden, ffn, picks)
  local ups = gated and 2 or 1
  local mix, mix_back = self:pair(c, tokens, split, qkv, qkv_gradients, self:matrix(tokens, queries, hidden))
  local mlp, mlp_back, half = self:pair(c, tokens, split, ups * up, ups * up_gradients,
    self:matrix(tokens, ffn, hidden, picks))

  local context = c.micro_batch * c.seq * keys * self.width
  local gathers = 2 * self:collective("all_gather", context, c.cp, c.tp)
  local attention = scores(c, tokens) * prices.attention_flop
  local residual, units = tokens * hidden * self.width / (split and c.tp or 1), tokens * ffn * (picks or 1) * self.width
  local layer = mix + mix_back + mlp + mlp_back + 3 * attention + (10 * residual + (2 * ups) * units) * prices.byte
    + gathers + self:collective("reduce_scatter", context, c.cp, c.tp)

  if not switches.fused_norms then layer = layer + 2 * PLAIN_NORM_BYTES * residual / self.width * prices.byte end
  local routed = (picks or 0) * tokens * hidden * self.width / c.tp
  if picks then -- Tokens go to their experts and back in each pass, and only the products can hide that.
    local trips = 2 * self:collective("all_to_all", routed, c.ep, c.cp * c.tp)
    layer = layer + max(trips - (switches.overlap_products and mlp or 0), 0) + max(trips - mlp_back - mix_back, 0)
  end

  local heads = tokens * self.width
  local kept = ({
    full = residual,
    alternate = residual + queries * heads + (not switches.fused_qkv and not picks and units or 0),
    products = 2 * residual + ups * units + (queries + 2 * keys) * heads,
  })[c.recompute == "selective" and switches.selective or c.recompute]
    or 4 * residual + (ups + 1) * units + 2 * (queries + keys) * heads + 2 * routed
  if c.recompute == "full" then
    layer = layer + mix + attention + gathers + (switches.recompute_tail and mlp or half)
  end
  if c.recompute == "selective" and switches.selective ~= "alternate" then layer = layer + attention end
  return { layer = layer, head = select(2, self:sketch(c)), kept = kept }
end

---@param s table from `settings.read`
---@return table
return function(s)
  local config, prices = s.config, host.prices(s.backend, s.dtype, s.running.flash)
  if not s.flash_attention then prices.attention_flop = 2 * prices.product_flop end -- It does not skip what is masked.
  local attention = 2 * config.hidden * (config.heads + config.kv_heads) * config.head_dim
  local mlp = config.hidden * config.ffn * (config.family == "gpt" and 2 or 3)
  return setmetatable({
    prices = prices, width = s.dtype == "f32" and 4 or 2,
    -- The weights of a layer that a token meets, and all of them.
    active = attention + mlp * (config.experts_per_token or 1), stored = attention + mlp * (config.experts or 1),
  }, Layer)
end
