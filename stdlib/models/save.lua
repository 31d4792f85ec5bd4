-- Writes a model as a folder that Hugging Face transformers loads.
local tl, host = ...
local helpers = host.load("common/helpers")
local architectures, config_of = host.load("models/architectures"), host.load("models/config")
local hugging_face, stored_names = host.load("models/hugging_face"), host.load("models/stored_names")
local python_json, weights = host.load("models/python_json"), host.load("models/weights")

local function fail(message, ...) host.fail("models.save", message:format(...)) end

-- What a model's folder may have besides its config and its weights.
local COMPANIONS = {
  "generation_config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
  "vocab.json", "merges.txt", "vocab.txt", "tokenizer.model", "sentencepiece.bpe.model", "spiece.model",
  "chat_template.jinja", "chat_template.json", "modules.json", "sentence_bert_config.json",
  "config_sentence_transformers.json",
}

local TORCH_DTYPES = { f16 = "float16", bf16 = "bfloat16", f32 = "float32", f64 = "float64" }

-- The keys of a config that would read differently from a config.json. A switch that is off is as good as none.
local function lost_keys(config, json)
  local read = config_of(hugging_face.read(python_json.decode(python_json.text(json)), {}, fail))
  local lost = {}
  for _, key in ipairs(helpers.sorted_keys(helpers.merged(config, read))) do
    local is_same = python_json.text(config[key] or false) == python_json.text(read[key] or false)
    local may_differ = key == "family" or key == "quantization" or key == "positions" and not config.positions
    if not is_same and not may_differ then table.insert(lost, key) end
  end
  return lost
end

local function config_json(config)
  local architecture = architectures.of_family(config.family)
  local json = hugging_face.write(config, architecture)
  local lost = lost_keys(config, json)
  if #lost == 0 then return json end
  if architecture.saved_as then
    json = hugging_face.write(config, architectures.of_family(architecture.saved_as))
    if #lost_keys(config, json) == 0 then return json end
  end
  fail("transformers' %s cannot have this model's %s; tl.save can write its parameters",
    architecture.classes[config.task], table.concat(lost, " and "))
end

-- Transformers' own defaults for these ids belong to other vocabularies, so they are null unless they are known.
local function special_ids(tokenizer)
  local ids = {}
  for _, name in ipairs { "bos", "eos", "pad" } do
    ids[name .. "_token_id"] = tokenizer and tokenizer[name] or tl.json.null
  end
  return ids
end

-- What config.json says of how the weights are stored.
local function storage_of(config, params)
  if host.load("models/quantization").is_supported(config.quantization) then
    return { quantization_config = { quant_method = "tlua", format = config.quantization } }
  end
  return { dtype = TORCH_DTYPES[tl.tree.leaves(params.embed)[1]:dtype()] }
end

local function tensors_by_name(definition, params, has_prefix)
  local prefixes = { inner = has_prefix and definition.prefix .. "." or "", outer = "" }
  local by_path, tensors = weights.by_path(definition.root), {}
  for path, x in pairs(tl.tree.flatten(params)) do
    local found = by_path[path] or fail("params.%s is no weight of this model, so it would be lost", path)
    local weight = found.weight
    if table.concat(x:shape(), ",") ~= table.concat(weight.shape, ",") then
      fail("params.%s is %s, but the config asks for [%s]", path, helpers.type_text(x), table.concat(weight.shape, ","))
    end
    if weight.stored_dtype then x = x:cast(weight.stored_dtype) end
    local spelling = stored_names.spellings(found.owners, weight.name)[1]
    for i, name in ipairs(stored_names.expanded(spelling, prefixes, weight.shape[1])) do
      tensors[name] = (spelling:find("#") and x[i - 1] or x):reshape(stored_names.shape(weight, spelling))
    end
  end
  return tensors
end

-- With those of the further modules of a model for sentence embeddings.
local function companions_of(folder)
  local names = COMPANIONS
  local modules = host.exists(folder .. "/modules.json") and tl.json.load(folder .. "/modules.json") or {}
  for _, module in ipairs(modules) do
    local is_subfolder = type(module.path) == "string" and module.path:find("^%w[%w_%-]*$")
    if is_subfolder then
      names = helpers.joined(names, { module.path .. "/config.json", module.path .. "/model.safetensors" })
    end
  end
  return names
end

local function copy_companions(from, to)
  for _, name in ipairs(companions_of(from)) do
    if host.exists(from .. "/" .. name) then host.copy_file("models.save", from .. "/" .. name, to .. "/" .. name) end
  end
end

local function check_target(folder)
  if folder:find("models%-%-.*[/\\]snapshots[/\\]") then
    fail("%s is in Hugging Face's cache, whose files must stay as they were published; choose another folder", folder)
  end
  local present = host.exists(folder .. "/config.json") and python_json.load(folder .. "/config.json")
  if type(present) == "table" and present.text_config then
    fail("%s has a multi-modal model, whose other towers would be lost; choose another folder", folder)
  end
end

---@param folder string
---@param model Model
return function(folder, model)
  check_target(folder)
  local config, tokenizer = config_of(model.config), rawget(model, "tokenizer")
  local network = host.load("models/network")(config)
  local params = host.load("models/arguments").params_reader(network)("models.save", model.params)
  params = host.load("models/lora/adapter").merged(params)
  local tensors = tensors_by_name(network.definition, params, config.task ~= "base")

  local original = model.folder and model.folder .. "/config.json"
  local records = original and host.exists(original) and hugging_face.records(python_json.load(original)) or {}
  local json = helpers.merged(special_ids(tokenizer), records, storage_of(config, params), config_json(config))
  local text = hugging_face.text(json, architectures.of_family(config.family))

  -- The weights go first: their writing is what may fail, and it then leaves an earlier save whole.
  host.make_folder("models.save", folder)
  tl.save(folder .. "/model.safetensors", tensors)
  host.write_file("models.save", folder .. "/config.json", text)
  if model.folder then copy_companions(model.folder, folder) end
  if tokenizer then tokenizer:save(folder) end
end
