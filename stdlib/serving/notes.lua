-- What a report of serving must say about how far to trust it.
local _, host = ...
local define, weights = host.load("models/definition"), host.load("models/weights")

-- The kinds of block that mix tokens in the published runs.
local function has_other_mixers(config)
  local found = false
  weights.each_block({ parts = define(config).kinds }, function(block)
    local is_plain_attention = block.kind == "attention" and not block.reach
    found = found or block.cache ~= nil and not is_plain_attention
  end)
  return found
end

-- The features of some settings that none of the published runs in scripts/fit has.
local function unchecked_features(settings)
  local spec, features = settings.backend:spec(), {}
  local function add(is_used, feature)
    if is_used then table.insert(features, feature) end
  end
  add(not spec.measured.serving, "this chip")
  add(spec.node_size > 0 and settings.tp > spec.node_size, "tp across nodes")
  add(settings.pp > 1, "pipeline stages")
  add(settings.replicas > 1, "several replicas")
  add(settings.prefill, "a prefill pool")
  add(has_other_mixers(settings.config), "a windowed, latent or recurrent cache")
  add(settings.quantize or settings.widened_as, "quantised weights in wide matmuls")
  add(settings.matmul_dtype == "int8", "int8")
  add(settings.dtype == "f32", "f32")
  add(settings.prefix > 0, "a shared prefix")
  add(settings.trace, "a trace")
  add(settings.rate, "a rate of arrivals")
  return features
end

---@param settings table complete ones
---@return string[]
return function(settings)
  local config, notes = settings.config, {}
  local function note(applies, text, ...)
    if applies then table.insert(notes, text:format(...)) end
  end
  note(config.quantization and not (settings.matmul_dtype or settings.quantize),
    "the checkpoint is stored as %s, but is taken to be served in %s; set matmul_dtype or quantize",
    config.quantization or "", settings.dtype)
  note(settings.widened_as, "the chip has no %s, so its weights are priced as %s ones that each matmul widens",
    settings.matmul_dtype or "", settings.widened_as or "")
  note(settings.spare_devices > 0, "%d devices are too few for another replica, and are not counted",
    settings.spare_devices)
  local features = unchecked_features(settings)
  note(#features > 0, "no measured run checks %s", table.concat(features, "; "))
  return notes
end
