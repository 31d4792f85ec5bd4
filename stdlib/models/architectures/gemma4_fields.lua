-- The config of Gemma 4.
local tl, host = ...
local check, fields = host.load("arguments/check"), host.load("models/fields")
local merged = host.load("common/helpers").merged
local gemma4 = {}

---The last layer is never a sliding one, whatever the list says.
---@param config ModelConfig
---@param index integer from 0
---@return "full_attention"|"sliding_attention"
function gemma4.layer_type(config, index)
  if index == config.layers - 1 then return "full_attention" end
  if type(config.layer_types) == "table" then return config.layer_types[index + 1] end
  return (index + 1) % 6 == 0 and "full_attention" or "sliding_attention"
end

local function is_full(config, index) return gemma4.layer_type(config, index) == "full_attention" end

-- The heads of the layers with full attention. Files give them for each such layer, or once under older keys.
local HEADS = check.record { head_dim = check.optional(check.count), kv_heads = check.optional(check.count) }
local FULL = { "full", false, HEADS, { head_dim = 512 } }

local function read_overrides(file, config, overrides)
  local by_index = {}
  for key, own in pairs(file:inner(overrides, "per_layer_config").left) do by_index[tonumber(key) or key] = own end
  local of_last = by_index[config.layers - 1] or {}
  for index = 0, config.layers - 1 do
    local own, wanted = by_index[index] or {}, is_full(config, index) and of_last or {}
    local reader = file:inner(type(own) == "table" and merged(own) or own, "an entry of per_layer_config")
    local is_as_wanted = reader:take("head_dim") == wanted.head_dim
      and reader:take("num_key_value_heads") == wanted.num_key_value_heads
    if not is_as_wanted or next(reader.left) then
      file.fail("per_layer_config may only give all layers of full attention one head_dim and num_key_value_heads, "
        .. "but layer %d has %.60s", index, tl.json.encode(own))
    end
  end
  return { head_dim = of_last.head_dim, kv_heads = of_last.num_key_value_heads }
end

function FULL.read(file, config)
  local overrides = file:take("per_layer_config")
  local head_dim, kv_heads = file:value("global_head_dim", 512), file:optional("num_global_key_value_heads")
  if overrides == nil then return { head_dim = head_dim, kv_heads = config.keys_are_values and kv_heads or nil } end
  return file.is_falsy(overrides) and {} or read_overrides(file, config, overrides)
end

function FULL.write(json, full, config)
  local own = { head_dim = full.head_dim, num_key_value_heads = full.kv_heads }
  json.per_layer_config = {}
  for index = 0, config.layers - 1 do
    if is_full(config, index) then json.per_layer_config[tostring(index)] = merged(own) end
  end
end

local ROPES = host.load("models/rope_set") {
  { key = "rope", name = "full_attention", default = { type = "proportional", theta = 1000000, fraction = 0.25 } },
  { key = "local_rope", name = "sliding_attention", default = { theta = 10000 } },
}

local DEFAULTS = {
  layers = 30, hidden = 2304, ffn = 9216, heads = 8, kv_heads = 4, head_dim = 256, vocab = 262144, positions = 131072,
  tied = true,
}

gemma4.fields = fields.decoder(DEFAULTS, {
  ROPES[1],
  ROPES[2],
  { "activation", "hidden_activation", fields.activation, "gelu_pytorch_tanh" },
  { "attention_bias", "attention_bias", fields.boolean, false },
  { "window", "sliding_window", fields.count, 512 },
  { "bidirectional", "use_bidirectional_attention", fields.one_of { "all", "vision" }, optional = true },
  { "keys_are_values", "attention_k_eq_v", fields.boolean, false },
  fields.layer_types(),
  FULL,
  { "kv_shared_layers", "num_kv_shared_layers", fields.size, 0 },
  { "double_shared_ffn", "use_double_wide_mlp", fields.boolean, false },
  { "layer_input_dim", "hidden_size_per_layer_input", fields.size, 256 },
  { "layer_input_vocab", "vocab_size_per_layer_input", fields.count, 262144 },
  { "has_experts", "enable_moe_block", fields.boolean, false },
  { "experts", "num_experts", fields.count, optional = true },
  { "experts_per_token", "top_k_experts", fields.count, optional = true },
  { "expert_ffn", "moe_intermediate_size", fields.count, optional = true },
  { "logit_softcap", "final_logit_softcapping", fields.positive, optional = true },
})

local function check_sharing(config, fail)
  local has_own = {}
  for index = 0, config.layers - 1 do
    local layer_type = gemma4.layer_type(config, index)
    has_own[layer_type] = has_own[layer_type] or index < config.layers - config.kv_shared_layers
    if not has_own[layer_type] then
      fail("kv_shared_layers (%d) leaves no layer of %s with keys of its own", config.kv_shared_layers, layer_type)
    end
  end
end

---@param config ModelConfig
---@param fail fun(message: string, ...)
function gemma4.complete(config, fail)
  config.full.head_dim = config.full.head_dim or config.head_dim
  if config.bidirectional == "all" then config.causal = false end
  if not config.has_experts then
    config.experts, config.experts_per_token, config.expert_ffn = nil, nil, nil
  elseif not (config.experts and config.experts_per_token and config.expert_ffn) then
    fail("has_experts needs experts, experts_per_token and expert_ffn")
  end
  if config.heads % (config.full.kv_heads or 1) ~= 0 then
    fail("full.kv_heads (%d) must divide heads (%d)", config.full.kv_heads, config.heads)
  end
  for _, key in ipairs { "rope", "local_rope" } do
    if config[key].fraction and config[key].type ~= "proportional" then
      fail("%s may have a fraction (partial_rotary_factor) only if its type is proportional", key)
    end
  end
  check_sharing(config, fail)
end

return gemma4
