-- Small pipelines for the tests of export. Each function returns a pipeline, its parameters and a batch.
local nn = tl.nn

local function build(layers, options)
  local settings = {
    mesh = tl.mesh("pp=2,dp=2"), recipes = { tl.parallel.fsdp("dp") }, micro_batches = 3,
    first = function(p, batch) return nn.linear(p, batch.x) end,
    layer = function(p, x) return x + x:matmul(p.w):tanh() end,
    last = function(p, x, batch) return ((nn.linear(p, x) - batch.y) ^ 2):mean() end,
  }
  for key, value in pairs(options) do settings[key] = value end
  local pipe = tl.pipeline.new(settings)
  tl.random.seed(0)
  local stack = { w = tl.random.normal { layers, 8, 8 } / 4 }
  local x = tl.random.normal { 12, 4 }
  local params = pipe:params { first = nn.linear_params(4, 8), layers = stack, last = nn.linear_params(8, 4) }
  return pipe, params, pipe:batch { x = x, y = x:sin(), counts = tl.arange(12) % 3 }
end

return {
  even = function() return build(4, {}) end,
  uneven = function() return build(7, { schedule = "interleaved" }) end,
  dualpipe = function() return build(4, { schedule = "dualpipe", micro_batches = 4 }) end,
  random = function()
    return build(2, { layer = function(p, x, batch) return tl.dropout(x:matmul(p.w), 0.25) + batch.y:mean() end })
  end,
  -- The first micro-batch has the weight 0.
  weighted = function()
    local function last(p, x, batch)
      local counts = batch.counts:cast("f32")
      return (nn.linear(p, x):sum(1) * counts):sum() / counts:sum(), counts:sum()
    end
    return build(2, { last = last })
  end,
}
