-- tl.estimate against figures worked out by hand.
local test = require "tl.test"
test.suite { name = "estimate", disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local function estimate(more)
  local s = { model = "llama3-8b", backend = "h100_8", seq = 4096, global_batch = 16 }
  for key, value in pairs(more) do s[key] = value end
  return tl.estimate(s)
end

local WEIGHTS, LAYER_WEIGHTS = 8030261248, 32 * 218103808

local function bytes_over(r, axis)
  local bytes = 0
  for _, collective in ipairs(r.collectives) do
    if table.concat(collective.axes, ",") == axis then bytes = bytes + collective.bytes end
  end
  return bytes
end

test.case("arithmetic, state and traffic are those of the textbook", function(t)
  local r, tokens = estimate { fsdp = 8, stack = "torchtitan" }, 16 * 4096
  local flops = 6 * tokens * (LAYER_WEIGHTS + 4096 * 128256) + 32 * 6 * tokens * 4096 * 4096
  t:close({ r.mfu, r.tokens_per_second }, { flops / 8 / 989e12 / r.step_seconds, tokens / r.step_seconds },
    { rtol = 1e-3 })
  -- The peak is in the loss, with the head's piece in bf16, two buckets of gathered weights, and its whole gradient.
  local head = 2 * 4096 * 128256
  t:close({ r.memory.parameters, r.memory.gradients, r.memory.optimizer },
    { WEIGHTS / 2 + head / 8 + 2 * head, WEIGHTS / 2 + head, WEIGHTS }, { rtol = 1e-3 })
  -- Each of two micro-batches has two all-gathers and a reduce-scatter. The backward pass needs no embedding table.
  t:close(bytes_over(r, "fsdp"), 2 * 7 / 8 * 2 * (3 * WEIGHTS - 4096 * 128256), { rtol = 1e-3 })
  t:equal({ r.settings.fsdp, r.settings.tp, r.settings.backend, r.fits }, { 8, 1, "h100_8", true })

  local split = estimate { tp = 8, sequence_parallel = false }
  t:close(bytes_over(split, "tp"), (4 * 32 + 2) * 2 * 7 / 8 * tokens * 4096 * 2, { rtol = 1e-3 })
end)

test.case("recomputation costs time and saves memory, and is not counted as useful", function(t)
  local last
  for _, recompute in ipairs { "none", "selective", "full" } do
    local r = estimate { fsdp = 8, recompute = recompute, stack = "torchtitan" }
    if last then
      t:equal({ r.step_seconds > last.step_seconds, r.memory.activations < last.memory.activations }, { true, true })
      t:close(r.mfu * r.step_seconds, last.mfu * last.step_seconds)
    end
    last = r
  end
end)

test.case("each overlap of a stack hides something", function(t)
  local base = { backend = "h100_64", global_batch = 32, tp = 8, pp = 2, dp = 4 }
  for _, switch in ipairs {
    "overlap_gathers", "overlap_gradients", "overlap_activations", "overlap_products", "overlap_sends",
  } do
    local seconds = {}
    for _, on in ipairs { true, false } do
      base.stack = { like = "megatron", overlap_products = false }
      base.stack[switch] = on
      seconds[on] = estimate(base).step_seconds
    end
    t:equal({ switch, seconds[true] < seconds[false] }, { switch, true })
  end
end)

test.case("experts and long contexts move tokens, not weights", function(t)
  local experts = estimate {
    model = "mixtral-8x7b", backend = "h100_64", global_batch = 64, dp = 64, ep = 8,
    stack = { like = "megatron", deduplicate_tokens = false },
  }
  local sent = 0
  for _, c in ipairs(experts.collectives) do sent = sent + (c.kind == "all_to_all" and c.bytes or 0) end
  t:close(sent, 32 * 7 / 8 * 2 * 4096 * (4 * 4096 + 2) * 2) -- A row makes four trips, and its weight two.
  local context = estimate { seq = 65536, global_batch = 1, cp = 8, recompute = "full" }
  t:close(context.memory.activations, (32 * 4096 * 2 + 128256 * 4) * 8192, { rtol = 0.03 }) -- Its loss is in f32.
end)

test.case("sparse and linear attention cost little more for each token of a longer sequence", function(t)
  local function growth(model)
    local function seconds_per_token(seq)
      local config = tl.models.config(model)
      config.layers, config.prediction_layers = 2, config.prediction_layers and 0
      config.layer_types = config.layer_types and { unpack(config.layer_types, 1, 2) }
      local r = estimate { model = config, backend = "h100_1", seq = seq, global_batch = 1, advice = false }
      return r.step_seconds / seq
    end
    return seconds_per_token(131072) / seconds_per_token(32768)
  end
  -- Dense attention is most of such a step. Of sparse attention only the indexer grows, which has no backward pass.
  t:equal(growth("deepseek-v3") > 2, true)
  t:equal({ growth("deepseek-v3.2") < 1.3, growth("qwen3.5-27b") < 1.05 }, { true, true })
end)

test.case("zero_bubble and dualpipe idle less than 1f1b, for the same arithmetic", function(t)
  local base = estimate { pp = 4, dp = 2, advice = false }
  for _, schedule in ipairs { "zero_bubble", "dualpipe" } do
    local r = estimate { pp = 4, dp = 2, advice = false, schedule = schedule }
    t:close(r.flops, base.flops, { rtol = 1e-3 })
    local is_better = r.idle_seconds < base.idle_seconds and r.step_seconds < base.step_seconds
    t:equal({ schedule, is_better }, { schedule, true })
  end
end)

test.case("an impossible setting says which number to change", function(t)
  t:fails("set dp = 4", estimate, { tp = 2 })
  t:fails("set global_batch = 24", estimate, { dp = 8, global_batch = 20 })
  t:fails("change micro_batch", estimate, { dp = 8, micro_batch = 3 })
  t:fails("set tp to a divisor of 8", estimate, { backend = "h100_6", tp = 6 })
  t:fails("lower pp", estimate, { backend = "h100_64", pp = 64 })
  t:fails("set interleave to at most 4", estimate, { pp = 8, interleave = 5 })
  t:fails("set interleave = 2", estimate, { pp = 8, interleave = 3, schedule = "dualpipe" })
  t:fails("raise micro_batch", estimate, { dp = 8, global_batch = 2 ^ 30 })
  t:fails("set ep = 1", estimate, { dp = 8, ep = 2 })
  t:fails("change ep", estimate, { model = "mixtral-8x7b", dp = 8, ep = 3 })
  t:fails("seq must be a whole number", estimate, { seq = 0 / 0 })
  t:fails('"selective"', estimate, { recompute = "selectiv" })
  t:fails('"torchtitan"', estimate, { stack = "torch_titan" })
  t:fails('"overlap_sends"', estimate, { dp = 8, stack = { overlap_send = true } })
  t:fails("dispatch", estimate, { dp = 8, stack = { dispatch = -1 } })
end)

test.case("an eager stack launches a kernel for each call, wherever the lines break", function(t)
  local function one_line(x) return x:tanh():tanh():tanh() end
  local function three_lines(x)
    local once = x:tanh()
    local twice = once:tanh()
    return twice:tanh()
  end
  local function seconds(f, eager)
    return tl.simulate({ backend = "a100_1", stack = { eager = eager } }, f, tl.abstract { 2 ^ 26 }).step_seconds
  end
  t:equal(seconds(one_line, true), seconds(three_lines, true))
  t:close(seconds(one_line, true), 3 * seconds(tl.tanh, true), { rtol = 1e-9, atol = 0 })
  t:close(seconds(one_line, false), seconds(tl.tanh, false), { rtol = 1e-9, atol = 0 })
end)
