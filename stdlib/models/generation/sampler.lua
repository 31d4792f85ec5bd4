-- Chooses each row's next token from its logits. The steps come in the order that transformers has them: the repetition
-- penalty, the temperature, top-k, top-p and min-p.
local tl, host = ...
local noise = host.load("models/generation/noise")

local KEEP = { keepdims = true }

-- Argmax gives a token even for NaN.
local function checked(tokens, logits)
  local largest = logits:max(1, KEEP)
  return tl.check(tokens, largest:eq(largest), "the logits hold NaN; if f16 overflows, use bf16 or f32")
end

local function penalised(logits, seen, penalty)
  local lowered = tl.where(logits:gt(0), logits / penalty, logits * penalty)
  return tl.where(seen, lowered, logits)
end

-- The logits over the temperature, with the largest at 0. So none overflows, however near 0 the temperature is.
local function tempered(logits, temperature)
  local largest = logits:max(1, KEEP)
  return tl.where(logits:eq(largest), 0, (logits - largest) / temperature):cast("f32")
end

local function best_of(scores, allowed) return tl.where(allowed, scores, -math.huge):argmax(1, KEEP) end

-- The place of the best score within the nucleus: the fewest likeliest tokens whose probabilities add up to top_p.
-- Sorting the vocabulary can cost as much as the model, so this tries the best score of all instead. If the tokens
-- likelier than it reach top_p already, the nucleus lies among those, and it tries the best of them.
local function best_of_nucleus(scores, allowed, logits, top_p)
  local probabilities, places = logits:softmax(), tl.arange(logits:size(1))
  local function attempt(candidates)
    local place = best_of(scores, candidates)
    local logit = logits:take_along(place, 1)
    local wins_tie = logits:eq(logit):logical_and(places:lt(place))
    local is_likelier = logits:gt(logit):logical_or(wins_tie)
    local is_outside = tl.where(is_likelier, probabilities, 0):sum(1, KEEP):ge(top_p)
    return { place = place, is_outside = is_outside, candidates = tl.where(is_outside, is_likelier, candidates) }
  end
  local function any_is_outside(last) return last.is_outside:any() end
  local function again(last) return attempt(last.candidates) end
  return tl.while_loop(any_is_outside, again, attempt(allowed)).place
end

local function draw(logits, key, settings)
  local tokens = tl.arange(logits:size(1)):unsqueeze(0)
  if settings.top_k then logits, tokens = logits:topk(settings.top_k) end
  logits = tempered(logits, settings.temperature)
  local scores = logits + noise.gumbel(key, logits:size(0), tokens)
  local allowed = logits:ge(settings.log_min_p)
  local place = settings.top_p and best_of_nucleus(scores, allowed, logits, settings.top_p) or best_of(scores, allowed)
  return settings.top_k and tokens:take_along(place, 1) or place
end

-- Returns the tokens, [batch], and `seen` with them marked.
local function choose(logits, seen, key, settings)
  if logits:dtype() ~= "f64" then logits = logits:cast("f32") end
  if seen then logits = penalised(logits, seen, settings.penalty) end
  local tokens = settings.temperature and draw(logits, key, settings) or logits:argmax(1, KEEP)
  return checked(tokens, logits):squeeze(1), seen and seen:put_along(tokens, true, 1)
end

local jitted_choose = host.jit_for_shapes(choose)

-- A positive number, which must not round to 0 or to infinity.
local function positive_f32(n) return tl.tensor(math.min(math.max(n, 2 ^ -126), 2 ^ 127)) end

-- The numbers are tensors, so that other values need no new trace.
local function settings_of(options, vocab)
  local settings = {}
  if options.repetition_penalty ~= 1 then settings.penalty = positive_f32(options.repetition_penalty) end
  if options.temperature == 0 then return settings end
  settings.temperature = positive_f32(options.temperature)
  settings.log_min_p = tl.tensor(math.log(options.min_p))
  if options.top_p < 1 then settings.top_p = positive_f32(options.top_p) end
  if options.top_k > 0 and options.top_k < vocab then settings.top_k = options.top_k end
  return settings
end

-- Which tokens each prompt has: bool [batch, vocab].
local function tokens_in(prompts, vocab)
  local rows = {}
  for i, ids in ipairs(prompts) do
    rows[i] = tl.zeros({ vocab }, "bool"):put_along(tl.tensor(ids, "i32"), true, 0)
  end
  return tl.stack(rows)
end

---@param options GenerateOptions with every default filled in
---@param prompts integer[][]
---@param vocab integer
---@return fun(logits: Tensor): integer[] next_tokens is called once for each step, with [batch, vocab]
return function(options, prompts, vocab)
  local settings = settings_of(options, vocab)
  local seen = settings.penalty and tokens_in(prompts, vocab)
  local seed = settings.temperature and (options.seed or tl.random.randint({}, 0, 2 ^ 53):item())
  local step = 0
  return function(logits)
    local tokens
    tokens, seen = jitted_choose(logits, seen, seed and noise.key(seed, step), settings)
    step = step + 1
    return tokens:totable()
  end
end
