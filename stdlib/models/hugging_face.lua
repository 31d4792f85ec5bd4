-- Reads and writes a config.json as Hugging Face transformers 5.17 does. A key that is left out has the default that it
-- has there.
local tl, host = ...
local check, helpers = host.load("arguments/check"), host.load("common/helpers")
local architectures, Reader = host.load("models/architectures"), host.load("models/reader")
local fields = host.load("models/fields")
local python_json = host.load("models/python_json")
local excerpt = python_json.excerpt
local hugging_face = {}

local function set(words)
  local result = {}
  for word in words:gmatch("%S+") do result[word] = true end
  return result
end

-- Keys that do not change the logits: records, and settings of training, decoding and other heads.
local INERT = set [[
  architectures transformers_version dtype torch_dtype name_or_path model_name use_cache torchscript use_bfloat16
  tf_legacy_loss return_dict output_attentions output_hidden_states output_past output_router_logits
  chunk_size_feed_forward attn_implementation cache_implementation gradient_checkpointing pretraining_tp
  reorder_and_upcast_attn initializer_range attention_dropout attn_pdrop embd_pdrop resid_pdrop router_aux_loss_coef
  router_jitter_noise n_ctx n_special predict_special_tokens max_sequence_length tokenizer_class finetuning_task
  id2label label2id num_labels problem_type task_specific_params prefix summary_activation summary_first_dropout
  summary_proj_to_labels summary_type summary_use_proj max_length min_length do_sample early_stopping num_beams
  num_beam_groups diversity_penalty temperature top_k top_p typical_p repetition_penalty length_penalty
  no_repeat_ngram_size encoder_no_repeat_ngram_size bad_words_ids num_return_sequences output_scores
  return_dict_in_generate remove_invalid_values suppress_tokens begin_suppress_tokens is_decoder is_llama_config
  unsloth_version unsloth_fixed transformers.js_config auto_map hidden_dropout num_logits_to_keep
]]

-- Of the keys that no model here takes, transformers reads some as switches, such as `add_cross_attention`. All those
-- are off when they are false, null or empty.
local function is_inert(key, value, architecture, config)
  local fixed = (architecture.fixed or {})[key]
  if type(fixed) == "function" then return value == fixed(config) end
  if fixed ~= nil then return value == fixed end
  local switched_off = value == false or type(value) == "table" and Reader.is_falsy(value)
  local is_record = INERT[key] or key:find("^_") or key:find("_token_id$")
  return switched_off or is_record or helpers.contains(architecture.inert or {}, key)
end

local function keys_of(field) return type(field[2]) == "table" and field[2] or { field[2] or nil } end

local function read_field(file, field, config)
  if field.read then return field.read(file, config) end
  if not field[2] then return config[field[1]] end -- The reading of another field may have set it.
  local keys, kind, value = keys_of(field), field[3], field[4]
  for i = #keys, 1, -1 do -- Each is the default of the one before it.
    if kind == check.boolean then
      value = file:flag(keys[i], value)
    elseif field.optional and not field.never_null then
      value = file:optional(keys[i], value)
    else
      value = file:value(keys[i], value)
    end
    file:of_kind(keys[i], kind, value)
  end
  return value
end

local function class_of(object, fail)
  local classes = object.architectures or {}
  if check.list(check.text)(classes) or check.optional(check.text)(object.model_type) then
    fail("model_type must be a string, and architectures a list of them")
  end
  return classes[1]
end

local function task_of(architecture, class)
  for task, name in pairs(architecture.classes) do
    if name:lower() == class:lower() then return task end
  end
end

-- The oldest files have a class but no model_type. "LLaMAForCausalLM" is a llama, and "GPT2LMHeadModel" a gpt2.
local function model_type_of(object, class)
  if object.model_type or not class then return object.model_type end
  return (class:match("^(.-)For") or class:match("^(.-)LMHead") or class:match("^(.-)Model") or class):lower()
end

-- The object that describes the language model of a config with several towers. The other keys are the other towers',
-- but for these two, which hold for the whole model.
local function language_tower(file)
  local tower = file:inner(file:value("text_config"), "text_config")
  for _, key in ipairs { "tie_word_embeddings", "quantization_config" } do
    local value = file:optional(key)
    if value ~= nil then tower.left[key] = value end
  end
  return tower
end

local function quantization_of(file)
  local settings = file:optional("quantization_config")
  if Reader.is_falsy(settings) then return nil end
  local method = type(settings) == "table" and settings.quant_method
  if method == "tlua" and type(settings.format) == "string" then return settings.format end
  return type(method) == "string" and method or excerpt(settings)
end

local function refuse_what_is_left(file, architecture, config)
  local unsupported = {}
  for key, value in pairs(file.left) do
    if not is_inert(key, value, architecture, config) then
      table.insert(unsupported, ("%s = %s"):format(key, excerpt(value)))
    end
  end
  if #unsupported == 0 then return end
  table.sort(unsupported)
  file.fail("not supported for %s: %s. A key that does not change the logits can be listed in the option ignore",
    architecture.model_type, table.concat(unsupported, ", "))
end

---@param object any the decoded file, which is used up
---@param ignore string[]
---@param fail fun(message: string, ...)
---@return table config not yet complete
function hugging_face.read(object, ignore, fail)
  if type(object) ~= "table" or #object > 0 then fail("it must hold a JSON object") end
  local file, class = Reader.new(object, ignore, fail), class_of(object, fail)
  local model_type = model_type_of(object, class)
  local architecture = architectures.of_model_type(model_type)
  if not architecture then
    fail("the architecture %s (model_type %s) is not supported; these families are: %s",
      class or "that it has", model_type or "missing", table.concat(architectures.families(), ", "))
  end

  local has_towers = object.text_config ~= nil
  local config = { family = architecture.family }
  if class and not (has_towers and class:find("ForConditionalGeneration$")) then
    config.task = task_of(architecture, class)
      or fail("the architecture %s (model_type %s) is not supported; its tasks are %s",
        class, model_type, table.concat(helpers.sorted_keys(architecture.classes), ", "))
  end
  if has_towers then file = language_tower(file) end
  local own_type = file:optional("model_type")
  if has_towers and own_type and architectures.of_model_type(own_type) ~= architecture then
    fail("the language model %s is not supported within %s", excerpt(own_type), model_type)
  end

  local variant = (architecture.variants or {})[model_type] or {}
  config.quantization = quantization_of(file)
  for _, field in ipairs(variant.fields or architecture.fields) do
    config[field[1]] = fields.within_limit(field[1], read_field(file, field, config))
  end
  refuse_what_is_left(file, architecture, config)
  return config
end

-- Records that would not be true of a copy.
local STALE = set "architectures transformers_version dtype torch_dtype name_or_path auto_map transformers.js_config"

---The keys of a config.json that a saved copy keeps, though no model here reads them, such as its special ids.
---@param object table
---@return table
function hugging_face.records(object)
  local records = {}
  for key, value in pairs(helpers.merged(object, object.text_config or {})) do
    if INERT[key] and not STALE[key] or key:find("_token_id$") then records[key] = value end
  end
  return records
end

---@param config ModelConfig
---@param architecture Architecture
---@return table json
function hugging_face.write(config, architecture)
  local json = { model_type = architecture.model_type, architectures = { architecture.classes[config.task] } }
  for _, field in ipairs(architecture.fields) do
    local keys = keys_of(field)
    local value, key = config[field[1]], keys[#keys]
    if field.write then
      field.write(json, value, config)
    elseif key and value ~= nil then
      json[key] = value
    elseif key and field[4] ~= nil and not field.never_null then
      json[key] = tl.json.null -- Left out, it would have its default.
    end
  end
  return json
end

local IS_REAL = {
  [check.positive] = true, [check.number] = true, [check.non_negative] = true, [check.fraction] = true,
  [check.count] = false, [check.size] = false,
}

-- How the other keys end that are floats: records, rotary parameters, and those that a field writes by itself.
local FLOAT_ENDINGS = {
  "dropout", "dropout_prob", "pdrop", "noise", "coef", "range", "penalty", "temperature", "_p", "theta", "factor",
  "beta_fast", "beta_slow", "mscale_all_dim", "limit", "_eps",
}

---The text of a config.json. Transformers refuses 30 where it wants 30.0, and the other way round.
---@param json table
---@param architecture Architecture
---@return string
function hugging_face.text(json, architecture)
  local is_real = {}
  for _, field in ipairs(architecture.fields) do
    for _, key in ipairs(keys_of(field)) do is_real[key] = IS_REAL[field[3]] end
  end
  return python_json.text(json, function(key)
    if is_real[key] ~= nil then return is_real[key] end
    for _, ending in ipairs(FLOAT_ENDINGS) do
      if key:sub(-#ending) == ending then return true end
    end
  end) .. "\n"
end

return hugging_face
