-- Generation: the loop that reads a batch of prompts and then adds a token to each at a time. Its parts are in the
-- folder generation.
local _, host = ...
local check = host.load("arguments/check")
local answer_to = host.load("models/generation/answer")
local caches_of = host.load("models/generation/cache")
local read_options = host.load("models/generation/options")
local prompts = host.load("models/generation/prompts")
local sampler = host.load("models/generation/sampler")

local NAME = "model.generate"

-- The most tokens that a model can read. A scaling of rotary positions stretches that.
local function context_of(config)
  local positions, rope = config.positions or math.huge, config.rope or {}
  if rope.type == "dynamic" then return math.huge end
  if rope.type ~= "linear" and rope.type ~= "yarn" then return positions end
  return math.max(positions, (rope.original_positions or positions) * rope.factor)
end

local function check_length(longest, count, context)
  if longest > context then
    host.fail(NAME, ("the prompt has %d tokens, and the model's context is %d"):format(longest, context))
  end
  local needed = longest + count - 1 -- The last token is never read.
  if needed > context then
    local problem = "the prompt and the new tokens need %d positions, and the model has %d; count can be up to %d"
    host.fail(NAME, problem:format(needed, context, context - longest + 1))
  end
end

-- Gives each row that goes on its next token, and returns whether any still does.
local function extend(answers, tokens, asked, on_token)
  local goes_on = false
  for row, answer in ipairs(answers) do
    if not answer.reason then
      local piece = answer:add(tokens[row])
      local arguments = { asked.form == "ids" and tokens[row] or piece, asked.is_batch and row or nil }
      local is_declined = on_token and rawequal(on_token(unpack(arguments)), false)
      if is_declined then answer.reason = answer.reason or "callback" end
      goes_on = goes_on or not answer.reason
    end
  end
  return goes_on
end

local function details_of(asked, answers, cached)
  local rows = {}
  for i, answer in ipairs(answers) do
    rows[i] = { reason = answer.reason, ids = answer.new_ids, prompt_tokens = #asked.rows[i] }
    rows[i].cached_tokens = cached[i] or 0
  end
  return asked.is_batch and rows or rows[1]
end

-- Room for this many new tokens is made at the start, and for the others when they come.
local TOKENS_RESERVED = 256

---@param model Model
---@param network table
---@return { generate: function, new_cache: fun(): Cache }
return function(model, network)
  if not network.causal then host.fail(NAME, "the model's attention looks both ways, so it cannot continue a text") end
  if model.config.task ~= "lm" then
    host.fail(NAME, ("the model's task is %s, so it has no logits of a next token"):format(model.config.task))
  end
  local new_cache, is_cache = caches_of(network)
  local CACHE = check.optional(check.kind("from this model's model.cache()", is_cache))
  local text_defaults = host.load("models/generation/defaults")(model)

  -- Returns how many tokens of each prompt the cache already had.
  local function run(params, asked, answers, positions, options)
    local cache, sequences = options.cache or new_cache(), {}
    for i, answer in ipairs(answers) do sequences[i] = answer.ids end
    local cached = cache:follow(params, sequences)
    cache:reserve(positions)
    local next_tokens = sampler(options, asked.rows, model.config.vocab)
    repeat
      if not cache:follows(sequences) then host.fail(NAME, "another call has used the cache while this one ran") end
      local goes_on = extend(answers, next_tokens(cache:read(params)), asked, options.on_token)
    until not goes_on
    if not options.cache then cache:release() end
    return cached
  end

  local function generate(params, given, count, options)
    check.argument(NAME, "count", count, check.size)
    local asked = prompts.read(given, model)
    options = read_options(options, model.config.vocab, asked.form ~= "ids" and text_defaults or nil)
    check.argument(NAME, "cache", options.cache, CACHE)

    local longest, answers = 0, {}
    for _, ids in ipairs(asked.rows) do longest = math.max(longest, #ids) end
    check_length(longest, count, options.context or context_of(model.config))
    for i, ids in ipairs(asked.rows) do answers[i] = answer_to(ids, asked.form, count, options, model) end

    local has_work = count > 0 and #answers > 0
    local positions = longest + math.min(count - 1, TOKENS_RESERVED)
    local cached = has_work and run(params, asked, answers, positions, options) or {}
    local reply = prompts.reply(asked, answers, options.eos)
    if options.details then return reply, details_of(asked, answers, cached) end
    return reply
  end

  return { generate = generate, new_cache = new_cache }
end
