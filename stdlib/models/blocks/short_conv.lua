-- A causal convolution of each channel on its own over the last few tokens, and then an activation.
local tl, host = ...
local activations, helpers = host.load("models/activations"), host.load("common/helpers")
local widening, sequence = host.load("common/widening"), host.load("models/sequence")

---@class ShortConvOptions
---@field channels integer[] The axes after batch and seq.
---@field taps integer The tokens that it sees.
---@field activation string
---@field bias? boolean
---@field split? integer The axis of the channels that tensor parallelism splits.

---@param options ShortConvOptions
---@return Block
return function(options)
  local channels, taps, width = options.channels, options.taps, helpers.product(options.channels)
  local parts = {
    filter = {
      name = "weight", shape = helpers.joined(channels, { taps }), stored = { width, 1, taps }, split = options.split,
      init = tl.nn.init.uniform(taps ^ -0.5),
    },
  }
  if options.bias then
    parts.b = {
      name = "bias", shape = channels, stored = { width }, split = options.split, init = tl.nn.init.constant(0),
    }
  end

  -- It is cheaper to compute again than its 32-bit terms are to keep.
  local convolve = tl.checkpoint(function(p, window)
    local seq, sum = window:size(1) - taps + 1, p.b or 0
    for tap = 0, taps - 1 do
      sum = sum + widening.widen(window:slice(1, tap, tap + seq)) * p.filter:slice(-1, tap, tap + 1):squeeze(-1)
    end
    return activations.by_name[options.activation](sum):cast(window:dtype())
  end)

  local block = { name = "conv1d", parts = parts }
  function block.forward(p, x, pass) return convolve(p, sequence.with_past(pass, "conv", x, taps - 1)) end
  function block.cache(batch, _, dtype) return { conv = tl.abstract({ batch, taps - 1, unpack(channels) }, dtype) } end
  return block
end
