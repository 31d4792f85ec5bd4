-- Cuts a stack of layers into rounds, and joins it again. In each round every stage gets its share of the layers, so
-- an interleaved schedule, which passes through the stages several times, has several rounds.
--
-- 7 layers on 2 stages, interleaved twice, are a full round of 4 and a short one of 3. So a tensor [7, ...] becomes
-- the two stacks [1, 4, ...] and [1, 3, ...]. With 8 layers there is one stack, [2, 4, ...], unless the
-- second round turns back: it has the stages in the other order, so it is a stack of its own.
local tl, host = ...
local rounds = {}

local function fail(message, ...) host.fail("pipeline", message:format(...)) end

-- For each stack: its first layer, its count of rounds, and the layers in one of them.
local function stack_sizes(layer_count, options)
  local stage_count, interleave = options.stage_count, options.interleave
  local per_round = stage_count * math.ceil(layer_count / (stage_count * interleave))
  if math.ceil(layer_count / per_round) ~= interleave then
    fail("%d layers on %d stages cannot fill %d rounds; change interleave", layer_count, stage_count, interleave)
  end
  local full_rounds, left_over = math.floor(layer_count / per_round), layer_count % per_round
  if options.turns_back then full_rounds, left_over = 1, layer_count - per_round end
  local sizes = {}
  if full_rounds > 0 then table.insert(sizes, { first = 0, rounds = full_rounds, layers = per_round }) end
  if left_over > 0 then table.insert(sizes, { first = layer_count - left_over, rounds = 1, layers = left_over }) end
  return sizes
end

---@param layers table|Tensor a tree of [layers, ...]
---@param options table those of the pipeline
---@return table stacks one or two trees of [rounds, layers, ...]
function rounds.cut(layers, options)
  local layer_count
  for _, x in ipairs(tl.tree.leaves(layers)) do
    if x:rank() == 0 then fail("layers must be a tree of [layers, ...]") end
    layer_count = layer_count or x:size(0)
    if x:size(0) ~= layer_count then fail("the tensors of layers have %d and %d layers", layer_count, x:size(0)) end
  end
  local stacks = {}
  for i, size in ipairs(stack_sizes(layer_count, options)) do
    stacks[i] = tl.tree.map(function(x)
      local own = x:slice(0, size.first, size.first + size.rounds * size.layers)
      return own:reshape { size.rounds, size.layers, unpack(x:shape(), 2) }
    end, layers)
  end
  return stacks
end

---The inverse of `cut`, for any number of stages.
---@param stacks table
---@return table|Tensor layers
function rounds.join(stacks)
  local function in_order(x) return x:reshape { x:size(0) * x:size(1), unpack(x:shape(), 3) } end
  return tl.tree.map(function(...) return tl.concat(tl.tree.map(in_order, { ... }), 0) end, unpack(stacks))
end

---Whether some stacks are cut as `cut` would cut them, and not for another pipeline.
---@param stacks table
---@param options table
---@return boolean
function rounds.suit(stacks, options)
  local shapes, layer_count = {}, 0
  for i, stack in ipairs(stacks) do
    local first = tl.tree.leaves(stack)[1]
    if first == nil or first:rank() < 2 then fail("each of rounds must be a tree of [rounds, layers, ...]") end
    shapes[i] = first:shape()
    layer_count = layer_count + shapes[i][1] * shapes[i][2]
  end
  local sizes = stack_sizes(layer_count, options)
  if #sizes ~= #shapes then return false end
  for i, size in ipairs(sizes) do
    if shapes[i][1] ~= size.rounds or shapes[i][2] ~= size.layers then return false end
  end
  return true
end

return rounds
