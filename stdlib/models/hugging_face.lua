-- Translates a config.json of Hugging Face transformers. A key that is left out has the default that it
-- has there.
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

local function is_inert(key, value)
  local switched_off = value == false or type(value) == "table" and next(value) == nil
  return switched_off or INERT[key] or key:find("^_") or key:find("_token_id$")
end

-- Returns a function that takes the value of a key out of a table, or else of a later key.
local function taking(t)
  return function(...)
    local found
    for _, key in ipairs { ... } do
      if found == nil then found = t[key] end
      t[key] = nil
    end
    return found
  end
end

local function gpt2(take)
  local hidden = take("hidden_size", "n_embd") or 768
  return {
    family = "gpt",
    layers = take("num_hidden_layers", "n_layer") or 12,
    hidden = hidden,
    ffn = take("n_inner") or tonumber(hidden) and 4 * hidden,
    heads = take("num_attention_heads", "n_head") or 12,
    vocab = take("vocab_size") or 50257,
    positions = take("max_position_embeddings", "n_positions") or 1024,
    activation = take("activation_function"),
    norm_eps = take("layer_norm_epsilon"),
    attention_scale = take("scale_attn_weights") == false and 1 or nil,
    scale_by_layer = take("scale_attn_by_inverse_layer_idx"),
  }
end

-- What is left of the file's parameters keeps its name, and is checked with the rest of the config.
local function rope_of(take, positions, theta)
  local rope = take("rope_scaling", "rope_parameters") or {}
  if type(rope) ~= "table" then return rope end
  local own, outer_theta, outer_positions = taking(rope), take("rope_theta"), take("original_max_position_embeddings")
  rope.type, rope.theta = own("rope_type", "type"), own("rope_theta") or outer_theta or theta
  if rope.partial_rotary_factor == 1 then rope.partial_rotary_factor = nil end
  if rope.type == "llama3" or rope.type == "yarn" then
    local inner_positions = own("original_max_position_embeddings")
    rope.original_positions = outer_positions or inner_positions or positions
  end
  return rope
end

local function rotary_model(take, defaults)
  local positions = take("max_position_embeddings") or defaults.positions
  return {
    family = "llama",
    layers = take("num_hidden_layers") or 32,
    hidden = take("hidden_size") or 4096,
    ffn = take("intermediate_size") or defaults.ffn,
    heads = take("num_attention_heads") or 32,
    kv_heads = take("num_key_value_heads"),
    head_dim = take("head_dim"),
    vocab = take("vocab_size") or 32000,
    positions = positions,
    activation = take("hidden_act"),
    norm_eps = take("rms_norm_eps") or defaults.norm_eps,
    rope = rope_of(take, positions, defaults.theta),
  }
end

local function llama(take)
  local config = rotary_model(take, { ffn = 11008, positions = 2048, norm_eps = 1e-6, theta = 1e4 })
  config.attention_bias, config.mlp_bias = take("attention_bias"), take("mlp_bias")
  return config
end

local function mistral(take)
  local config = rotary_model(take, { ffn = 14336, positions = 131072, norm_eps = 1e-6, theta = 1e4 })
  config.window = take("sliding_window")
  return config
end

local function mixtral(take)
  local config = rotary_model(take, { ffn = 14336, positions = 131072, norm_eps = 1e-5, theta = 1e6 })
  config.family, config.window = "mixtral", take("sliding_window")
  config.experts, config.experts_per_token = take("num_local_experts", "num_experts"), take("num_experts_per_tok")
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
  local file = tl.json.load(path)
  if type(file) ~= "table" or #file > 0 then fail("it must hold a JSON object") end
  local take = taking(file)
  take(unpack(ignore))

  local class = type(file.architectures) == "table" and file.architectures[1] or nil
  local implied = ARCHITECTURES[tostring(class):lower()]
  local model_type = take("model_type") or implied
  if type(class or "") ~= "string" or type(model_type or "") ~= "string" then
    fail("model_type must be a string, and architectures a list of them")
  elseif not TYPES[model_type] or class and implied ~= model_type then
    fail("the architecture %s (model_type %s) is not supported; the language models of gpt2, llama, mistral and " ..
      "mixtral are", class or "that it has", model_type or "missing")
  end

  local config = TYPES[model_type](take)
  config.tied = take("tie_word_embeddings")
  if type(config.rope) == "table" then taking(config.rope)(unpack(ignore)) end
  if file.partial_rotary_factor == 1 then take("partial_rotary_factor") end
  local unsupported = {}
  for key, value in pairs(file) do
    if not is_inert(key, value) then table.insert(unsupported, ("%s = %.60s"):format(key, tl.json.encode(value))) end
  end
  if #unsupported > 0 then
    table.sort(unsupported)
    fail("not supported for %s: %s. A key that does not change the logits can be listed in the option ignore",
      model_type, table.concat(unsupported, ", "))
  end
  return config
end
