-- A layer of experts as an engine runs it.
--
-- A step reads only the experts that its tokens visit, so its trace is handed only as many as that is expected to be.
-- An expert that tp splits is so many narrower ones, whose results add up. So each device has a stack of its own, and
-- one all-reduce ends the layer whatever ep is.
local tl, host = ...
local quantized = host.load("models/quantized")
local experts = {}

-- The chance that some tokens visit an expert, each of which visits a share of them all. Some experts are more popular
-- than others: the skew is the variance of that, taken to have a gamma distribution with a mean of 1. Of 128 experts
-- with 8 for each token, 16 tokens visit 82 with no skew, and 66 with a skew of 1.
local function chance_of_visit(share, skew, tokens)
  local missed_by_rest = skew == 0 and (1 - share) ^ (tokens - 1) or (1 + skew * share * (tokens - 1)) ^ (-1 / skew)
  return 1 - (1 - share) * missed_by_rest
end

-- How many experts some tokens visit on the busiest device. Of 82 on 8 devices that is 13, where the mean is 10.3.
local function visited_on_busiest(replica, part, tokens)
  local ep = replica.mesh:size("ep")
  local own = part.experts.count / ep
  local chance = chance_of_visit(part.experts.share, replica.expert_skew, tokens)
  local deviation = math.sqrt(own * chance * (1 - chance))
  local expected = own * chance + deviation * math.sqrt(math.log(ep)) -- Close to the mean of the largest of ep normals.
  return math.min(math.max(math.floor(expected + 0.5), 1), own)
end

local function device_count(mesh) return mesh:size("ep") * mesh:size("tp") end

-- The layout in which each device has its own part of the first axis.
local function by_device(mesh, rank) return mesh:spec("ep*tp" .. (",-"):rep(rank - 1)) end

---The parameters of a part, with the stacks of experts that a step reads.
---@param replica Replica
---@param part ServedPart
---@param tokens integer
---@return table
function experts.visited_params(replica, part, tokens)
  if not part.experts then return part.params end
  local mesh = replica.mesh
  local stacked = device_count(mesh) * visited_on_busiest(replica, part, tokens)
  return tl.tree.map_with_path(function(path, x)
    if not ("." .. path):find(".experts.", 1, true) then return x end
    local block = x:dist_attr():local_shape(x:shape())
    return tl.abstract({ stacked, unpack(block, 2) }, x:dtype(), by_device(mesh, x:rank()))
  end, part.params)
end

-- A quantised stack is priced as one wide matrix on the rows of one expert, which has the same flops and weights.
local function multiply_quantized(mesh, stack, rows)
  local function on_own(own_rows, codes, scales)
    local count, rows_each = own_rows:size(0), own_rows:size(1)
    local function widened(x) return x:reshape { -1, unpack(x:shape(), 3) } end
    local y = tl.quantized_matmul(own_rows:slice(0, 0, 1), widened(codes), widened(scales))
    return y:reshape { count, rows_each, -1 }
  end
  local inputs = { by_device(mesh, 3), by_device(mesh, stack.codes:rank()), by_device(mesh, stack.scales:rank()) }
  return tl.shard_map(on_own, inputs, by_device(mesh, 3))(rows, stack.codes, stack.scales)
end

-- A grouped matmul whose groups are equal, of rows that are [experts, rows, inputs]. A bias costs nothing beside it.
local function multiply(replica, stack, rows)
  if quantized.is(stack) then return multiply_quantized(replica.mesh, stack, rows) end
  local y = tl.einsum("eri,eio->ero", rows:slice(-1, 0, stack:size(1)), stack, { precision = replica.precision })
  local unpaired = y:size(-1) % 2 -- An uneven split may part a gate from its value.
  return unpaired == 0 and y or y:pad { { 0, 0 }, { 0, 0 }, { 0, unpaired } }
end

-- Each device adds its rows into those of their tokens. The sum over the devices stays pending, so that of a shared
-- expert joins it.
local function combine(mesh, results, token_of_row, tokens)
  local function add_own(own_results, own_tokens)
    return tl.zeros({ tokens, results:size(-1) }, results:dtype()):index_add(own_tokens, own_results, 0)
  end
  local pending = mesh:spec("-,-", { partial = { "ep", "tp" } })
  return tl.shard_map(add_own, { by_device(mesh, 3), by_device(mesh, 2) }, pending)(results, token_of_row)
end

---The hook of a part with experts. Every device has all tokens, as after tensor parallelism's all-reduce. It takes out
---those of its own experts and adds up their results, and the layer's next all-reduce completes the sum.
---@param replica Replica
---@param part ServedPart
---@param tokens integer
---@return (fun(x: Tensor, routing: Routing): Tensor)?
function experts.hook(replica, part, tokens)
  if not part.experts then return nil end
  local mesh = replica.mesh
  local own = visited_on_busiest(replica, part, tokens)
  local function by_stack(p, rows) return multiply(replica, p.w, rows) end

  return function(x, routing)
    local choices, width = routing.chosen:size(), x:size(-1)
    local visited = mesh:size("ep") * own
    local rows_each = math.ceil(choices / visited)
    local by_expert = routing.chosen:reshape { -1 }:argsort(0):pad { { 0, visited * rows_each - choices } }
    local for_each_part = by_expert:reshape { mesh:size("ep"), 1, -1 }:broadcast_to {
      mesh:size("ep"), mesh:size("tp"), own * rows_each,
    }
    local choice_of_row = for_each_part:reshape { -1, rows_each }:shard(by_device(mesh, 2))
    local token_of_row = choice_of_row:floor_div(routing.per_token)
    local weight_of_row = routing.weights:reshape { -1 }:take(choice_of_row, 0):unsqueeze(-1)

    local rows = x:reshape { tokens, width }:take(token_of_row, 0)
    local results = by_stack(routing.down, routing.middle(by_stack, rows, weight_of_row)):slice(-1, 0, width)
    return combine(mesh, results, token_of_row, tokens):reshape(x:shape())
  end
end

return experts
