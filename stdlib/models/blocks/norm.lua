-- An RMS norm or a layer norm.
local tl, host = ...
local helpers, widen = host.load("common/helpers"), host.load("common/widening").widen

---@class NormOptions
---@field name? string|string[]
---@field width integer|integer[] The last axis, or the last few, which are normalised as one.
---@field eps number
---@field kind? "rms"|"layer" "rms" by default. A layer norm has a bias, unless `bias` is false.
---@field bias? boolean
---@field offset? number It is added to the stored scale. Gemma's is 1.
---@field scale? boolean With false it has no weights.

---@param options NormOptions
---@return Block
local function norm(options)
  local axes = type(options.width) == "table" and options.width or { options.width }
  local width, offset, centered = helpers.product(axes), options.offset, options.kind == "layer"
  local constant, parts = tl.nn.init.constant, {}
  if options.scale ~= false then
    -- The first checkpoints of BERT say gamma and beta.
    parts.scale = { name = { "weight", "gamma" }, shape = { width }, init = constant(1 - (offset or 0)) }
    if centered and options.bias ~= false then
      parts.bias = { name = { "bias", "beta" }, shape = { width }, init = constant(0) }
    end
  end

  local function along_last_axis(p, x, pass)
    local scale = parts.scale and p.scale
    if offset then -- In 16 bits, 1 + scale would round away most of a small scale.
      scale = widen(scale) + offset
    end
    return pass.hooks.norm(x, scale, parts.bias and p.bias, { eps = options.eps, centered = centered }):cast(x:dtype())
  end

  local function forward(p, x, pass)
    if #axes == 1 then return along_last_axis(p, x, pass) end
    local shape = x:shape()
    local flat = helpers.joined({ unpack(shape, 1, #shape - #axes) }, { width })
    return along_last_axis(p, x:reshape(flat), pass):reshape(shape)
  end

  -- A norm over all heads grows with them.
  local function for_heads(heads) return norm(helpers.merged(options, { width = { heads, unpack(axes, 2) } })) end

  return {
    kind = "norm",
    name = options.name,
    parts = parts,
    forward = tl.scope("norm", forward),
    for_heads = #axes > 1 and for_heads,
  }
end

return norm
