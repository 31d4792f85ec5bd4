-- The leaves that are one move from a leaf. Where the tree is too large to go through, those of a good layout are the
-- likeliest to be good too.
local _, host = ...
local space = host.load("search/space")
local abs, log = math.abs, math.log

-- A move takes the next value of one key, up or down. It may scale another too, where a layout needs both changes to
-- keep its micro-batches, its memory or its chunks as they are.
local ALONG_WITH = {
  tp = { { "cp", -1 }, { "pp", -1 }, { "micro_batch", 1 } },
  cp = { { "pp", -1 }, { "micro_batch", 1 } },
  pp = { { "ep", -1 }, { "micro_batch", -1 }, { "micro_batch", 1 }, { "interleave", -1 } },
  expert_tp = { { "ep", -1 } },
}

-- The time does not rise or fall steadily along the values of these.
local ALL_ARE_NEAR = { interleave = true, recompute = true }

local function distance(value, wanted)
  if value == wanted then return 0 end
  if type(value) ~= "number" or type(wanted) ~= "number" then return math.huge end
  return abs(log(value / wanted))
end

local function nearest_child(parent, wanted)
  local key, distances = space.KEYS[parent.depth + 1], {}
  for i, value in ipairs(space.values(parent)) do
    local wanted_value = wanted[key]
    if key == "expert_tp" then value, wanted_value = value or parent.tp, wanted_value or wanted.tp end
    distances[i] = distance(value, wanted_value)
    if distances[i] == 0 and space.child(parent, i) then return space.child(parent, i) end
  end
  local nearest
  for i, own in ipairs(distances) do
    if (not nearest or own < distances[nearest]) and space.child(parent, i) then nearest = i end
  end
  return nearest and space.child(parent, nearest)
end

-- The leaf under a candidate whose other keys are nearest to some wanted values.
local function nearest_leaf(candidate, wanted)
  while candidate and not space.is_leaf(candidate) do candidate = nearest_child(candidate, wanted) end
  return candidate
end

-- The siblings on either side of a candidate.
local function adjacent(candidate)
  local siblings = space.children(candidate.parent)
  if ALL_ARE_NEAR[space.KEYS[candidate.depth]] then return siblings end
  for i, sibling in ipairs(siblings) do
    if sibling == candidate then return { siblings[i - 1] or sibling, siblings[i + 1] or sibling } end
  end
end

---@param leaf table
---@return table[] leaves some of which may be the same
return function(leaf)
  local found, ancestor = {}, leaf
  local function add(candidate, changes)
    table.insert(found, nearest_leaf(candidate, setmetatable(changes, { __index = leaf })))
  end
  local function add_moves(sibling, key)
    add(sibling, {})
    if key == "recompute" then add(sibling, { micro_batch = 1 }) end
    for _, along in ipairs(ALONG_WITH[key] or {}) do
      local other, power = unpack(along)
      local factor = (sibling[key] or leaf.tp) / (leaf[key] or leaf.tp)
      add(sibling, { [other] = leaf[other] * factor ^ power })
    end
  end
  while ancestor.depth > 0 do
    local key = space.KEYS[ancestor.depth]
    for _, sibling in ipairs(adjacent(ancestor)) do
      if sibling ~= ancestor then add_moves(sibling, key) end
    end
    ancestor = ancestor.parent
  end
  return found
end
