-- The heads that an encoder has for its tasks.
local tl, host = ...
local activations, blocks = host.load("models/activations"), host.load("models/blocks")
local encoder, helpers = host.load("models/encoder"), host.load("common/helpers")
local heads = {}

local function dense(config, name, outputs)
  return blocks.linear { name = name, inputs = config.hidden, outputs = outputs or config.hidden, bias = true }
end

---A matrix that `forward` does not use, and that a checkpoint may lack. It is kept so that a save loses nothing.
---@param config ModelConfig
---@param name string
---@param outputs? integer
---@return Block
function heads.spare(config, name, outputs) return helpers.merged(dense(config, name, outputs), { optional = true }) end

---Gives the last hidden state.
---@param pooler? Block from `heads.spare`
---@return Block
function heads.base(pooler)
  return { parts = { pooler = pooler }, forward = function(_, x) return x end }
end

---Gives the logits of the token at each position.
---@param config ModelConfig
---@param names { dense: string, norm: string, output: string, bias: string }
---@param activation string
---@return Block
function heads.masked_lm(config, names, activation)
  local parts = { dense = dense(config, names.dense), norm = encoder.norm(config, names.norm) }
  local matrix_name, output_bias_name = names.output .. ".weight", names.output .. ".bias"
  local copies = {}
  if config.tied then
    copies[matrix_name] = "embed.tokens.w"
    if names.bias ~= output_bias_name then copies[output_bias_name] = "head.b" end
  else
    parts.output = blocks.linear { name = names.output, inputs = config.hidden, outputs = config.vocab, split = 0 }
  end
  local bias_names = config.tied and { names.bias } or { output_bias_name, names.bias }
  parts.b = { name = bias_names, shape = { config.vocab }, split = 0, init = tl.nn.init.constant(0) }

  local function forward(p, x, pass)
    x = activations.by_name[activation](parts.dense.forward(p.dense, x, pass))
    x = pass.hooks.layer_input(parts.norm.forward(p.norm, x, pass))
    if config.tied then return tl.einsum("bsh,vh->bsv", x, p.tokens.w) + p.b end
    return parts.output.forward(p.output, x, pass) + p.b
  end

  return { parts = parts, forward = forward, copies = copies }
end

---Gives the logits of a row's labels, from its first token.
---@param config ModelConfig
---@param names { pooler: string, output: string }
---@param activation string
---@return Block
function heads.sequence(config, names, activation)
  local parts = { pooler = dense(config, names.pooler), output = dense(config, names.output, #config.labels) }
  local function forward(p, x, pass)
    local first = x:slice(1, 0, 1):squeeze(1)
    local pooled = activations.by_name[activation](parts.pooler.forward(p.pooler, first, pass))
    return parts.output.forward(p.output, pooled, pass)
  end
  return { parts = parts, forward = forward, pooled = true }
end

---Gives the logits of each token's labels.
---@param config ModelConfig
---@return Block
function heads.token(config)
  local output = dense(config, "/classifier", #config.labels)
  return { parts = { output = output }, forward = function(p, x, pass) return output.forward(p.output, x, pass) end }
end

---Gives two logits for each token: that the answer to a question starts there, and that it ends there.
---@param config ModelConfig
---@return Block
function heads.answer(config)
  local output = dense(config, "/qa_outputs", 2)
  local function forward(p, x, pass)
    local starts, ends = unpack(tl.split(output.forward(p.output, x, pass), 2, 2))
    return starts:squeeze(2), ends:squeeze(2)
  end
  return { parts = { output = output }, forward = forward }
end

return heads
