-- How an estimate spreads a model's layers over the chunks of a pipeline: as evenly as they go. The stages with the
-- logits and with the embedding are the first to get one layer fewer, as in Megatron.
local stages = {}

---The stage that runs a chunk. Under dualpipe the second round goes from the last stage back to the first.
---@param layout { pp: integer, schedule: string }
---@param chunk integer
---@return integer
function stages.of_chunk(layout, chunk)
  local is_on_way_back = layout.schedule == "dualpipe" and chunk >= layout.pp
  return is_on_way_back and 2 * layout.pp - 1 - chunk or chunk % layout.pp
end

---The layers of a stage, counted from 0. 126 layers on 16 stages are 7, then 8 on each of 14, and 7.
---@param layout { pp: integer, schedule: string }
---@param layers integer
---@param stage integer
---@return integer
function stages.layers_on(layout, layers, stage)
  local pp = layout.pp
  local most = math.ceil(layers / pp)
  -- Its place in the queue for one fewer: the stage of the logits, the first, and then the others from the end.
  local place = stage == 0 and 1 or pp - stage
  if stage == pp - 1 then place = 0 end
  if layout.schedule == "dualpipe" then place = (pp - stage) % pp end
  return place < most * pp - layers and most - 1 or most
end

---The layers of a chunk. A stage's chunks differ by one at most, and the shorter are those nearest an end of the model.
---@param layout { pp: integer, interleave: integer, schedule: string }
---@param layers integer
---@param chunk integer
---@return integer
function stages.layers_in(layout, layers, chunk)
  local stage, rounds = stages.of_chunk(layout, chunk), layout.interleave
  local on_stage, round = stages.layers_on(layout, layers, stage), math.floor(chunk / layout.pp)
  local starts_model = stage == 0 and layout.schedule ~= "dualpipe"
  local place = starts_model and rounds - 1 - round or round
  return math.floor(on_stage / rounds) + (place < on_stage % rounds and 1 or 0)
end

return stages
