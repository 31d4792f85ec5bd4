-- The names that a weight may have in a checkpoint.
local _, host = ...
local joined = host.load("common/helpers").joined
local stored_names = {}

local function as_list(name) return type(name) == "table" and name or { name } end

---Every spelling of a name under its owners', with the one to save first. One that starts with "/" is not under them,
---nor under the model's prefix: `{ "mlp", "moe" }` and "weight" give "mlp.weight" and "moe.weight".
---@param owners Block[]
---@param name string|string[]
---@return string[]
function stored_names.spellings(owners, name)
  local spellings = { "" }
  for _, part in ipairs(joined(owners, { { name = name } })) do
    local longer = {}
    for _, stem in ipairs(spellings) do
      for _, word in ipairs(as_list(part.name)) do
        local starts_anew = stem == "" or word:find("^/")
        table.insert(longer, starts_anew and word or stem .. "." .. word)
      end
    end
    if part.name then spellings = longer end
  end
  return spellings
end

---The names of the tensors of a spelling: one, or with a "#" one for each of `count`.
---@param spelling string
---@param prefixes { inner: string, outer: string } for the body of the model, and for what starts with "/"
---@param count integer
---@return string[]
function stored_names.expanded(spelling, prefixes, count)
  local name = spelling:find("^/") and prefixes.outer .. spelling:sub(2) or prefixes.inner .. spelling
  if not name:find("#") then return { name } end
  local names = {}
  for i = 1, count do names[i] = name:gsub("#", i - 1) end
  return names
end

---The shape of each of those tensors.
---@param weight Weight
---@param spelling string
---@return integer[]
function stored_names.shape(weight, spelling)
  return weight.stored or { unpack(weight.shape, spelling:find("#") and 2 or 1) }
end

return stored_names
