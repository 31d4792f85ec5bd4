-- Quantised matrices, and models made of them.
local test = require "tl.test"
test.suite {
  name = "quantize", disable = { "gpu", "tpu" }, disable_ref = { "cpu" },
  size = "medium",
}

local checkpoints, support = require "checkpoints", require "support"
local models, parallel = tl.models, tl.parallel

local SIZES = { layers = 2, hidden = 64, ffn = 72, heads = 4, vocab = 75 }
local CONFIGS = {
  llama = { family = "llama", kv_heads = 2, tied = true },
  gpt = { family = "gpt", positions = 16 },
  mixtral = { family = "mixtral", kv_heads = 2, experts = 4, experts_per_token = 4 },
}
for _, config in pairs(CONFIGS) do
  for key, size in pairs(SIZES) do config[key] = size end
end
local ids = tl.tensor({ { 3, 74, 16, 0, 41, 9 }, { 15, 15, 63, 64, 1, 32 } }, "i32")

local function logits(model) return model.forward(model.params, ids) end

local function relative_error(got, want) return math.sqrt((((got - want) ^ 2):sum() / (want ^ 2):sum()):item()) end

-- Calls f with a folder that has the model.
local function with_saved(model, f)
  return checkpoints.in_folder({}, function(folder)
    models.save(folder, model)
    f(folder)
  end)
end

test.case("the stored layout", function(t)
  local w = (tl.arange(32) % 16 - 8):cast("f32"):unsqueeze(0) * 0.5
  local codes, scales = tl.quantize(tl.concat({ w, w:flip(1) }, 0), "int4")
  t:equal(scales[0][0]:slice(0, 0, 2):totable(), { 0.5, 0.5 })
  t:equal(codes[0][0]:slice(1, 0, 2):totable(), {
    { 0x33221100, 0xccddeeff }, { 0x77665544, 0x8899aabb }, { 0xbbaa9988, 0x44556677 }, { 0xffeeddcc, 0x00112233 },
  })
  local bytes, of_bytes = tl.quantize((tl.arange(32) - 128):cast("f32"):unsqueeze(0), "int8")
  t:equal({ bytes[0][0][0][0]:item(), bytes[0][0][7][0]:item() }, { 0x03020100, 0x1f1e1d1c })
  t:equal(of_bytes[0][0][0]:item(), 1)
end)

test.case("a product is near that of the plain matrices", function(t)
  local x, w, groups = support.wave({ 5, 1, 70 }, 0), tl.random.normal { 3, 20, 70 }, tl.random.randint({ 5, 2 }, 0, 3)
  for format, bound in pairs { int8 = 0.015, int4 = 0.15 } do
    local codes, scales = tl.quantize(w, format)
    t:equal(tl.dequantize(codes, scales):shape(), { 3, 32, 96 })
    local got = tl.quantized_matmul(x, codes, scales, { groups = groups }):slice(-1, 0, 20)
    assert(relative_error(got, tl.grouped_matmul(x, w, groups, { transposed = true })) < bound, format)
    t:fails("with groups of a stack", function() tl.quantized_matmul(x, codes, scales) end)
    t:fails("from 65 to 96", function() tl.quantized_matmul(x:slice(-1, 0, 64), codes[0], scales[0]) end)
  end
  t:fails("int4", function() tl.quantize(w, "int3") end)
end)

test.case("an export quantises and multiplies alike", function(t)
  local x, w = support.wave({ 3, 40 }, 0), support.wave({ 20, 40 }, 1)
  local function product(rows, matrix) return tl.quantized_matmul(rows, tl.quantize(matrix, "int4")) end
  support.with_file(".mlir", function(path)
    local file = assert(io.open(path, "w"))
    file:write((tl.trace(product, x, w):stablehlo()))
    file:close()
    t:close(tl.stablehlo.load(path)(x, w), product(x, w), { atol = 1e-5 })
  end)
end)

for name, config in pairs(CONFIGS) do
  test.case(name .. " loads quantised, saves and loads again", function(t)
    local plain = models.new(config)
    with_saved(plain, function(folder)
      for format, bound in pairs { int8 = 0.03, int4 = 0.25 } do
        local model = models.load(folder, { quantize = format })
        local error = relative_error(logits(model), logits(plain))
        assert(error > bound / 30 and error < bound, error)
        with_saved(model, function(copy)
          t:equal(logits(models.load(copy)), logits(model))
          t:equal(models.load(copy, { quantize = format }).params, model.params)
          local other = format == "int8" and "int4" or "int8"
          t:fails("load the original", function() models.load(copy, { quantize = other }) end)
        end)
      end
    end)
  end)

  test.case(name .. " generates what its logits say, whole and split", function(t)
    with_saved(models.new(config), function(folder)
      local model = models.load(folder, { quantize = "int4" })
      local tokens = model.generate(model.params, ids, 3)
      t:equal(model.forward(model.params, tokens):argmax(-1):slice(1, 5, 8), tokens:slice(1, 6, 9))
      local plan = parallel.plan(tl.mesh("dp=2,tp=2"), { parallel.fsdp("dp"), parallel.tensor("tp") })
      local split = models.load(folder, { quantize = "int4", plan = plan })
      assert(relative_error(logits(split), logits(model)) < 0.005) -- An activation may round the other way.
      t:equal(logits(models.load(folder, { quantize = "int4", dtype = "bf16" })):dtype(), "bf16")
      t:fails("out of range", function() model.forward(model.params, { 75 }):totable() end)
    end)
  end)
end

test.case("adapters train on quantised weights, and are not merged into them", function(t)
  local model = models.new(CONFIGS.llama, { quantize = "int4" })
  local lora = model.lora { rank = 2 }
  local function loss(adapters, params)
    return tl.cross_entropy(model.forward(lora.attach(params, adapters), ids), ids:roll(-1, 1)):mean()
  end
  local gradients = tl.grad(loss)(lora.params, model.params)
  local trained = tl.tree.map(function(p, g) return p - 0.5 * g end, lora.params, gradients)
  assert(gradients.layers[1].attention.v.lora_b:abs():max():item() > 0)
  assert(loss(trained, model.params):item() < loss(lora.params, model.params):item() - 0.01)
  t:fails("without quantize", function() lora.merge(model.params, trained) end)
end)

test.case("a quantised model is simulated with its packed bytes", function()
  local function peak_bytes(options)
    local model = models.new("llama3-8b", options)
    return tl.simulate({ backend = "h100_8" }, model.forward, model.params, tl.abstract({ 1, 8 }, "i32")).peak_bytes
  end
  local share = peak_bytes { abstract = true, quantize = "int4" } / peak_bytes { abstract = true, dtype = "bf16" }
  assert(share > 0.3 and share < 0.33, share)
end)
