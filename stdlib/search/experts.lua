-- How a candidate spreads the experts, and the least time that its tokens take to reach them.
local _, host = ...
local share_visiting = host.load("estimate/experts/load").share_visiting
local largest_divisor = host.load("common/helpers").largest_divisor
local experts = {}

---How many ways each expert is split. Until that is fixed, the cheapest answer is 1.
---@param candidate table
---@return integer
function experts.parts(candidate)
  if not candidate.fixed.expert_tp then return 1 end
  return candidate.expert_tp or candidate.tp
end

---The most devices that can have one copy of the experts between them.
---@param candidate table one that has fixed pp
---@return integer
function experts.spread(candidate)
  local stage = candidate.devices / candidate.pp
  if not candidate.fixed.expert_tp then return stage end
  return math.min(experts.parts(candidate) * (candidate.fixed.ep and candidate.ep or candidate.experts or 1), stage)
end

---The seconds of the all-to-alls that take some tokens of each device to their experts, as estimate/experts.lua does.
---@param prices Prices
---@param candidate table
---@param choice ExpertChoice
---@param bytes number of the tokens
---@return number first_hop
---@return number second_hop on other links
function experts.dispatch_seconds(prices, candidate, choice, bytes)
  local ep, stride = candidate.ep, candidate.expert_tp or candidate.tp * candidate.cp
  local function all_to_all(copies, size, own_stride)
    return prices:collective("all_to_all", copies * bytes, size, own_stride)
  end
  if not candidate.switches.deduplicate_tokens then return 0, all_to_all(choice.per_token, ep, stride) end

  local in_node = largest_divisor(ep, candidate.node_size / stride)
  if in_node == ep then return all_to_all(ep * share_visiting(choice, ep), ep, stride), 0 end
  local nodes = ep / in_node
  local between_nodes = all_to_all(nodes * share_visiting(choice, nodes), nodes, stride * in_node)
  return between_nodes, all_to_all(choice.per_token, in_node, stride)
end

return experts
