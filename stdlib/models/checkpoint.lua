-- Reads the safetensors files that Hugging Face transformers saves. All names and shapes are checked
-- before any data is read.
local tl, host = ...
local weight_names, type_text = host.load("models/weight_names"), host.load("common/helpers").type_text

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

-- Old checkpoints hold masks and tables that follow from the config.
local function is_buffer(name)
  return name:find("%.attn%.bias$") or name:find("%.attn%.masked_bias$") or name:find("rotary_emb%.inv_freq$")
end

-- A tied table may be stored under the name of the embedding, of the head, or both.
local function merge_tied(folder, stored, embedding, read)
  local head = stored["lm_head.weight"]
  stored["lm_head.weight"] = nil
  stored[embedding] = stored[embedding] or head
  if not head or head == stored[embedding] then return end
  local a, b = read(head), read(stored[embedding])
  if a:size() ~= b:size() or not a:reshape(b:shape()):eq(b):all():item() then
    fail(folder, "lm_head.weight differs from %s, though the config has tie_word_embeddings", embedding)
  end
end

local function map_sources(f, sources)
  if sources.name then return f(sources) end
  local results = {}
  for i, inner in ipairs(sources) do results[i] = map_sources(f, inner) end
  return results
end

local function summary(kind, problems)
  local list, shown = {}, 8
  for _, text in pairs(problems) do list[#list + 1] = text end
  if #list == 0 then return "" end
  table.sort(list)
  local more = #list > shown and (" and %d more"):format(#list - shown) or ""
  return ("\n  %s: %s%s"):format(kind, table.concat(list, ", ", 1, math.min(#list, shown)), more)
end

local function check(folder, stored, sources)
  local missing, misshapen, extra = {}, {}, {}
  for name in pairs(stored) do
    if not is_buffer(name) then extra[name] = name end
  end
  local function compare(source)
    local name, wanted = source.name, table.concat(source.shape, ",")
    local found = stored[name] and stored[name].tensor
    extra[name] = nil
    if not found then
      missing[name] = name
    elseif table.concat(found:shape(), ",") ~= wanted or not found:dtype():find("f") then
      misshapen[name] = ("%s is %s in place of floats [%s]"):format(name, type_text(found), wanted)
    end
  end
  for _, each in pairs(sources) do map_sources(compare, each) end
  local problems = summary("missing", missing) .. summary("extra", extra) .. summary("misshapen", misshapen)
  if problems ~= "" then fail(folder, "the weights do not match config.json%s", problems) end
end

local function sources_of(params, find)
  local sources = {}
  for path, leaf in pairs(tl.tree.flatten(params)) do
    local path_in_layer, shape = path:match("^layers%.(.*)"), leaf:shape()
    if path_in_layer then
      sources[path] = {}
      for i = 1, shape[1] do sources[path][i] = find(path_in_layer, { unpack(shape, 2) }, i - 1) end
    else
      sources[path] = find(path, shape)
    end
  end
  return sources
end

local function assembled(sources, tensors, dtype)
  if sources.name then return sources.convert(tensors):cast(dtype) end
  local parts = {}
  for i, inner in ipairs(sources) do parts[i] = assembled(inner, tensors[i], dtype) end
  return tl.stack(parts)
end

local function filled(folder, config, params, stored)
  local layout = params.embed.tokens.w:dist_attr()
  -- On a mesh each device reads some rows, and then they exchange what they need.
  local function read(entry)
    local dims = { layout and layout:mesh():names() }
    for i = 2, entry.tensor:rank() do dims[i] = -1 end
    return entry.read(layout and tl.dist_attr { mesh = layout:mesh(), dims_mapping = dims })
  end

  local sources = sources_of(params, weight_names(config, stored))
  if config.tied then merge_tied(folder, stored, sources["embed.tokens.w"].name, read) end
  check(folder, stored, sources)
  return tl.tree.map_with_path(function(path, wanted)
    local assemble = tl.jit(function(tensors)
      local x = assembled(sources[path], tensors, wanted:dtype())
      return layout and x:shard(wanted:dist_attr()) or x
    end)
    return assemble(map_sources(function(source) return read(stored[source.name]) end, sources[path]))
  end, params)
end

---@param folder string
---@param config ModelConfig
---@param params table abstract tensors, with the dtypes and the layouts to load into
---@return table
return function(folder, config, params)
  return host.stored("models.load", files_of(folder), function(entries)
    return filled(folder, config, params, by_name(folder, entries))
  end)
end
