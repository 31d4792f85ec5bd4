-- Translates a config.json as Hugging Face transformers 5.17 reads it. A key that is left out has the default that it
-- has there, and a null is not the same as a missing key.
local tl, host = ...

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
  unsloth_version unsloth_fixed transformers.js_config
]]

local NULL = tl.json.null

-- What Python's `if` takes as false.
local function is_falsy(value)
  if type(value) ~= "table" then return not value or value == NULL or value == 0 or value == "" end
  local text = tl.json.encode(value) -- Unlike `next`, this sees a key that is null.
  return text == "{}" or text == "[]"
end

-- Of the keys that no model here takes, transformers reads some as switches, such as `add_cross_attention`. All those
-- are off when they are false, null or empty.
local function is_inert(key, value)
  local switched_off = value == false or type(value) == "table" and is_falsy(value)
  return switched_off or INERT[key] or key:find("^_") or key:find("_token_id$")
end

-- Takes keys out of a JSON object, so that what is left at the end is what nobody understood.
local Reader = {}
Reader.__index = Reader

local function reader_of(object, ignore, fail)
  local ignored = {}
  for _, key in ipairs(ignore) do
    object[key], ignored[key] = nil, true
  end
  return setmetatable({ left = object, ignored = ignored, ignore = ignore, fail = fail }, Reader)
end

-- The value of a key: nil if it is missing, and NULL if it is null.
function Reader:take(key)
  local value = self.left[key]
  if tl.json.is_null(self.left, key) and not self.ignored[key] then value = NULL end
  self.left[key] = nil
  return value
end

-- A key that may be missing, but not null.
function Reader:value(key, default)
  local value = self:take(key)
  if value == NULL then self.fail("%s cannot be null", key) end
  if value == nil then return default end
  return value
end

-- A key for which null means "none", whatever its default.
function Reader:optional(key, default)
  local value = self:take(key)
  if value == NULL then return nil end
  if value == nil then return default end
  return value
end

-- A switch. Null is off, even where the default is on.
function Reader:flag(key, default)
  local value = self:optional(key, default) or false
  if type(value) ~= "boolean" then self.fail("%s must be true or false, got %.60s", key, tl.json.encode(value)) end
  return value
end

-- Where a file has both names of a key, the general one wins.
local function gpt2(file)
  local hidden = file:value("hidden_size", file:value("n_embd", 768))
  return {
    family = "gpt",
    layers = file:value("num_hidden_layers", file:value("n_layer", 12)),
    hidden = hidden,
    ffn = file:optional("n_inner") or tonumber(hidden) and 4 * hidden,
    heads = file:value("num_attention_heads", file:value("n_head", 12)),
    vocab = file:value("vocab_size", 50257),
    positions = file:value("max_position_embeddings", file:value("n_positions", 1024)),
    activation = file:value("activation_function", "gelu_new"),
    norm_eps = file:value("layer_norm_epsilon", 1e-5),
    attention_scale = not file:flag("scale_attn_weights", true) and 1 or nil,
    scale_by_layer = file:flag("scale_attn_by_inverse_layer_idx", false),
    tied = file:flag("tie_word_embeddings", true),
  }
end

local function are_numbers(...)
  for i = 1, select("#", ...) do
    if type((select(i, ...))) ~= "number" then return false end
  end
  return true
end

local function read_yarn(given, positions)
  local rope = given.left
  if tl.json.is_null(rope, "factor") and are_numbers(positions, rope.original_positions) then
    rope.factor = positions / rope.original_positions
  end
  for _, key in ipairs { "beta_fast", "beta_slow" } do
    if is_falsy(rope[key]) then rope[key] = nil end
  end
  rope.truncate = given:flag("truncate", true)

  local mscale, mscale_all_dim = given:take("mscale"), given:take("mscale_all_dim")
  if rope.attention_factor ~= nil or is_falsy(mscale) or is_falsy(mscale_all_dim) then return end
  if not are_numbers(rope.factor, mscale, mscale_all_dim) then
    given.fail("factor, mscale and mscale_all_dim must be numbers")
  end
  local growth = 0.1 * math.max(math.log(rope.factor), 0)
  rope.attention_factor = (1 + mscale * growth) / (1 + mscale_all_dim * growth)
end

-- What is left of the file's parameters keeps its name, and is checked with the rest of the config.
local function rope_of(file, positions, default_theta)
  local scaling, parameters = file:take("rope_scaling"), file:optional("rope_parameters")
  local rope = not is_falsy(scaling) and scaling or parameters or {}
  if type(rope) ~= "table" then return rope end
  local given = reader_of(rope, file.ignore, file.fail)

  local kind, older_kind = given:value("rope_type"), given:optional("type")
  rope.type = kind or older_kind
  -- The theta of the parameters wins over the outer one, but the outer original length wins over theirs.
  local theta = given:value("rope_theta")
  if theta == nil then theta = file:value("rope_theta", default_theta) end
  file:take("rope_theta")
  rope.theta = theta
  if rope.type == "llama3" or rope.type == "yarn" then
    local key = "original_max_position_embeddings"
    rope.original_positions = file:value(key, given:value(key, positions))
  end
  file:take("original_max_position_embeddings")

  if rope.partial_rotary_factor == 1 then rope.partial_rotary_factor = nil end
  if rope.type == "yarn" then read_yarn(given, positions) end
  if rope.type == "llama3" and are_numbers(rope.low_freq_factor, rope.high_freq_factor) then
    -- With the two the wrong way round, there is no band between slowed and unchanged frequencies.
    rope.high_freq_factor = math.max(rope.high_freq_factor, rope.low_freq_factor)
  end
  return rope
end

local function rotary_model(file, defaults)
  local positions = file:value("max_position_embeddings", defaults.positions)
  return {
    family = "llama",
    layers = file:value("num_hidden_layers", 32),
    hidden = file:value("hidden_size", 4096),
    ffn = file:value("intermediate_size", defaults.ffn),
    heads = file:value("num_attention_heads", 32),
    kv_heads = file:optional("num_key_value_heads", defaults.kv_heads),
    head_dim = file:optional("head_dim"),
    vocab = file:value("vocab_size", 32000),
    positions = positions,
    activation = file:value("hidden_act", "silu"),
    norm_eps = file:value("rms_norm_eps", defaults.norm_eps),
    rope = rope_of(file, positions, defaults.theta),
    tied = file:flag("tie_word_embeddings", false),
  }
end

local function llama(file)
  local config = rotary_model(file, { ffn = 11008, positions = 2048, norm_eps = 1e-6, theta = 1e4 })
  config.attention_bias = file:flag("attention_bias", false)
  config.mlp_bias = file:flag("mlp_bias", false)
  return config
end

local function mistral(file)
  local config = rotary_model(file, { ffn = 14336, kv_heads = 8, positions = 131072, norm_eps = 1e-6, theta = 1e4 })
  config.window = file:optional("sliding_window", 4096)
  return config
end

local function mixtral(file)
  local config = rotary_model(file, { ffn = 14336, kv_heads = 8, positions = 131072, norm_eps = 1e-5, theta = 1e6 })
  config.family = "mixtral"
  config.window = file:optional("sliding_window")
  config.experts = file:value("num_experts", file:value("num_local_experts", 8))
  config.experts_per_token = file:value("num_experts_per_tok", 2)
  return config
end

local TYPES = { gpt2 = gpt2, llama = llama, mistral = mistral, mixtral = mixtral }

-- The classes that compute logits of the next token, or hold all but the head for it.
local ARCHITECTURES = {
  gpt2lmheadmodel = "gpt2", gpt2model = "gpt2", llamaforcausallm = "llama", llamamodel = "llama",
  mistralforcausallm = "mistral", mistralmodel = "mistral", mixtralforcausallm = "mixtral", mixtralmodel = "mixtral",
}

---@param path string
---@param ignore string[]
---@return table config not yet checked
return function(path, ignore)
  local function fail(message, ...) host.fail("models.config", path .. ": " .. message:format(...)) end
  local object = tl.json.load(path)
  if type(object) ~= "table" or #object > 0 then fail("it must hold a JSON object") end
  local file = reader_of(object, ignore, fail)

  local class = type(object.architectures) == "table" and object.architectures[1] or nil
  local implied = ARCHITECTURES[tostring(class):lower()]
  local model_type = file:optional("model_type") or implied
  if type(class or "") ~= "string" or type(model_type or "") ~= "string" then
    fail("model_type must be a string, and architectures a list of them")
  elseif not TYPES[model_type] or class and implied ~= model_type then
    fail("the architecture %s (model_type %s) is not supported; the language models of gpt2, llama, mistral and " ..
      "mixtral are", class or "that it has", model_type or "missing")
  end

  if not file:flag("is_causal", true) then
    fail("is_causal is false or null, and attention in both directions is not supported")
  end
  local config = TYPES[model_type](file)
  if object.partial_rotary_factor == 1 then file:take("partial_rotary_factor") end
  local unsupported = {}
  for key, value in pairs(object) do
    if not is_inert(key, value) then table.insert(unsupported, ("%s = %.60s"):format(key, tl.json.encode(value))) end
  end
  if #unsupported > 0 then
    table.sort(unsupported)
    fail("not supported for %s: %s. A key that does not change the logits can be listed in the option ignore",
      model_type, table.concat(unsupported, ", "))
  end
  return config
end
