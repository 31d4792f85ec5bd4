-- Generation on a cache, against whole forward passes.
local test = require "tl.test"
test.suite {
  name = "generate", data = { "testdata/models.json" }, disable = { "gpu", "tpu" }, disable_ref = { "cpu" },
  size = "medium",
}

local checkpoints = require "checkpoints"
local prompt = tl.tensor({ { 3, 1, 4 }, { 10, 0, 7 }, { 2, 2, 5 } }, "i32")

local function load(name, options) return checkpoints.load(checkpoints.files(name), options) end

local function new(config)
  tl.random.seed(2)
  local model = tl.models.new(config)
  local function enlarged(path, x) return path:find("%.w%a*$") and 25 * x or x end
  model.params = tl.tree.map_with_path(enlarged, model.params)
  return model
end

for name, changes in pairs {
  gpt = { family = "gpt", positions = 42, scale_by_layer = true },
  llama = { family = "llama", kv_heads = 2, rope = { type = "linear", factor = 2 } },
  mixtral = { family = "mixtral", experts = 3, window = 5 },
} do
  test.case("each greedy token of " .. name .. " is the likeliest of a whole pass", function(t)
    local config = { layers = 2, hidden = 16, ffn = 12, heads = 4, vocab = 50, tied = false }
    for key, value in pairs(changes) do config[key] = value end
    local model = new(config)
    local ids = model.generate(model.params, prompt, 40)
    t:equal(ids:slice(1, 0, 3), prompt)
    t:equal(ids:slice(1, 3), model.forward(model.params, ids:slice(1, 0, -1)):argmax(2):slice(1, 2))
    t:equal(ids:slice(1, 4):ne(ids:slice(1, 3, -1)):mean():item() > 0.5, true) -- A model stuck on a token shows little.
    t:equal(model.generate(model.params, prompt[1], 5), ids[1]:slice(0, 0, 8))
  end)
end

test.case("sharded parameters generate the same", function(t)
  local plan = tl.parallel.plan(tl.mesh("dp=2,tp=2"), { tl.parallel.fsdp("dp"), tl.parallel.tensor("tp") })
  local whole, sharded = load("mistral"), load("mistral", { plan = plan })
  t:equal(sharded.generate(sharded.params, plan:batch(prompt), 6):totable(), whole.generate(whole.params, prompt, 6))
end)

local LLAMA = { family = "llama", layers = 2, hidden = 16, ffn = 12, heads = 4, kv_heads = 2, vocab = 50 }

local function llama(changes)
  local config = tl.tree.map(function(value) return value end, LLAMA)
  for key, value in pairs(changes or {}) do config[key] = value end
  return new(config)
end

local function some_ids(count, salt)
  local ids = {}
  for i = 1, count do ids[i] = (i * i + (salt or 0) * i) % 47 end
  return ids
end

-- Greedy generation with no cache.
local function by_whole_passes(model, ids, count)
  ids = { unpack(ids) }
  for _ = 1, count do table.insert(ids, model.forward(model.params, ids)[-1]:argmax():item()) end
  return ids
end

-- A layer that adds to each token the decaying sum of those before it. Its cache cannot go back to an earlier token.
tl.models.register(function(blocks, fields, decoder)
  local memory = {}
  function memory.cache(batch, _, dtype) return { sum = tl.abstract({ batch, LLAMA.hidden }, dtype) } end
  function memory.forward(_, x, pass)
    local function step(sum, each)
      sum = tl.where(each.is_real:unsqueeze(1), 0.9 * sum + each.x, sum)
      return sum, sum
    end
    local is_real = pass.mask or tl.full({ x:size(0), x:size(1) }, true, "bool")
    local first = pass.cache and pass.cache.sum or tl.zeros { x:size(0), x:size(2) }
    local last, sums = tl.scan(step, first, { x = x:transpose { 1, 0, 2 }, is_real = is_real:transpose() })
    if pass.cache then pass.cache.sum = last end
    return sums:transpose { 1, 0, 2 }
  end
  local function build(config)
    local attending = decoder.layer(config, decoder.attention(config), decoder.mlp(config))
    return decoder.around(config, { blocks.layer { attention = memory }, attending })
  end
  return { family = "recurrent", fields = fields.decoder(), build = build }
end)

local CACHES = {
  keys = {},
  ["learned positions"] = { family = "gpt", kv_heads = 4, positions = 150, tied = false },
  ["a recurrent state"] = { family = "recurrent" },
  ["a scaling that changes"] = { positions = 134, rope = { type = "dynamic", factor = 4, original_positions = 134 } },
}

for name, changes in pairs(CACHES) do
  test.case("unequal prompts give what each gives alone, with " .. name, function(t)
    local model, prompts, want = llama(changes), { some_ids(3), some_ids(133, 1), some_ids(20, 2) }, {}
    for i, ids in ipairs(prompts) do want[i] = by_whole_passes(model, ids, 4) end
    t:equal(model.generate(model.params, prompts, 4), want)
  end)

  test.case("a kept cache changes no answer, with " .. name, function(t)
    local model = llama(changes)
    local cache = model.cache()
    local function cached_tokens(ids)
      local got, details = model.generate(model.params, ids, 5, { cache = cache, details = true })
      t:equal(got, model.generate(model.params, ids, 5))
      return details.cached_tokens, got:totable()
    end
    local _, turn = cached_tokens(some_ids(40))
    for _, id in ipairs(some_ids(30, 3)) do table.insert(turn, id) end
    t:equal(cached_tokens(turn), 44) -- The last token of an answer is not read.
    turn[21] = 49
    t:equal(cached_tokens(turn), changes.family == "recurrent" and 0 or 20)
    t:equal(cached_tokens(some_ids(5, 9)), 0)
  end)
end

test.case("a cache grows with a long answer", function(t)
  local model = llama()
  local ids = model.generate(model.params, some_ids(250), 300)
  t:equal(ids:slice(0, 250), model.forward(model.params, ids:slice(0, 0, -1)):argmax(1):slice(0, 249))
end)

test.case("a kept cache serves a batch whose rows end apart", function(t)
  local model = llama { family = "recurrent" }
  local cache, first_row_tokens = model.cache(), 0
  local function end_first_row_early(_, row)
    if row == 1 then first_row_tokens = first_row_tokens + 1 end
    return row ~= 1 or first_row_tokens < 2
  end
  local prompts = { some_ids(4), some_ids(9, 1) }
  local rows = model.generate(model.params, prompts, 6, { cache = cache, on_token = end_first_row_early })
  t:equal({ #rows[1], #rows[2] }, { 6, 15 })
  table.insert(rows[1], 7)
  local got, details = model.generate(model.params, rows, 3, { cache = cache, details = true })
  t:equal(got, model.generate(model.params, rows, 3))
  t:equal({ details[1].cached_tokens, details[2].cached_tokens }, { 6, 14 })
  got[2][1] = 49 -- The cache must not take an edit of its answer for what it has read.
  details = select(2, model.generate(model.params, got, 3, { cache = cache, details = true }))
  t:equal(details[2].cached_tokens, 0)
end)

test.case("a kept cache is not used with other parameters, and outlives an error", function(t)
  local model, ids = llama(), some_ids(12)
  local cache, other = model.cache(), tl.tree.map(function(x) return -x end, model.params)
  t:fails("enough", model.generate, model.params, ids, 5, { cache = cache, on_token = function() error("enough") end })
  t:equal(model.generate(model.params, ids, 5, { cache = cache }), model.generate(model.params, ids, 5))
  local got, details = model.generate(other, ids, 5, { cache = cache, details = true })
  t:equal({ got, details.cached_tokens }, { model.generate(other, ids, 5), 0 })

  local function meddle() model.generate(other, { 1 }, 1, { cache = cache }) end
  t:fails("another call has used the cache", model.generate, other, ids, 2, { cache = cache, on_token = meddle })
end)

test.case("prompts of any length share a few traces, and so do all settings", function(t)
  local model, embedding, widths = llama(), tl.embedding, {}
  rawset(tl, "embedding", function(rows, ids)
    table.insert(widths, ids:size(1))
    return embedding(rows, ids)
  end)
  for n = 2, 60 do model.generate(model.params, some_ids(n), 3, { temperature = n / 10, top_p = n / 61, seed = n }) end
  rawset(tl, "embedding", embedding)
  t:equal({ widths, t:output() }, { { 16, 1, 32, 64 }, "" })
end)

test.case("a prompt past the context is refused", function(t)
  local model = llama { positions = 20 }
  t:fails("the prompt has 21 tokens, and the model's context is 20", model.generate, model.params, some_ids(21), 1)
  t:fails("count can be up to 6", model.generate, model.params, some_ids(15), 7)
  t:equal(model.generate(model.params, some_ids(21), 2, { context = 22 }), by_whole_passes(model, some_ids(21), 2))
  local stretched = llama { positions = 20, rope = { type = "linear", factor = 2 } }
  t:equal(stretched.generate(stretched.params, some_ids(39), 2):size(), 41)
end)

test.case("on_token is given each id, and the row of a batch", function(t)
  local model, calls = llama(), {}
  local function record(...) table.insert(calls, { ... }) end
  local alone = model.generate(model.params, { 1, 2 }, 2, { on_token = record }):totable()
  local both = model.generate(model.params, { { 1, 2 }, { 3 } }, 1, { on_token = record })
  t:equal(calls, { { alone[3] }, { alone[4] }, { both[1][3], 1 }, { both[2][2], 2 } })
end)

test.case("a row of a tensor that its callback ends is filled with -1", function(t)
  local model = llama()
  local function only_second(_, row) return row == 2 end
  local ids, details = model.generate(model.params, { { 1 }, { 2 } }, 3, { on_token = only_second, details = true })
  t:equal({ ids[0]:slice(0, 2):totable(), details[1].reason, details[2].reason }, { { -1, -1 }, "callback", "count" })
end)

test.case("a seed fixes a call, and leaves the stream of tl.random alone", function(t)
  local model = llama()
  local function sampled(seed, ids)
    return model.generate(model.params, ids or { 1, 2 }, 20, { temperature = 100, seed = seed })
  end
  local before = tl.random.state()
  t:equal(sampled(5), sampled(5))
  t:equal(tl.random.state(), before)
  for _, other in ipairs { 6, -5, 5 + 2 ^ 32 } do t:equal(sampled(5):ne(sampled(other)):mean():item() > 0.5, true) end
  local twins = sampled(5, { { 1, 2 }, { 1, 2 } })
  t:equal(twins[0], sampled(5))
  t:equal(twins[0]:ne(twins[1]):mean():item() > 0.5, true)
end)

test.case("the repetition penalty lowers the tokens of the prompt and of the answer", function(t)
  local model, want = llama(), some_ids(6)
  for _ = 1, 12 do
    local logits = model.forward(model.params, want)[-1]:totable()
    local lowered = { unpack(logits) }
    for _, id in ipairs(want) do lowered[id + 1] = math.min(logits[id + 1] / 3, logits[id + 1] * 3) end
    table.insert(want, tl.tensor(lowered):argmax():item())
  end
  t:equal(model.generate(model.params, some_ids(6), 12, { repetition_penalty = 3 }), want)
  t:equal(model.generate(model.params, some_ids(6), 12):eq(tl.tensor(want, "i32")):all():item(), false)
end)

test.case("samples follow the temperature, top-p, top-k and min-p", function(t)
  local model, draws = load("llama"), 4000
  local logits = model.forward(model.params, prompt[0])[-1]
  local function frequencies(options)
    tl.random.seed(1)
    local ids = model.generate(model.params, prompt[0]:broadcast_to { draws, 3 }, 1, options)
    return tl.one_hot(ids[{ {}, 3 }], 11):mean(0)
  end
  t:close(frequencies { temperature = 2 }, (logits / 2):softmax(), { atol = 0.025 })

  local top_four, likeliest = tl.topk(logits:softmax(), 4)
  local top_three = top_four:slice(0, 0, 3)
  local nucleus = tl.zeros { 11 }:index_add(likeliest:slice(0, 0, 3), top_three / top_three:sum())
  local within_third = top_three:sum() - top_three[2] / 2
  for _, options in ipairs {
    { top_p = within_third:item() },
    { top_k = 3 },
    { min_p = ((top_four[2] + top_four[3]) / 2 / top_four[0]):item() },
    { top_k = 4, top_p = (within_third / top_four:sum()):item() }, -- Top-p goes by what top-k has left.
  } do
    local found = frequencies(options)
    t:close(found, nucleus, { atol = 0.025 })
    t:equal(found:gt(0), nucleus:gt(0))
  end
  t:equal(frequencies { top_p = 1e-6 }, frequencies { temperature = 0 })
end)

test.case("a temperature or a top_p near zero is greedy", function(t)
  for _, dtype in ipairs { "f16", "f32", "f64" } do
    local model = load("llama", { dtype = dtype })
    local function tokens(options) return model.generate(model.params, prompt, 4, options) end
    for _, tiny in ipairs { 1e-7, 1e-42, 1e-300 } do
      t:equal(tokens { temperature = tiny }, tokens {})
      t:equal(tokens { top_p = tiny }, tokens {})
      t:equal(tokens { temperature = tiny, top_p = 0.9 }, tokens {})
    end
  end
end)

test.case("a huge temperature draws every token alike", function(t)
  local model = load("llama")
  local ids = model.generate(model.params, prompt[0]:broadcast_to { 4000, 3 }, 1, { temperature = 1e300 })
  t:close(tl.one_hot(ids[{ {}, 3 }], 11):mean(0), tl.full({ 11 }, 1 / 11), { atol = 0.025 })
end)

test.case("samples depend on the seed, and each step draws afresh", function(t)
  local model = load("llama")
  local function sampled(seed)
    tl.random.seed(seed)
    return model.generate(model.params, prompt, 30, { temperature = 100 })
  end
  t:equal(sampled(1), sampled(1))
  t:equal(sampled(1):ne(sampled(2)):mean():item() > 0.5, true)
  t:equal(sampled(1):ne(sampled(1):roll(1, 1)):mean():item() > 0.5, true)
end)

test.case("a row ends at eos, and generation when all have", function(t)
  local model = load("llama")
  local function sampled(eos)
    tl.random.seed(3)
    return model.generate(model.params, prompt, 60, { temperature = 100, eos = eos }):totable()
  end
  for _, eos in ipairs { { 4 }, { 4, 7 } } do
    local function end_of(row)
      for j = prompt:size(1) + 1, #row do
        if row[j] == eos[1] or row[j] == eos[2] then return j end
      end
      error("the row never ends")
    end
    local unended, length = sampled(), 0
    for _, row in ipairs(unended) do length = math.max(length, end_of(row)) end
    local want = {}
    for i, row in ipairs(unended) do
      want[i] = { unpack(row, 1, end_of(row)) }
      for j = end_of(row) + 1, length do want[i][j] = eos[1] end
    end
    t:equal(sampled(eos[2] and eos or eos[1]), want)
  end
end)

test.case("logits that have overflowed give an error, and no tokens", function(t)
  local model = load("llama", { dtype = "f16" })
  local huge = tl.tree.map(function(x) return x * 6e4 end, model.params)
  t:fails("the logits hold NaN", model.generate, huge, prompt, 2)
end)

test.case("ids of any integer dtype give integers", function(t)
  local model = load("llama")
  local want = model.generate(model.params, prompt, 2)
  t:equal(model.generate(model.params, prompt:cast("u8"), 2), want)
  t:equal(model.generate(model.params, prompt:cast("u64"), 2), want:cast("i64"))
end)

test.case("wrong arguments", function(t)
  local model = load("gpt2")
  local function refused(text, ...) t:fails(text, model.generate, model.params, ...) end
  t:equal(model.generate(model.params, prompt, 0), prompt)
  refused("need 17 positions, and the model has 16", prompt, 15)
  refused("count must be", prompt, -1)
  refused("at least one token", {}, 1)
  refused("temperature must be", prompt, 1, { temperature = -1 })
  refused("top_p must be", prompt, 1, { top_p = 0 })
  refused("eos must be an id below 11", prompt, 1, { eos = 11 })
  refused('"beams"', prompt, 1, { beams = 5 })
  refused("top_k must be", prompt, 1, { top_k = 1.5 })
  refused("min_p must be from 0 to 1", prompt, 1, { min_p = 2 })
  refused("repetition_penalty must be", prompt, 1, { repetition_penalty = 0 })
  refused("seed must be", prompt, 1, { seed = 0.5 })
  refused("stop[2] must be a text that is not empty", prompt, 1, { stop = { "a", "" } })
  refused("on_token must be a function", prompt, 1, { on_token = "print" })
  refused("cache must be from this model's model.cache()", prompt, 1, { cache = load("gpt2").cache() })
  refused("prompts[2][1] must be an id below 11, got -1", { { 1, 2 }, { -1 } }, 1)
  refused("at least one token", { { 1, 2 }, {} }, 1)
  refused("integer ids", prompt:cast("f32"), 1)
  refused("prompts must have one form", { { 1, 2 }, "text" }, 1)
end)
