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

---How a router chooses.
---@class ExpertChoice
---@field count integer Of experts.
---@field per_token integer
---@field groups? integer Equal runs of experts, of which a token uses `groups_per_token`.
---@field groups_per_token? integer

---@alias ExpertProduct fun(p: table, rows: Tensor, outputs: integer): Tensor

---What it takes to send tokens through their experts.
---@class Routing: ExpertChoice
---@field weights Tensor [batch, seq, per_token]
---@field chosen Tensor [batch, seq, per_token]
---@field weighs_inputs? boolean
---@field middle fun(multiply: ExpertProduct, rows: Tensor, scale: Tensor?): Tensor All before the last matrix.
---@field precision? string Of the products, as `tl.matmul` takes it.
---@field down table The parameters of that matrix.

local function dispatch(x, routing)
  local function by_half(half_of_adapter, rows)
    return tl.grouped_matmul(rows, half_of_adapter:cast(rows:dtype()), routing.chosen, { transposed = true })
  end
  local function multiply(p, rows, outputs)
    local stack = p.weight or p.w
    local options = { transposed = p.weight ~= nil, precision = routing.precision }
    local y = quantized.is(stack) and quantized.product(rows, stack, outputs, routing.chosen, routing.precision)
      or tl.grouped_matmul(rows, stack, routing.chosen, options)
    if p.lora_a then y = y + by_half(p.lora_b, by_half(p.lora_a, rows)) end
    if p.b then y = y + p.b:take(routing.chosen, 0) end
    return y
  end
  local rows, weights = x:unsqueeze(2), routing.weights:unsqueeze(-1)
  if routing.weighs_inputs then rows = rows * weights end
  local results = multiply(routing.down, routing.middle(multiply, rows), x:size(-1))
  return (routing.weighs_inputs and results or results * weights):sum(2)
end

local function cost_of(options, choice, tp)
  local width, matrices_in = math.ceil(options.ffn / tp), options.gated == false and 1 or 2
  local made = matrices_in * width
  return {
    hidden = options.hidden,
    columns = { made },
    rows = width,
    choice = choice,
    elementwise = 2 * made,
    saved = { all = options.hidden / tp + made + width, products = made, alternate = 0 },
  }
end

---@param options ExpertsOptions
---@return Block
local function experts(options)
  local router, shared, before, after = options.router, options.shared, options.before, options.after
  local combine = options.combine or activations.combining(options.activation)
  local matrices_of_all = all_matrices(options)
  local choice = {
    count = options.count, per_token = options.per_token, groups = router.groups,
    groups_per_token = router.groups_per_token,
  }

  local function forward(p, x, pass)
    local function middle(multiply, rows, scale)
      local own = p.experts
      local up, gate
      if options.joined then
        up, gate = up_and_gate(multiply(own.gate_up, rows, 2 * options.ffn), options.joined)
      else
        up = multiply(own.up, rows, options.ffn)
        gate = own.gate and multiply(own.gate, rows, options.ffn)
      end
      local function scaled(...) return combine(...) * scale end
      return pass.hooks.activation(scale and scaled or combine, up, gate)
    end
    -- A hook takes each token on the device that has it between layers. The grouped matmuls take them gathered.
    local gathered = pass.hooks.layer_input(x)
    local routed = pass.hooks.experts and x or gathered
    local weights, chosen = router.forward(p.router, routed, pass)
    local routing = helpers.merged(choice, {
      weights = weights:cast(x:dtype()), chosen = chosen, weighs_inputs = options.weigh_inputs, middle = middle,
      down = p.experts.down, precision = matrices_of_all.precision,
    })
    local input = before and before.forward(p.before, routed, pass) or routed
    local y = (pass.hooks.experts or dispatch)(input, routing)
    if after then y = after.forward(p.after, y, pass) end
    if not shared then return y end
    local of_shared = shared.forward(p.shared, gathered, pass)
    return y + (pass.hooks.experts and pass.hooks.residual(of_shared) or of_shared)
  end

  return {
    kind = "experts",
    name = options.name,
    parts = { router = router, experts = matrices_of_all, shared = shared, before = before, after = after },
    forward = tl.scope("experts", forward),
    experts = options.count,
    per_token = options.per_token,
    gathers_input = true,
    cost = function(training) return cost_of(options, choice, training.tp) end,
    as_trained = function(training)
      local joins_gate = training.fused_qkv and options.gated ~= false
      return experts(helpers.merged(options, { joined = joins_gate and "interleaved", order = "in_out" }))
    end,
  }
end

return experts
