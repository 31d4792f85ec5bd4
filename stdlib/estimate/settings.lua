-- Checks the settings of an estimate, and fills in what they leave out. An error says which number to change.
local tl, host = ...
local check = host.load("arguments/check")
local stacks = host.load("estimate/stacks")

local function fail(message, ...) host.fail("estimate", message:format(...)) end

local DEFAULTS = {
  model = false, backend = false, seq = false, global_batch = false, micro_batch = 1,
  dp = 1, fsdp = 1, tp = 1, pp = 1, cp = 1, ep = 1, interleave = 1, schedule = "1f1b",
  sequence_parallel = true, recompute = "none", flash_attention = true, dtype = "bf16", stack = false,
}

local COUNTS = { "seq", "global_batch", "micro_batch", "dp", "fsdp", "tp", "pp", "cp", "ep", "interleave" }
local COUNT = check.numbers("a whole number from 1 to 2^30", function(n) return not check.count(n) and n <= 2^30 end)

local CHOICES = {
  recompute = { "none", "selective", "full" }, dtype = { "bf16", "f16", "f32" }, schedule = { "1f1b", "gpipe" },
}

local function check_values(s)
  if not s.model then fail('model is missing: give a preset such as "llama3-8b", a config.json or a table') end
  for _, key in ipairs(COUNTS) do check.argument("estimate", key, s[key] or nil, COUNT) end
  for key, choices in pairs(CHOICES) do
    if not (" " .. table.concat(choices, " ") .. " "):find(" " .. s[key] .. " ", 1, true) then
      fail("%s", host.unknown(key, s[key], choices))
    end
  end
end

local function check_devices(s)
  local used, devices = s.dp * s.fsdp * s.tp * s.pp * s.cp, s.backend:count()
  if used == devices or devices == 0 then return end
  local advice = "change them so that their product is that"
  for _, key in ipairs { "dp", "fsdp", "pp", "tp" } do
    local wanted = s[key] * devices / used
    if wanted % 1 == 0 then
      advice = ("set %s = %d"):format(key, wanted)
      break
    end
  end
  fail("dp*fsdp*tp*pp*cp is %d*%d*%d*%d*%d = %d, but %s has %d devices; %s, or let search choose", s.dp, s.fsdp, s.tp,
    s.pp, s.cp, used,
    s.backend:name(), devices, advice)
end

local function check_batch(s)
  local replicas = s.dp * s.fsdp
  local at_once = replicas * s.micro_batch
  if s.global_batch % replicas == 0 and s.global_batch % at_once ~= 0 then
    fail("micro_batch (%d) must divide the %d sequences of each replica; change micro_batch", s.micro_batch,
      s.global_batch / replicas)
  elseif s.global_batch % at_once ~= 0 then
    fail("global_batch (%d) must be a multiple of dp*fsdp*micro_batch = %d; set global_batch = %d, or lower dp or fsdp",
      s.global_batch, at_once, at_once * math.ceil(s.global_batch / at_once))
  end
  s.micro_batches = s.global_batch / at_once
end

local settings = {}

---Checks each setting by itself, and adds the `config`, the stack's `switches`, and those for `running`.
---@param given EstimateSettings
---@return table
function settings.read(given)
  local s = host.options("estimate", given, DEFAULTS)
  check_values(s)
  s.backend = tl.backend(s.backend or nil)
  s.stack = s.stack or s.backend:kind() == "tpu" and "maxtext" or "megatron"
  s.config = tl.models.config(s.model)
  s.switches, s.running = stacks(s.stack)
  return s
end

---Says what is wrong with how the settings split the model, if anything is.
---@param s table
---@return string?
function settings.misfit(s)
  local layers, heads, kv_heads, experts = s.config.layers, s.config.heads, s.config.kv_heads, s.config.experts
  local rounds = math.ceil(layers / (s.pp * math.ceil(layers / (s.pp * s.interleave))))
  local pieces, format = s.cp * (s.sequence_parallel and s.tp or 1), string.format
  if s.pp > layers then
    return format("pp (%d) must be at most the model's %d layers; lower pp", s.pp, layers)
  elseif rounds ~= s.interleave or s.pp == 1 and s.interleave > 1 then
    return format("%d layers on %d stages cannot be interleaved %d times; set interleave = %d",
      layers, s.pp, s.interleave, s.pp == 1 and 1 or rounds)
  elseif s.tp > heads or kv_heads < heads and (heads % s.tp ~= 0 or kv_heads % s.tp ~= 0 and s.tp % kv_heads ~= 0) then
    return format("tp (%d) cannot split %d heads with %d of keys and values; set tp to a divisor of %d",
      s.tp, heads, kv_heads, kv_heads)
  elseif pieces > s.seq then
    return format("seq (%d) is too short to split %d ways; lower cp or tp", s.seq, pieces)
  elseif s.ep > 1 and not experts then
    return "the model has no experts; set ep = 1"
  elseif s.dp * s.fsdp % s.ep ~= 0 or (experts or 1) % s.ep ~= 0 then
    return format("ep (%d) must divide dp*fsdp = %d and the %d experts; change ep", s.ep, s.dp * s.fsdp, experts)
  end
end

---Also checks the settings against each other, and adds `micro_batches`, `gather`, `notes`, and those to be `shown`.
---@param given EstimateSettings
---@return table
function settings.complete(given)
  local s = settings.read(given)
  s.shown, s.notes = {}, {}
  for key in pairs(DEFAULTS) do s.shown[key] = s[key] end
  s.shown.backend, s.gather = s.backend:name(), s.pp == 1 and s.fsdp > 1 and "layer" or "step"
  check_devices(s)
  check_batch(s)
  if settings.misfit(s) then fail("%s", settings.misfit(s)) end
  if s.tp > s.config.kv_heads then
    s.notes[#s.notes + 1] = ("each head of keys and values is copied to %d devices"):format(s.tp / s.config.kv_heads)
    s.config.kv_heads = s.tp
  end
  if s.config.experts then s.notes[#s.notes + 1] = "every expert is taken to get an equal share of the tokens" end
  return s
end

return settings
