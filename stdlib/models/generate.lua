-- Generation on a cache of keys and values. The prompt fills the cache in one pass, and each further
-- token is one call of one compiled step.
local tl, host = ...
local check = host.load("arguments/check")

local function fail(message, ...) host.fail("model.generate", message:format(...)) end

-- Runs the model, and returns the logits of the last position and the new cache.
local function run(network, params, ids, cache, start)
  local x, next_cache = network.hidden(params, ids, { cache = cache, start = start })
  return network.head(params, x:slice(1, -1)):squeeze(1), next_cache
end

-- Argmax gives a token even for NaN, which a draw refuses.
local function greedy(logits)
  local largest = logits:max(1, { keepdims = true })
  local token = logits:argmax(1, { keepdims = true })
  return tl.check(token, largest:eq(largest), "the logits hold NaN; if f16 overflows, use bf16 or f32")
end

-- The logits over the temperature, with the largest at 0. So none overflows, however near 0 the temperature is.
local function tempered(logits, temperature)
  if logits:dtype() ~= "f64" then logits = logits:cast("f32") end
  local largest = logits:max(1, { keepdims = true })
  return tl.where(logits:eq(largest), 0, (logits - largest) / temperature):cast("f32")
end

-- Draws from the fewest likeliest tokens whose probabilities add up to top_p.
local function sample(logits, temperature, top_p)
  logits = tempered(logits, temperature)
  if not top_p then return tl.random.categorical(logits):unsqueeze(1) end
  local order = logits:argsort(1, { descending = true })
  logits = logits:take_along(order, 1)
  local probabilities = logits:softmax()
  local likelier = probabilities:cumsum(1) - probabilities -- The probability of all the tokens before each.
  local nucleus = tl.where(likelier:lt(top_p), logits, -math.huge)
  return order:take_along(tl.random.categorical(nucleus):unsqueeze(1), 1)
end

-- The next token of each row, [batch, 1], and which rows have ended.
local function choose(logits, ended, sampling)
  local token
  if sampling.temperature then
    token = sample(logits, sampling.temperature, sampling.top_p)
  else
    token = greedy(logits)
  end
  if not sampling.eos then return token, ended end
  token = ended:where(sampling.eos[0], token)
  return token, token:eq(sampling.eos):any(1, { keepdims = true })
end

-- A positive number, which must not round to 0 or to infinity.
local function positive_f32(n) return tl.tensor(math.min(math.max(n, 2 ^ -126), 2 ^ 127)) end

-- The options as tensors, so that other values do not compile the step again.
local function read_sampling(options, config)
  local has_top_p = type(options) == "table" and options.top_p
  options = host.options("model.generate", options, { temperature = has_top_p and 1 or 0, top_p = 1, eos = false })
  local temperature, top_p = options.temperature, options.top_p
  local eos = type(options.eos) == "table" and options.eos or { options.eos or nil }
  check.argument("model.generate", "temperature", temperature, check.non_negative)
  if not (top_p > 0 and top_p <= 1) then fail("top_p must be above 0 and at most 1, got %s", top_p) end
  check.argument("model.generate", "eos", eos, check.list(check.size))
  for _, id in ipairs(eos) do
    if id >= config.vocab then fail("eos must be an id below %d, got %d", config.vocab, id) end
  end
  return {
    temperature = temperature > 0 and positive_f32(temperature) or nil,
    top_p = top_p < 1 and positive_f32(top_p) or nil,
    eos = #eos > 0 and tl.tensor(eos, "i32") or nil,
  }
end

-- A cache has a power of two of positions, so that calls of like lengths share a compiled step.
local function cache_length(needed, config)
  local length = 32
  while length < needed do length = 2 * length end
  if config.rope then return length end
  if needed > config.positions then
    fail("the prompt and the new tokens need %d positions, and the model has %d", needed, config.positions)
  end
  return math.min(length, config.positions)
end

---Returns a model's `generate`, for ids that are [batch, seq].
---@param network table
---@return fun(params: table, ids: Tensor, count: integer, options: table?): Tensor
return function(network)
  local config = network.config
  local step = tl.jit(function(cache, params, token, start, ended, sampling)
    local logits, next_cache = run(network, params, token, cache, start)
    return next_cache, choose(logits, ended, sampling)
  end, { donate = { 0 } })

  return function(params, ids, count, options)
    check.argument("model.generate", "count", count, check.size)
    local sampling = read_sampling(options, config)
    local batch, seq = unpack(ids:shape())
    if count == 0 then return ids end
    if ids:dtype() == "u64" then ids = ids:cast("i64") end -- Joined to the i32 tokens, it would become a float.
    local empty = network.new_cache(batch, cache_length(seq + count - 1, config), params.embed.tokens.w:dtype())
    local logits, cache = run(network, params, ids, empty, tl.tensor(0, "i32"))
    local token, ended = choose(logits, tl.full({ batch, 1 }, false, "bool"), sampling)
    local tokens = { ids, token }
    for start = seq, seq + count - 2 do
      if sampling.eos and ended:all():item() then break end
      cache, token, ended = step(cache, params, token, tl.tensor(start, "i32"), ended, sampling)
      tokens[#tokens + 1] = token
    end
    return tl.concat(tokens, 1)
  end
end
