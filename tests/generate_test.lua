-- Generation on a cache, against whole forward passes.
local test = require "tl.test"
test.suite { name = "generate", data = { "testdata/models.json" }, disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local checkpoints = require "checkpoints"
local prompt = tl.tensor({ { 3, 1, 4 }, { 10, 0, 7 }, { 2, 2, 5 } }, "i32")

local function load(name, options) return checkpoints.load(checkpoints.files(name), options) end

local function new(config)
  tl.random.seed(2)
  local model = tl.models.new(config)
  model.params = tl.tree.map_with_path(function(path, x) return path:find("%.w$") and 25 * x or x end, model.params)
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

test.case("the step is traced once", function(t)
  local model, attention, traces = load("llama"), tl.attention, 0
  rawset(tl, "attention", function(q, ...)
    traces = traces + (q:size(2) == 1 and 1 or 0)
    return attention(q, ...)
  end)
  for n = 10, 20 do model.generate(model.params, prompt, n, { temperature = n / 10, top_p = n / 30 }) end
  rawset(tl, "attention", attention)
  t:equal({ traces, t:output() }, { 1, "" })
end)

test.case("samples follow the temperature and the nucleus", function(t)
  local model, draws = load("llama"), 4000
  local logits = model.forward(model.params, prompt[0])[-1]
  local function frequencies(options)
    tl.random.seed(1)
    local ids = model.generate(model.params, prompt[0]:broadcast_to { draws, 3 }, 1, options)
    return tl.one_hot(ids[{ {}, 3 }], 11):mean(0)
  end
  t:close(frequencies { temperature = 2 }, (logits / 2):softmax(), { atol = 0.025 })

  local top_three, likeliest = tl.topk(logits:softmax(), 3)
  local nucleus = tl.zeros { 11 }:index_add(likeliest, top_three / top_three:sum())
  local found = frequencies { top_p = (top_three:sum() - top_three[2] / 2):item() }
  t:close(found, nucleus, { atol = 0.025 })
  t:equal(found:gt(0), nucleus:gt(0))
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
  refused('"top_k"', prompt, 1, { top_k = 5 })
end)
