-- The feed-forward network of a layer.
local tl, host = ...
local activations, linear = host.load("models/activations"), host.load("models/blocks/linear")
local merged = host.load("common/helpers").merged

local NAMES = { gate = "gate_proj", up = "up_proj", down = "down_proj", gate_up = "gate_up_proj" }

---@class MlpOptions
---@field name? string|string[]
---@field hidden integer
---@field ffn integer
---@field activation? string
---@field combine? fun(up: Tensor, gate: Tensor?): Tensor In place of the activation.
---@field gated? boolean True by default: a third matrix makes a gate.
---@field joined? boolean One matrix, `gate_up`, makes the gate and then the rest.
---@field bias? boolean
---@field names? table<string, string> Of gate, up, down or gate_up in a checkpoint.
---@field order? "in_out"

---@param options MlpOptions
---@return Block
local function mlp(options)
  local names, hidden, ffn = merged(NAMES, options.names or {}), options.hidden, options.ffn
  local gated = options.gated ~= false
  local combine = options.combine or activations.combining(options.activation)
  local function matrix(key, inputs, outputs, split)
    return linear {
      name = names[key], inputs = inputs, outputs = outputs, split = split, bias = options.bias, order = options.order,
    }
  end

  local parts = { down = matrix("down", ffn, hidden, "inputs") }
  if options.joined then
    parts.gate_up = matrix("gate_up", hidden, { 2, ffn }, options.order == "in_out" and 2 or 1)
  else
    parts.up = matrix("up", hidden, ffn, "outputs")
    parts.gate = gated and matrix("gate", hidden, ffn, "outputs") or nil
  end

  local function up_and_gate(p, x, pass)
    if options.joined then
      local both = parts.gate_up.forward(p.gate_up, x, pass)
      return both:slice(-2, 1, 2):squeeze(-2), both:slice(-2, 0, 1):squeeze(-2)
    end
    local up = parts.up.forward(p.up, x, pass)
    return up, parts.gate and parts.gate.forward(p.gate, x, pass)
  end

  local function forward(p, x, pass)
    local activated = pass.hooks.activation(combine, up_and_gate(p, x, pass))
    return (parts.down.forward(p.down, activated, pass)) -- A tail call would lose this line from reports.
  end

  local block = { kind = "mlp", name = options.name, parts = parts, forward = tl.scope("MLP", forward) }

  function block.as_trained(training)
    return mlp(merged(options, { joined = gated and training.fused_gate or false, order = "in_out" }))
  end

  function block.cost(training)
    local width, matrices = math.ceil(ffn / training.tp), gated and 2 or 1
    return {
      hidden = hidden,
      columns = { width, gated and width or nil },
      rows = width,
      elementwise = 2 * matrices * width,
      saved = {
        all = (matrices + 1) * width,
        products = matrices * width,
        alternate = training.fused_qkv and 0 or width, -- After separate q, k and v, `up` is among every other matmul.
      },
    }
  end

  return block
end

return mlp
