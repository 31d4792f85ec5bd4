-- What the stages of a candidate hold. Of stages that hold the same, a bound needs only the first, which has the most
-- micro-batches in flight, and the last, which waits longest for one.
local _, host = ...
local Layer, stages = host.load("search/layer"), host.load("estimate/stages")

---Counts of layers have an entry for each kind.
---@class Stage
---@field index number
---@field layers number[]
---@field before number[] The layers that a micro-batch goes through before it comes here.
---@field chunks number[][] The layers of each of its chunks.
---@field heads number 1 if it has the head, and else 0.
---@field dense number Its weights outside the experts.
---@field routed number

local Placement = {}
Placement.__index = Placement

function Placement:counts(share)
  local counts = {}
  for i, total in ipairs(self.totals) do counts[i] = share * total end
  return counts
end

function Placement:with_weights(stage, embeddings)
  stage.dense, stage.routed = embeddings * self.embedding_weights + stage.heads * self.head_weights, 0
  for i, weights in ipairs(self.weights) do
    stage.dense = stage.dense + stage.layers[i] * weights.dense
    stage.routed = stage.routed + stage.layers[i] * weights.routed
  end
  return stage
end

function Placement:all_stages(layout)
  local all, so_far, layer = {}, self:counts(0), 0
  for chunk = 0, layout.pp * layout.interleave - 1 do
    local index, length = stages.of_chunk(layout, chunk), stages.layers_in(layout, #self.kind_of, chunk)
    all[index + 1] = all[index + 1]
      or { index = index, layers = self:counts(0), before = { unpack(so_far) }, chunks = {}, heads = 0 }
    local stage, own = all[index + 1], self:counts(0)
    table.insert(stage.chunks, own)
    for _ = 1, length do
      layer = layer + 1
      local kind = self.kind_of[layer]
      for _, counts in ipairs { own, stage.layers, so_far } do counts[kind] = counts[kind] + 1 end
    end
  end
  all[stages.of_chunk(layout, layout.pp * layout.interleave - 1) + 1].heads = 1
  for i, stage in ipairs(all) do self:with_weights(stage, i == 1 and 1 or 0) end
  return all
end

function Placement:distinct_stages(layout)
  local all, first, last = self:all_stages(layout), {}, {}
  for _, stage in ipairs(all) do
    stage.content = stage.dense .. " " .. table.concat(stage.layers, " ")
    first[stage.content], last[stage.content] = first[stage.content] or stage, stage
  end
  local distinct = {}
  for _, stage in ipairs(all) do
    if stage == first[stage.content] or stage == last[stage.content] then table.insert(distinct, stage) end
  end
  return distinct
end

-- Interleaving changes which layers a stage has, but not how many. So where they are of several kinds, only the mean
-- of the stages is known.
function Placement:stages_for_any_interleave(layout)
  local pp = layout.pp
  if pp > 1 and #self.totals > 1 then
    local layers, none = self:counts(1 / pp), self:counts(0)
    local mean = { index = (pp - 1) / 2, layers = layers, before = none, chunks = { layers }, heads = 1 / pp }
    return { self:with_weights(mean, 1 / pp) }
  end
  local distinct = self:distinct_stages(layout)
  for _, stage in ipairs(distinct) do
    if pp > 1 then stage.before = { math.max(math.min(stage.before[1], stage.index) - 1, 0) } end
  end
  return distinct
end

---@param candidate table
---@return Stage[]
function Placement:of(candidate)
  local is_fixed = candidate.fixed.interleave
  local key = candidate.pp .. " " .. (is_fixed and candidate.interleave or "any")
  if not self.known[key] then
    self.known[key] = is_fixed and self:distinct_stages(candidate) or self:stages_for_any_interleave(candidate)
  end
  return self.known[key]
end

---@param definition Definition
---@return table placement with the `totals` of the layers of each kind
return function(definition)
  local placement, number_of = { known = {}, kind_of = {}, totals = {}, weights = {} }, {}
  for i, kind in ipairs(definition.kinds) do
    number_of[kind], placement.totals[i], placement.weights[i] = i, 0, Layer.count_weights(kind)
  end
  for i, layer in ipairs(definition.layers) do
    placement.kind_of[i] = number_of[layer]
    placement.totals[number_of[layer]] = placement.totals[number_of[layer]] + 1
  end
  placement.embedding_weights = Layer.count_weights(definition.embed).dense
  placement.head_weights = Layer.count_weights(definition.head).dense
  return setmetatable(placement, Placement)
end
