-- Adapters as the PEFT library stores them: adapter_config.json and adapter_model.safetensors.
local tl, host = ...
local check, helpers = host.load("arguments/check"), host.load("common/helpers")
local is_falsy = host.load("models/reader").is_falsy
local peft = {}

local CONFIG, WEIGHTS = "/adapter_config.json", "/adapter_model.safetensors"

local function stored_name(target, half) return ("base_model.model.%s.lora_%s.weight"):format(target.module, half) end

---@param folder string
---@param settings { rank: integer, alpha: number, targets: LoraTarget[] }
---@param by_path table<string, Tensor> the adapters, flattened
function peft.write(folder, settings, by_path)
  local config = { peft_type = "LORA", r = settings.rank, lora_alpha = settings.alpha, target_modules = {} }
  local tensors = {}
  for i, target in ipairs(settings.targets) do
    if target.experts then
      host.fail("lora.save", "adapters of experts have no form in this folder; use tl.save, or save the merged model")
    end
    config.target_modules[i] = target.module
    config.fan_in_fan_out = config.fan_in_fan_out or target.inputs_first
    tensors[stored_name(target, "A")] = by_path[target.path .. ".lora_a"]
    tensors[stored_name(target, "B")] = by_path[target.path .. ".lora_b"]
  end
  host.make_folder("lora.save", folder)
  tl.save(folder .. WEIGHTS, tensors)
  host.write_file("lora.save", folder .. CONFIG, tl.json.encode(config) .. "\n")
end

-- Keys that are read, that only chose the matrices or how training began, or that belong to a variant that is off.
local HARMLESS = {
  "peft_type", "r", "lora_alpha", "use_rslora", "bias", "init_lora_weights", "target_modules", "exclude_modules",
  "layers_to_transform", "layers_pattern", "fan_in_fan_out", "lora_dropout", "task_type", "inference_mode",
  "base_model_name_or_path", "revision", "auto_mapping", "peft_version", "megatron_core", "qalora_group_size",
  "modules_to_save",
}

-- Other ways to begin, such as PiSSA, also change the weights that the adapters are added to.
local PLAIN_STARTS = { true, false, "gaussian", "eva", "orthogonal" }

local KEYS = check.fields {
  peft_type = check.kind('"LORA"', function(value) return value == "LORA" end),
  r = check.count,
  lora_alpha = check.positive,
  bias = check.optional(check.kind('"none"', function(value) return value == "none" end)),
  init_lora_weights = check.optional(check.kind("one that leaves the model's weights as they were", function(value)
    return helpers.contains(PLAIN_STARTS, value)
  end)),
}

local function fail(path, message, ...) host.fail("model.lora", path .. ": " .. message:format(...)) end

local function read_config(path)
  local config = check.argument("model.lora", path, tl.json.load(path), KEYS)
  for _, key in ipairs(helpers.sorted_keys(config)) do
    local is_harmless = helpers.contains(HARMLESS, key) or is_falsy(config[key])
    if not is_harmless then fail(path, "%s = %.60s is not supported", key, tl.json.encode(config[key])) end
  end
  -- Rank-stabilised LoRA scales by alpha / sqrt(rank).
  return config.r, config.use_rslora and config.lora_alpha * math.sqrt(config.r) or config.lora_alpha
end

---@param folder string
---@param all LoraTarget[] the model's
---@return { rank: integer, alpha: number, targets: LoraTarget[] } settings
---@return table<string, Tensor> by_path
function peft.read(folder, all)
  local rank, alpha = read_config(folder .. CONFIG)
  local stored, targets, by_path = helpers.merged(tl.load(folder .. WEIGHTS)), {}, {}
  for _, target in ipairs(all) do
    local a, b = stored_name(target, "A"), stored_name(target, "B")
    if stored[a] and stored[b] then
      table.insert(targets, target)
      by_path[target.path .. ".lora_a"], by_path[target.path .. ".lora_b"] = stored[a], stored[b]
      stored[a], stored[b] = nil, nil
    end
  end
  local extra = helpers.sorted_keys(stored)
  if #extra > 0 then
    fail(folder .. WEIGHTS, "%d tensors are not adapters of this model's matrices, such as %s", #extra, extra[1])
  end
  if #targets == 0 then fail(folder .. WEIGHTS, "it holds no adapters") end
  return { rank = rank, alpha = alpha, targets = targets }, by_path
end

return peft
