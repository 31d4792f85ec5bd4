-- Finds the matrices of a model that are to have adapters.
local _, host = ...
local helpers, stored_names = host.load("common/helpers"), host.load("models/stored_names")
local weights = host.load("models/weights")
local targets = {}

---@class LoraTarget
---@field path string Of the matrix's parameters, such as "layers.0.attention.q".
---@field module string Its name in a checkpoint, such as "model.layers.0.self_attn.q_proj".
---@field inputs integer
---@field outputs integer
---@field experts integer? How many matrices it is, if they are those of experts.
---@field inputs_first boolean

---Every matrix that can have an adapter, in the order of their paths.
---@param definition Definition
---@param has_prefix boolean whether names in a checkpoint start with the model's prefix
---@return LoraTarget[]
function targets.all(definition, has_prefix)
  local by_path, all = weights.by_path(definition.root), {}
  local prefixes = { inner = has_prefix and definition.prefix .. "." or "", outer = "" }
  for _, path in ipairs(helpers.sorted_keys(by_path)) do
    local weight, owners = by_path[path].weight, by_path[path].owners
    if weight.adaptable then
      local name = stored_names.expanded(stored_names.spellings(owners, weight.name)[1], prefixes, 1)[1]
      local stem, key = path:match("^(.*)%.(.*)$")
      local shape = weight.stored or weight.shape
      local outputs, inputs = shape[#shape - 1], shape[#shape]
      if key == "w" then outputs, inputs = inputs, outputs end
      table.insert(all, {
        path = stem, module = name:gsub("%.weight$", ""), inputs = inputs, outputs = outputs,
        experts = #shape == 3 and shape[1] or nil, inputs_first = key == "w",
      })
    end
  end
  return all
end

local function ends_with(name, ending) return name == ending or name:sub(-#ending - 1) == "." .. ending end

-- A router that moves sends tokens to experts that were not trained for them, and experts are many.
local function is_default(target)
  local is_of_experts = target.experts or target.path:find("%.router")
  return target.path:find("^layers%.") and not is_of_experts
end

local function last_names(all)
  local names = {}
  for _, target in ipairs(all) do
    names[target.path:match("[^.]*$")], names[target.module:match("[^.]*$")] = true, true
  end
  return table.concat(helpers.sorted_keys(names), ", ")
end

---@param all LoraTarget[]
---@param endings string[]|false of paths, or of names in a checkpoint
---@return LoraTarget[]
function targets.chosen(all, endings)
  local chosen, is_used = {}, {}
  for _, target in ipairs(all) do
    local is_chosen = not endings and is_default(target)
    for _, ending in ipairs(endings or {}) do
      if ends_with(target.path, ending) or ends_with(target.module, ending) then
        is_chosen, is_used[ending] = true, true
      end
    end
    if is_chosen then table.insert(chosen, target) end
  end
  for _, ending in ipairs(endings or {}) do
    if not is_used[ending] then
      host.fail("model.lora", ("no matrix is called %q; their names end with %s"):format(ending, last_names(all)))
    end
  end
  if #chosen == 0 then host.fail("model.lora", "targets must name a matrix; names end with " .. last_names(all)) end
  return chosen
end

return targets
