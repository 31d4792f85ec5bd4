-- The options that a model's folder gives for generating text: those of generation_config.json, and its end tokens.
local tl, host = ...
local helpers, lazily = host.load("common/helpers"), host.load("common/lazily")

local OPTIONS = {
  do_sample = "do_sample", temperature = "temperature", top_k = "top_k", top_p = "top_p", min_p = "min_p",
  repetition_penalty = "repetition_penalty", stop_strings = "stop", eos_token_id = "eos",
}

-- Records, and settings of lengths, speed and outputs. `count` says how long an answer may be.
local INERT = {
  "transformers_version", "bos_token_id", "pad_token_id", "decoder_start_token_id", "max_length", "max_new_tokens",
  "use_cache", "cache_implementation", "cache_config", "compile_config", "disable_compile", "prefill_chunk_size",
  "output_attentions", "output_hidden_states", "output_scores", "output_logits", "return_dict_in_generate",
  "renormalize_logits", "early_stopping", "length_penalty", "num_return_sequences", "trust_remote_code",
  "num_assistant_tokens", "num_assistant_tokens_schedule", "assistant_confidence_threshold", "assistant_lookbehind",
  "target_lookbehind",
}

-- Any other setting is off when it is 0, false or empty, but for these, which are off at 1.
local OFF_AT_ONE = { "num_beams", "num_beam_groups", "typical_p", "encoder_repetition_penalty", "guidance_scale" }

-- What transformers samples from, unless the file says otherwise.
local DEFAULT_TOP_K = 50

local function is_off(key, value)
  if helpers.contains(OFF_AT_ONE, key) then return value == 1 end
  return value == 0 or value == false or type(value) == "table" and next(value) == nil
end

local function read_file(path)
  local file, options, unsupported = tl.json.load(path), {}, {}
  if type(file) ~= "table" or #file > 0 then host.fail("model.generate", path .. " must hold a JSON object") end
  for key, value in pairs(file) do
    if OPTIONS[key] then
      options[OPTIONS[key]] = value
    elseif not (key:find("^_") or helpers.contains(INERT, key) or is_off(key, value)) then
      table.insert(unsupported, ("%s = %.60s"):format(key, tl.json.encode(value)))
    end
  end
  if #unsupported > 0 then
    table.sort(unsupported)
    local problem = "%s: not supported: %s. To generate without this file, pass defaults = false"
    host.fail("model.generate", problem:format(path, table.concat(unsupported, ", ")))
  end
  local has_top_k = options.top_k or tl.json.is_null(file, "top_k")
  if options.do_sample and not has_top_k then options.top_k = DEFAULT_TOP_K end
  return options
end

-- A chat model's turn may end with the tokenizer's token, though its config names only the end of a document.
local function end_tokens(named, model)
  local ids, seen = {}, {}
  for _, id in ipairs(tl.tree.leaves { named, model.tokenizer.eos }) do
    local is_token = type(id) ~= "number" or id >= 0 and id < model.config.vocab
    if is_token and not seen[id] then table.insert(ids, id) end
    seen[id] = true
  end
  return ids
end

---@param model Model
---@return fun(use_file: boolean): table defaults
return function(model)
  local from_file = lazily(function()
    local path = model.folder and model.folder .. "/generation_config.json"
    return path and host.exists(path) and read_file(path) or {}
  end)
  local configs_eos = lazily(function()
    return model.folder and tl.json.load(model.folder .. "/config.json").eos_token_id or {}
  end)
  return function(use_file)
    local options = use_file and helpers.merged(from_file()) or {}
    options.eos = end_tokens(options.eos or configs_eos(), model)
    return options
  end
end
