-- A layer of experts as training frameworks run it. Each device permutes its tokens by destination, an all-to-all
-- dispatches them, each expert multiplies only its own rows, and the results come back the same way and add up.
--
-- Frameworks size their buffers once they have seen the routing, and drop no token. A traced program has fixed shapes,
-- so each buffer here has the size that it is expected to reach: an even share times the stack's `imbalance`. For any
-- routing that stays within those sizes, the result is that of the block's own grouped matmuls.
local tl, host = ...
local Devices, load = host.load("estimate/experts/devices"), host.load("estimate/experts/load")
local quantized = host.load("models/quantized")

-- Tokens travel with a `map` of the router's weights, [devices, tokens, experts], which is 0 for an expert that was not
-- chosen. So a slot that no token needs can hold any other, which then counts for nothing.
local function routing_map(devices, routing)
  local weights, chosen = devices:from_layer(routing.weights), devices:from_layer(routing.chosen)
  local none = tl.zeros({ devices.count, weights:size(1), routing.count }, weights:dtype())
  return none:put_along(chosen, weights, 2)
end

-- Fills some slots for each destination with the tokens that want any of its run of experts. Returns the rows and their
-- maps, both [devices, destinations, slots, ...], and the token in each slot, [devices, destinations*slots, 1].
local function permute(rows, map, destinations, slots)
  local device_count, tokens = map:size(0), map:size(1)
  local by_destination = map:reshape { device_count, tokens, destinations, -1 }:transpose { 0, 2, 1, 3 }
  local is_unwanted = by_destination:eq(0):all(-1)
  local token_of_slot = is_unwanted:cast("i32"):argsort(-1):slice(-1, 0, math.min(slots, tokens))
  local in_one_run = token_of_slot:reshape { device_count, -1, 1 }
  local permuted = rows:take_along(in_one_run, 1):reshape { device_count, destinations, -1, rows:size(2) }
  return permuted, by_destination:take_along(token_of_slot:unsqueeze(-1), 2), in_one_run
end

-- Adds the result in each slot to its token.
local function unpermute(results, token_of_slot, tokens)
  local device_count, width = results:size(0), results:size(-1)
  local none = tl.zeros({ device_count, tokens, width }, results:dtype())
  return none:add_along(token_of_slot, results:reshape { device_count, -1, width }, 1)
end

-- A grouped matmul whose groups are equal, of rows that are [copies, experts, rows, inputs].
local function multiply(p, rows, outputs, precision)
  local stack, options = p.w or p.weight, { precision = precision }
  if quantized.is(stack) then
    local padded = tl.dequantize(stack.codes, stack.scales):cast(rows:dtype())
    return tl.einsum("ceri,eoi->cero", rows, padded:slice(1, 0, outputs):slice(2, 0, rows:size(-1)), options)
  end
  return tl.einsum(p.w and "ceri,eio->cero" or "ceri,eoi->cero", rows, stack, options)
end

-- The router's weights scale the narrow middle of an expert and not its result, so that the backward pass needs no copy
-- of the result.
local function run_experts(routing, rows, weights)
  local function with_bias(p, input, outputs)
    local y = multiply(p, input, outputs, routing.precision)
    return p.b and y + p.b:unsqueeze(1) or y
  end
  if routing.weighs_inputs then rows, weights = rows * weights, weights:ne(0):cast(weights:dtype()) end
  local down = routing.down
  local results = multiply(down, routing.middle(with_bias, rows, weights), rows:size(-1), routing.precision)
  return down.b and results + down.b:unsqueeze(1) * weights or results
end

-- Sends a copy of each token to each of its experts, among those that the map covers.
local function visit_experts(devices, routing, rows, map, slots)
  local senders, experts = devices.sizes.second_hop, map:size(2)
  local function dispatch(x)
    x = x:reshape { devices.count, senders, experts / senders, x:size(2), x:size(3) }
    return devices:to_experts(devices:all_to_all(x, "second_hop"))
  end
  local permuted, weights, token_of_slot = permute(rows, map, experts, slots)
  local results = run_experts(routing, dispatch(permuted), dispatch(weights))
  local returned = devices:all_to_all(devices:from_experts(results), "second_hop")
  return unpermute(returned, token_of_slot, rows:size(1))
end

-- As DeepEP does, sends one copy of a token to each node that it needs, or to each device if all are in one node. Its
-- results add up there, and one sum comes back.
local function visit_by_first_hop(devices, routing, rows, map, imbalance)
  local tokens, destinations = rows:size(1), devices.sizes.first_hop
  local function dispatch(x)
    return devices:all_to_all(x, "first_hop"):reshape { devices.count, -1, x:size(-1) }
  end
  local slots = math.ceil(imbalance * tokens * load.share_visiting(routing, destinations))
  local permuted, maps, token_of_slot = permute(rows, map, destinations, slots)
  local slots_of_expert = math.ceil(imbalance * destinations * tokens * routing.per_token / routing.count)
  local sums = visit_experts(devices, routing, dispatch(permuted), dispatch(maps), slots_of_expert)
  local returned = devices:all_to_all(sums:reshape { devices.count, destinations, -1, sums:size(-1) }, "first_hop")
  return unpermute(returned, token_of_slot, tokens)
end

---@param mesh Mesh of one stage
---@param mesh_axes MeshAxis[]
---@param routes { imbalance: number, deduplicate_tokens: boolean } as the switches of a stack
---@return fun(x: Tensor, routing: Routing): Tensor hook
return function(mesh, mesh_axes, routes)
  local devices, imbalance = Devices.new(mesh, mesh_axes, routes.deduplicate_tokens), routes.imbalance
  return function(x, routing)
    local rows, map = devices:from_layer(x), routing_map(devices, routing)
    local sums
    if devices.sizes.first_hop > 1 then
      sums = visit_by_first_hop(devices, routing, rows, map, imbalance)
    else
      local slots = math.ceil(imbalance * rows:size(1) * routing.per_token / routing.count)
      sums = visit_experts(devices, routing, rows, map, slots)
    end
    return devices:to_layer(sums, x:size(0), x:size(1))
  end
end
