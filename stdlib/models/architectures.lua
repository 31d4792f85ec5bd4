-- Finds architectures by name: those in the folder architectures, each read on first use, and those that a script has
-- registered.
local _, host = ...
local check, helpers = host.load("arguments/check"), host.load("common/helpers")
local architectures = {}

---A family of models: how its config reads, and the blocks that it has.
---@class Architecture
---@field family string Its name in a table, and that of its file.
---@field model_type string Its name in a config.json.
---@field classes table<string, string> Transformers' class for each task, such as lm and base.
---@field fields Field[]
---@field inert? string[] Further keys of a config.json that do not change the result.
---@field fixed? table Keys that may have only one value, or only what a function of the config gives.
---@field variants? table<string, { fields: Field[]? }> Other model_types that read as this one.
---@field saved_as? string A family to save as, if transformers' class for this one lacks an option.
---@field complete? fun(config: table, fail: fun(message: string, ...)) Derives values, and checks one against another.
---@field build fun(config: table): Definition

---@class Definition
---@field embed Block From ids to the residual stream.
---@field layers Block[]
---@field head Block With `pooled = true` it gives one result for a row, and not one for each token.
---@field tied? string[] Keys of the embedding's parameters that the head is given too.
---@field prefix? string Of the names in a checkpoint; "model" by default.
---@field layers_name? string "layers" by default.
---@field ignored? string[] Lua patterns of tensors in a checkpoint that the model has no use for.

-- For each family, the model_types of config.json that it reads besides its own name.
local FAMILIES = {
  gpt = { "gpt2" },
  llama = {},
  mistral = {},
  mixtral = {},
  qwen2 = {},
  qwen3 = { "qwen3_vl", "qwen3_vl_text" },
  qwen3_moe = { "qwen3_vl_moe", "qwen3_vl_moe_text" },
  gemma2 = {},
  gemma3 = { "gemma3_text" },
  phi3 = {},
  olmo2 = {},

  qwen3_5 = { "qwen3_5_text" },
  qwen3_5_moe = { "qwen3_5_moe_text" },
  deepseek_v2 = {},
  deepseek_v3 = { "kimi_k2", "kimi_k25" },
  deepseek_v32 = {},
  deepseek_v4 = {},
  glm_moe_dsa = {},
  gpt_oss = {},
  llama4 = { "llama4_text" },
  minimax_m2 = {},
  gemma4 = { "gemma4_text" },
  nemotron_h = {},
  mimo_v2_flash = {},

  bert = {},
  roberta = {},
  xlm_roberta = { "xlm-roberta" },
  distilbert = {},
  mpnet = {},
}

local registered = {}

---@return string[] in alphabetical order
function architectures.families() return helpers.sorted_keys(helpers.merged(FAMILIES, registered)) end

---@param family any
---@return Architecture?
function architectures.of_family(family)
  if registered[family] then return registered[family] end
  return FAMILIES[family] and host.load("models/architectures/" .. family)
end

---@param model_type any
---@return Architecture?
function architectures.of_model_type(model_type)
  for _, architecture in pairs(registered) do
    if architecture.model_type == model_type then return architecture end
  end
  for family, others in pairs(FAMILIES) do
    if family == model_type or helpers.contains(others, model_type) then return architectures.of_family(family) end
  end
end

---@param family string
---@return boolean
function architectures.is_registered(family) return registered[family] ~= nil end

local ARCHITECTURE = check.record({
  family = check.text,
  model_type = check.optional(check.text),
  classes = check.optional(check.values(check.text)),
  fields = check.list(check.fields({ [1] = check.text, [3] = check.callable }, "a field")),
  inert = check.optional(check.list(check.text)),
  fixed = check.optional(check.table),
  complete = check.optional(check.callable),
  build = check.callable,
}, "a table with family, fields and build")

---@param architecture Architecture
function architectures.register(architecture)
  check.argument("models.register", "architecture", architecture, ARCHITECTURE)
  local family, keys = architecture.family, {}
  for i, field in ipairs(architecture.fields) do keys[i] = field[1] end
  for _, key in ipairs { "layers", "hidden", "vocab" } do
    if not helpers.contains(keys, key) then host.fail("models.register", "the fields must include " .. key) end
  end
  architecture = helpers.merged({ model_type = family, classes = { lm = family } }, architecture)
  local reader = architectures.of_model_type(architecture.model_type)
  if FAMILIES[family] or reader and reader.family ~= family then
    local name = FAMILIES[family] and family or architecture.model_type
    host.fail("models.register", ("the name %s is taken"):format(name))
  end
  registered[family] = architecture
end

return architectures
