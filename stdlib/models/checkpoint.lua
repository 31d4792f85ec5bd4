-- Reads the safetensors files that Hugging Face transformers saves. All names and shapes are checked
-- before any data is read.
local tl, host = ...
local helpers = host.load("common/helpers")
local stored_names, weights = host.load("models/stored_names"), host.load("models/weights")

local function fail(folder, message, ...) host.fail("models.load", folder .. ": " .. message:format(...)) end

local function files_of(folder)
  if host.exists(folder .. "/model.safetensors") then return { folder .. "/model.safetensors" } end
  local index = "model.safetensors.index.json"
  if not host.exists(folder .. "/" .. index) then
    fail(folder, "there is no model.safetensors or %s; other formats, such as pytorch_model.bin, are not read", index)
  end
  local contents, paths, seen = tl.json.load(folder .. "/" .. index), {}, {}
  local map = type(contents) == "table" and contents.weight_map
  if type(map) ~= "table" then fail(folder, "%s has no weight_map", index) end
  for _, file in pairs(map) do
    if not seen[file] then table.insert(paths, folder .. "/" .. tostring(file)) end
    seen[file] = true
  end
  return paths
end

local function by_name(folder, entries)
  local stored = {}
  for _, entry in ipairs(entries) do
    local twin = stored[entry.name]
    if twin then fail(folder, "%s is in both %s and %s", entry.name, twin.path, entry.path) end
    stored[entry.name] = entry
  end
  return stored
end

local function has_name_from(stored, start)
  for name in pairs(stored) do
    if name:sub(1, #start) == start then return true end
  end
  return false
end

-- What the names start with: the model's own prefix, none, or that of the language model among several towers.
local function prefixes_of(definition, stored)
  local choices = {
    { inner = definition.prefix .. ".", outer = "" },
    { inner = "", outer = "" },
    { inner = "model.language_model.", outer = "", has_towers = true },
    { inner = "language_model.model.", outer = "language_model.", has_towers = true },
  }
  for _, prefixes in ipairs(choices) do
    if has_name_from(stored, prefixes.inner .. definition.layers_name .. ".") then return prefixes end
  end
  return choices[1]
end

-- 8-bit floats are not: they are quantised weights, which need their scales.
local function is_plain_float(dtype) return dtype:find("^b?f%d%d$") ~= nil end

local function same_shape(a, b) return table.concat(a, ",") == table.concat(b, ",") end

---Where a weight is in the files.
---@class WeightSource
---@field names string[]
---@field shape integer[] Of each.
---@field stacked boolean
---@field is_float boolean
---@field convert? fun(x: Tensor): Tensor

-- The first form of a weight that the files have, or else the one that an error should name.
local function source_of(weight, owners, prefixes, stored)
  local first, misshapen
  for _, form in ipairs(helpers.joined({ weight }, weight.others or {})) do
    for _, spelling in ipairs(stored_names.spellings(owners, form.name)) do
      local source = {
        names = stored_names.expanded(spelling, prefixes, weight.shape[1]),
        shape = stored_names.shape(form, spelling),
        stacked = spelling:find("#") ~= nil,
        convert = form.convert,
      }
      local entry = stored[source.names[1]]
      if entry and same_shape(entry.tensor:shape(), source.shape) then return source end
      first, misshapen = first or source, misshapen or entry and source
    end
  end
  return misshapen or first
end

local function is_optional(owners)
  for _, block in ipairs(owners) do
    if block.optional then return true end
  end
  return false
end

-- A tied table may be stored under the name of either of its uses, or of both.
local function merge_copy(folder, stored, copy_name, name, read)
  local copy = stored[copy_name]
  stored[copy_name] = nil
  stored[name] = stored[name] or copy
  if not copy or copy == stored[name] then return end
  local a, b = read(copy), read(stored[name])
  if a:size() ~= b:size() or not a:reshape(b:shape()):eq(b):all():item() then
    fail(folder, "%s differs from %s, though the config has tie_word_embeddings", copy_name, name)
  end
end

-- Old checkpoints hold masks and tables that follow from the config.
local BUFFERS = { "%.attn%.bias$", "%.attn%.masked_bias$", "rotary_emb%.inv_freq$", "%.position_ids$" }

local function is_unused(name, definition, prefixes)
  local is_of_another_tower = prefixes.has_towers and name:sub(1, #prefixes.inner) ~= prefixes.inner
  if is_of_another_tower then return true end
  for _, pattern in ipairs(helpers.joined(BUFFERS, definition.ignored)) do
    if name:find(pattern) then return true end
  end
  return false
end

local function summary(kind, problems)
  local list, shown = {}, 8
  for _, text in pairs(problems) do list[#list + 1] = text end
  if #list == 0 then return "" end
  table.sort(list)
  local more = #list > shown and (" and %d more"):format(#list - shown) or ""
  return ("\n  %s: %s%s"):format(kind, table.concat(list, ", ", 1, math.min(#list, shown)), more)
end

local function check_sources(folder, sources, stored, is_expected)
  local missing, misshapen, used, extra = {}, {}, {}, {}
  for _, source in pairs(sources) do
    for _, name in ipairs(source.names) do
      local found = stored[name] and stored[name].tensor
      used[name] = true
      if not found then
        missing[name] = name
      elseif not same_shape(found:shape(), source.shape) or is_plain_float(found:dtype()) ~= source.is_float then
        local wanted = ("%s [%s]"):format(source.is_float and "floats" or "integers", table.concat(source.shape, ","))
        misshapen[name] = ("%s is %s in place of %s"):format(name, helpers.type_text(found), wanted)
      end
    end
  end
  for name in pairs(stored) do
    if not used[name] and not is_expected(name) then extra[name] = name end
  end
  local problems = summary("missing", missing) .. summary("extra", extra) .. summary("misshapen", misshapen)
  if problems ~= "" then fail(folder, "the weights do not match config.json%s", problems) end
end

-- On a mesh each device reads some rows, and then they exchange what they need.
local function read_entry(entry, layout)
  if not layout or entry.tensor:rank() == 0 then return entry.read() end
  local dims = { layout:mesh():names() }
  for i = 2, entry.tensor:rank() do dims[i] = -1 end
  return entry.read(tl.dist_attr { mesh = layout:mesh(), dims_mapping = dims })
end

local function read_weight(source, stored, wanted)
  local layout, tensors = wanted:dist_attr(), {}
  for i, name in ipairs(source.names) do tensors[i] = read_entry(stored[name], layout) end
  local x = source.stacked and tl.stack(tensors) or tensors[1]
  if source.convert then x = source.convert(x) end
  return x:reshape(wanted:shape())
end

local function without_empty_tables(tree)
  for key, part in pairs(tree) do
    if type(part) == "table" and not next(without_empty_tables(part)) then tree[key] = nil end
  end
  return tree
end

local function filled(folder, definition, params, convert, stored)
  local prefixes, sources = prefixes_of(definition, stored), {}
  for path, found in pairs(weights.by_path(definition.root)) do
    local source = source_of(found.weight, found.owners, prefixes, stored)
    source.is_float = is_plain_float(found.weight.stored_dtype or found.weight.dtype or "f32")
    if stored[source.names[1]] or not is_optional(found.owners) then sources[path] = source end
  end
  local layout = tl.tree.leaves(params)[1]:dist_attr()
  for spelling, path in pairs(definition.head.copies or {}) do
    local copy_name = stored_names.expanded(spelling, prefixes, 1)[1]
    merge_copy(folder, stored, copy_name, sources[path].names[1], function(entry) return read_entry(entry, layout) end)
  end
  check_sources(folder, sources, stored, function(name) return is_unused(name, definition, prefixes) end)

  local loaded = tl.tree.map_with_path(function(path, wanted)
    if not sources[path] then return nil end
    local x = read_weight(sources[path], stored, wanted)
    return convert and convert(path, x) or weights.like(x, wanted)
  end, params)
  without_empty_tables(loaded.head) -- Those of optional blocks that the files lack.
  return loaded
end

---@param folder string
---@param definition Definition
---@param params table abstract tensors, with the dtypes and the layouts to load into
---@param convert? fun(path: string, x: Tensor): any makes another parameter of each weight, as soon as it is read
---@return table
return function(folder, definition, params, convert)
  return host.stored("models.load", files_of(folder), function(entries)
    return filled(folder, definition, params, convert, by_name(folder, entries))
  end)
end
