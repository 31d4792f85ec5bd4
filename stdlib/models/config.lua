-- Checks the description of a model, and fills in what it leaves out.
local tl, host = ...
local check, helpers = host.load("arguments/check"), host.load("common/helpers")
local architectures, fields = host.load("models/architectures"), host.load("models/fields")
local presets = host.load("models/presets")

local function fail(message, ...) host.fail("models.config", message:format(...)) end

local function fields_of(architecture)
  local tasks = helpers.sorted_keys(architecture.classes)
  return helpers.joined({
    { "family", false, check.text },
    { "task", false, fields.one_of(tasks), architecture.classes.lm and "lm" or "base" },
    { "quantization", false, check.text, optional = true },
  }, architecture.fields)
end

local function has_field(architecture, key)
  for _, field in ipairs(architecture.fields) do
    if field[1] == key then return true end
  end
  return false
end

local function complete_heads(config, architecture)
  if has_field(architecture, "kv_heads") then
    config.kv_heads = config.kv_heads or config.heads
    if config.heads % config.kv_heads ~= 0 then
      fail("kv_heads (%d) must divide heads (%d)", config.kv_heads, config.heads)
    end
  end
  if has_field(architecture, "head_dim") then
    config.head_dim = config.head_dim or fields.within_limit("head_dim", config.hidden / config.heads)
    if config.head_dim % 1 ~= 0 then
      fail("heads (%d) must divide hidden (%d), unless head_dim is given", config.heads, config.hidden)
    end
    if config.rope and not config.rope.fraction and config.head_dim % 2 ~= 0 then
      fail("rotary positions need an even head_dim, got %d", config.head_dim)
    end
  end
end

local function check_counts(config)
  if config.experts and config.experts_per_token and config.experts_per_token > config.experts then
    fail("experts_per_token (%d) must be at most experts (%d)", config.experts_per_token, config.experts)
  end
end

local function check_lists(config, architecture)
  for _, field in ipairs(architecture.fields) do
    local list = field.per_layer and config[field[1]]
    if list and #list ~= config.layers then
      fail("%s must have an entry for each of the %d layers, got %d", field[1], config.layers, #list)
    end
  end
end

local function completed(given)
  check.argument("models.config", "family", given.family, fields.one_of(architectures.families()))
  local architecture = architectures.of_family(given.family)
  local config = fields.checked(given, fields_of(architecture))
  config = tl.tree.map(function(value) return value end, config) -- Its lists are not those of the caller or a preset.
  check_lists(config, architecture)
  complete_heads(config, architecture)
  if architecture.complete then architecture.complete(config, fail) end
  check_counts(config)
  return config
end

local function read_file(path, ignore)
  local function fail_in_file(message, ...) fail("%s: %s", path, message:format(...)) end
  return host.load("models/hugging_face").read(host.load("models/python_json").load(path), ignore, fail_in_file)
end

local function path_of(model)
  if model:lower():find("%.json$") then return model end
  local path = model .. "/config.json"
  if host.exists(path) then return path end
  local unknown = host.unknown("preset", model, presets)
  if not unknown:find("did you mean") then
    unknown = ("unknown preset %q; choose from %s"):format(model, table.concat(helpers.sorted_keys(presets), ", "))
  end
  local problem = ("%s; nor is there a file %s"):format(unknown, path)
  if not model:find("^[%w_][^/]*/[^/]+$") then fail("%s", problem) end

  -- For an org/name that has not been pulled, a preset may be what is wanted, so the error offers both.
  local is_cached, result = pcall(host.model_folder, model, "models.config", { weights = false })
  if is_cached then return result .. "/config.json" end
  fail("%s; and %s", problem, (tostring(result):gsub("^.-models%.config: ", "")))
end

---@param model string|table a preset, a path, a name in Hugging Face's cache, or a table
---@param ignore? string[] keys of config.json to pass over
---@return ModelConfig
return function(model, ignore)
  ignore = ignore or {}
  if #ignore > 0 and (type(model) == "table" or presets[model]) then
    fail("ignore lists keys of a config.json, so it does not apply to a preset or a table")
  end
  if type(model) == "table" then return completed(model) end
  if type(model) ~= "string" then fail("a model is a preset, a path or a table, got %s", type(model)) end
  return completed(presets[model] or read_file(path_of(model), ignore))
end
