-- Closed forms for the least time and memory that any completion of a choice can take. They only prune:
-- every figure that a search shows comes from an estimate.
local _, host = ...
local layer_of = host.load("search/layer")
local ceil, floor, max, min = math.ceil, math.floor, math.max, math.min

local Bounds = {}
Bounds.__index = Bounds

-- The choices of a family have the same layer, but for the gathers of FSDP, which only add to it.
local function family(c, split)
  return table.concat({ c.tp, c.cp, c.ep, c.micro_batch, c.recompute, split and "split" or "whole" }, " ")
end

function Bounds:family_parts(c, split)
  local name = family(c, split)
  self.guessed[name] = self.guessed[name] or self.layer:least(c, split or c.switches.split_activations)
  return self.known[name] or self.guessed[name]
end

-- The seconds of both passes of a layer and of the head, and the bytes that a layer keeps between them.
function Bounds:parts(c)
  if c.fixed.sequence_parallel then
    local parts = self:family_parts(c, c.sequence_parallel)
    return parts.layer, parts.head, parts.kept
  end
  local layer, head, kept = self.layer:sketch(c)
  if c.fixed.micro_batch then -- Recomputation only adds to the time.
    local split, whole = self:family_parts(c, true), self:family_parts(c, false)
    layer, kept = min(split.layer, whole.layer), c.fixed.recompute and min(split.kept, whole.kept) or kept
  end
  return layer, head, kept
end

-- The layers of a chunk of the first stage, those of its last chunk, and all those of a stage.
local function stage_layers(c, stage)
  local layers = c.config.layers
  local chunk = ceil(layers / (c.pp * c.interleave))
  local whole = floor(layers / (chunk * c.pp))
  local rest = layers - whole * chunk * c.pp
  local last = ceil(rest / c.pp)
  return chunk, rest > 0 and last or chunk, whole * chunk + min(max(rest - stage * last, 0), last)
end

-- A stage cannot start until a micro-batch has reached it, nor the step end until the last has gone back.
local function schedule(c, count, layer, head)
  local layers, handover = c.config.layers, c.pp > 1 and 2 * c.switches.handover or 0
  if not c.fixed.interleave then
    return (count * layers / c.pp + (c.pp - 1) / 2) * layer + count * (head / c.pp + handover)
  end
  local chunk, last = stage_layers(c, 0)
  local seconds = layers * layer + head
  for _, stage in ipairs { c.pp - 1, max(floor((layers - (c.interleave - 1) * chunk * c.pp) / last) - 1, 0) } do
    local own = select(3, stage_layers(c, stage)) * layer + c.interleave * handover + (stage == c.pp - 1 and head or 0)
    seconds = max(seconds, min(stage * chunk, layers) * layer + stage * handover + count * own)
  end
  return seconds
end

local function by_layer(c) return c.pp == 1 and (c.fsdp > 1 or not c.fixed.fsdp) end

local function gcd(a, b) return b == 0 and a or gcd(b, a % b) end

-- How many devices split the f32 weights, besides tp and pp.
local function shards_of(c)
  if not c.fixed.fsdp or c.switches.shard_optimizer and not by_layer(c) then return c.replicas * c.cp end
  return c.fsdp > 1 and c.fsdp * c.cp * c.ep / gcd(c.ep, c.fsdp) or c.ep
end

-- The seconds to gather some bytes of weights, and to reduce some of gradients. Experts stay split by ep.
function Bounds:exchange(c, weights, gradients)
  local model, group = self.layer, shards_of(c) / c.ep
  local replicas = c.replicas * c.cp / c.ep / group
  return model:collective("all_gather", weights, group, c.tp), max(
    model:collective("reduce_scatter", gradients, group, c.tp),
    model:collective("all_reduce", gradients / group, replicas, c.tp * group))
end

---@param c table a choice
---@return number seconds
---@return number bytes
function Bounds:of(c)
  if not c.replicas then return 0, 0 end
  local count, switches = c.global_batch / c.replicas / c.micro_batch, c.switches
  local model, layer, head, kept = self.layer, self:parts(c)
  local chunk, last, own = stage_layers(c, 0)
  local width, gradient_width = model.width, switches.wide_gradients and 4 or model.width
  local stored = own * model.stored / c.tp / shards_of(c)
  local used = model.stored / c.tp / (c.fixed.ep and c.ep or c.config.experts or 1)
  local copying = 2 * switches.copies * model.prices.byte

  local besides = 28 * stored * model.prices.byte -- Adam reads four numbers for a weight, and writes three.
  if c.fixed.fsdp and by_layer(c) then
    local gather, reduce = self:exchange(c, used * width, used * width)
    layer = max(layer + (gather > 0 and 3 * used * width * copying or 0), 2 * gather + reduce)
  elseif c.fixed.fsdp then
    -- Weights can come in during the first micro-batches, and gradients go out during the last.
    local window = min(c.interleave > 1 and 2 * c.pp or 1, count) * own * layer
    local gather, reduce = self:exchange(c, own * used * width, own * used * gradient_width)
    besides = besides + max(gather - (switches.overlap_gathers and window or 0), 0)
      + max(reduce - (switches.overlap_gradients and window or 0), 0)
      + (gather > 0 and own * used * width * copying or 0)
  end

  -- The first stage keeps a micro-batch for each stage, and more if interleaved.
  local waiting = min(count, c.schedule == "gpipe" and count or c.pp) * own
  if c.interleave > 1 and count >= 2 * c.pp then waiting = waiting + (c.pp - 1) * min(chunk, last) end
  local state = by_layer(c) and 16 * stored or 12 * stored + (width % 4 + gradient_width) * own * used
  return schedule(c, count, layer, head) + besides, max(state + waiting * kept, model:largest(c))
end

---@param c table
---@return string|false name of its family, if the layer of that is not known yet
---@return boolean teaches whether an estimate of the choice would make it known
function Bounds:unknown(c)
  local name = c.fixed.sequence_parallel and family(c, c.sequence_parallel)
  return name and not self.known[name] and name, not by_layer(c)
end

---@param c table
---@param trial table its estimate
function Bounds:learn(c, trial)
  local name, teaches = self:unknown(c)
  if name and teaches then self.known[name] = trial end
end

---@param s table from `settings.read`
---@return table bounds with the `capacity` of a device
return function(s)
  local layer = layer_of(s)
  return setmetatable({ layer = layer, capacity = layer.prices.capacity, guessed = {}, known = {} }, Bounds)
end
