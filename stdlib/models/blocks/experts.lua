-- A mixture of experts. A router chooses a few MLPs for each token, which visits only those. No token is dropped.
local tl, host = ...
local activations, helpers = host.load("models/activations"), host.load("common/helpers")
local quantized = host.load("models/quantized")

local NAMES = { gate = "gate_proj", up = "up_proj", down = "down_proj", gate_up = "gate_up_proj" }

---@class ExpertsOptions
---@field name? string|string[]
---@field hidden integer
---@field ffn integer
---@field count integer
---@field per_token integer
---@field router Block It gives the weights and the numbers of the chosen experts, both [batch, seq, per_token].
---@field shared? Block An MLP that every token visits too.
---@field before? Block On what goes to the chosen experts, but not to the router or the shared MLP.
---@field after? Block On the weighted sum of their results.
---@field activation? string
---@field combine? fun(up: Tensor, gate: Tensor?): Tensor In place of the activation.
---@field gated? boolean True by default.
---@field bias? boolean
---@field names? table<string, string> Of gate, up, down or gate_up in a checkpoint.
---@field joined? "halves"|"interleaved" One tensor has all experts, with the gate first or alternating.
---@field order? "in_out"
---@field weigh_inputs? boolean The router's weights scale what goes into an expert, and not what comes out.

-- The forms of a matrix of all experts, [count, outputs, inputs], in checkpoints that have one tensor for them.
-- Transformers has saved such tensors with either axis first.
local function joined_forms(key, count, inputs, outputs)
  local is_half = key ~= "down"
  local name, width = is_half and NAMES.gate_up or NAMES.down, is_half and 2 * outputs or outputs
  local first = key == "up" and outputs or 0
  local function own_rows(x) return x:slice(1, first, first + outputs) end
  local function own_columns(x) return own_rows(x:transpose { 0, 2, 1 }) end
  return {
    { name = name, stored = { count, width, inputs }, convert = own_rows },
    { name = name, stored = { count, inputs, width }, convert = own_columns },
  }
end

-- One matrix of every expert. `splits_outputs` says which side tensor parallelism splits.
local function matrices(options, key, inputs, outputs, splits_outputs)
  local name, count = helpers.merged(NAMES, options.names or {})[key], options.count
  local inputs_first = options.order == "in_out"
  local matrix = {
    name = options.joined and name or "#." .. name .. ".weight",
    shape = inputs_first and { count, inputs, outputs } or { count, outputs, inputs },
    split = inputs_first == splits_outputs and 2 or 1,
    uses = options.per_token / count,
    adaptable = true,
    matrix = { inputs_first = inputs_first, splits_outputs = splits_outputs },
  }
  if not options.joined and not inputs_first then matrix.others = joined_forms(key, count, inputs, outputs) end
  local bias = options.bias and {
    name = options.joined and name .. "_bias" or "#." .. name .. ".bias",
    shape = { count, outputs },
    split = splits_outputs and 1 or nil,
    init = tl.nn.init.constant(0),
  }
  return { parts = { [inputs_first and "w" or "weight"] = matrix, b = bias or nil } }
end

local function all_matrices(options)
  local hidden, ffn = options.hidden, options.ffn
  local parts = { down = matrices(options, "down", ffn, hidden, false) }
  if options.joined then
    parts.gate_up = matrices(options, "gate_up", hidden, 2 * ffn, true)
  else
    parts.up = matrices(options, "up", hidden, ffn, true)
    parts.gate = options.gated ~= false and matrices(options, "gate", hidden, ffn, true) or nil
  end
  return { name = "experts", parts = parts }
end

local function up_and_gate(both, joined)
  local shape = both:shape()
  local ffn = table.remove(shape) / 2
  if joined == "halves" then return both:slice(-1, ffn), both:slice(-1, 0, ffn) end
  local in_pairs = both:reshape(helpers.joined(shape, { ffn, 2 }))
  return in_pairs:slice(-1, 1, 2):squeeze(-1), in_pairs:slice(-1, 0, 1):squeeze(-1)
end

---What it takes to send tokens through their experts.
---@class Routing
---@field weights Tensor [batch, seq, per_token]
---@field chosen Tensor [batch, seq, per_token]
---@field count integer Of experts.
---@field mlp fun(multiply: fun(p: table, x: Tensor, outputs: integer): Tensor, x: Tensor): Tensor

local function dispatch(x, routing, weigh_inputs)
  local function by_half(half_of_adapter, rows)
    return tl.grouped_matmul(rows, half_of_adapter:cast(rows:dtype()), routing.chosen, { transposed = true })
  end
  local function multiply(p, rows, outputs)
    local stack = p.weight or p.w
    local y = quantized.is(stack) and quantized.product(rows, stack, outputs, routing.chosen)
      or tl.grouped_matmul(rows, stack, routing.chosen, { transposed = p.weight ~= nil })
    if p.lora_a then y = y + by_half(p.lora_b, by_half(p.lora_a, rows)) end
    if p.b then y = y + p.b:take(routing.chosen, 0) end
    return y
  end
  local rows, weights = x:unsqueeze(2), routing.weights:unsqueeze(-1)
  if weigh_inputs then return routing.mlp(multiply, rows * weights):sum(2) end
  return (routing.mlp(multiply, rows) * weights):sum(2)
end

local function cost_of(options, tp)
  local width, visits = math.ceil(options.ffn / tp), options.per_token
  local matrices_in = options.gated == false and 1 or 2
  local made, routed = matrices_in * visits * width, visits * options.hidden / tp
  return {
    hidden = options.hidden,
    columns = { width, matrices_in == 2 and width or nil },
    rows = width,
    visits = visits,
    elementwise = 2 * made,
    saved = { all = made + visits * width + 2 * routed, products = made, alternate = 0 },
  }
end

---@param options ExpertsOptions
---@return Block
local function experts(options)
  local router, shared, before, after = options.router, options.shared, options.before, options.after
  local combine = options.combine or activations.combining(options.activation)

  local function forward(p, x, pass)
    local function mlp(multiply, rows)
      local own = p.experts
      local up, gate
      if options.joined then
        up, gate = up_and_gate(multiply(own.gate_up, rows, 2 * options.ffn), options.joined)
      else
        up = multiply(own.up, rows, options.ffn)
        gate = own.gate and multiply(own.gate, rows, options.ffn)
      end
      return multiply(own.down, combine(up, gate), options.hidden)
    end
    local weights, chosen = router.forward(p.router, x, pass)
    local routing = { weights = weights:cast(x:dtype()), chosen = chosen, count = options.count, mlp = mlp }
    local input = before and before.forward(p.before, x, pass) or x
    local y = (pass.hooks.experts or dispatch)(input, routing, options.weigh_inputs)
    if after then y = after.forward(p.after, y, pass) end
    if shared then y = y + shared.forward(p.shared, x, pass) end
    return y
  end

  return {
    kind = "experts",
    name = options.name,
    parts = { router = router, experts = all_matrices(options), shared = shared, before = before, after = after },
    forward = tl.scope("experts", forward),
    experts = options.count,
    cost = function(training) return cost_of(options, training.tp) end,
    as_trained = function()
      local trained = experts(helpers.merged(options, { joined = false, order = "in_out" }))
      return trained, "every expert is taken to get an equal share of the tokens"
    end,
  }
end

return experts
