-- How many tokens the routing sends where, if the router favours no expert.
local load = {}

local function binomial(n, k)
  local ways = 1
  for i = 1, k do ways = ways * (n - k + i) / i end
  return n >= k and ways or 0
end

-- The chance that a draw of some items, without replacement, has exactly `hits` of those that are marked.
local function hypergeometric(items, marked, drawn, hits)
  return binomial(marked, hits) * binomial(items - marked, drawn - hits) / binomial(items, drawn)
end

---The share of the tokens that choose any expert of one destination, when the experts are in equal runs on some
---destinations. A token that takes 2 of 4 experts visits one of 2 destinations with the chance 5/6.
---@param choice ExpertChoice
---@param destinations integer
---@return number
function load.share_visiting(choice, destinations)
  local groups, chosen_groups = choice.groups or 1, choice.groups_per_token or 1
  local runs_nest = groups % destinations == 0 or destinations % groups == 0
  if not runs_nest then groups, chosen_groups = 1, 1 end
  local groups_there = math.max(groups / destinations, 1)
  local experts_there_per_group = choice.count / math.max(groups, destinations)
  local eligible = choice.count / groups * chosen_groups

  local stays_away = 0
  for hits = 0, math.min(groups_there, chosen_groups) do
    local chance_of_groups = hypergeometric(groups, groups_there, chosen_groups, hits)
    local misses_their_experts = hypergeometric(eligible, hits * experts_there_per_group, choice.per_token, 0)
    stays_away = stays_away + chance_of_groups * misses_their_experts
  end
  return 1 - stays_away
end

return load
