-- The end of a decoder: a last norm, and the logits of the next token.
local tl, host = ...
local linear, quantized = host.load("models/blocks/linear"), host.load("models/quantized")

---@class HeadOptions
---@field hidden integer
---@field vocab integer
---@field norm? Block
---@field output_name? string|string[] "/lm_head" by default.
---@field tied? boolean The matrix is the embedding's, which the head is given as `tokens`.
---@field softcap? number The logits become softcap * tanh(logits / softcap).
---@field logits? boolean With false it gives the last hidden state.

---@param options HeadOptions
---@return Block
return function(options)
  local has_logits = options.logits ~= false
  local norm, output, output_name = options.norm, nil, options.output_name or "/lm_head"
  if has_logits and not options.tied then
    output = linear { name = output_name, inputs = options.hidden, outputs = options.vocab, split = "outputs" }
  end

  local function tied_logits(x, tokens)
    if quantized.is(tokens) then return quantized.product(x, tokens, options.vocab) end
    return tl.einsum("bsh,vh->bsv", x, tokens)
  end

  local function forward(p, x, pass)
    if norm then x = norm.forward(p.norm, x, pass) end
    if not has_logits then return x end
    x = pass.hooks.layer_input(x)
    local logits = output and output.forward(p.output, x, pass) or tied_logits(x, p.tokens.w)
    if options.softcap then logits = tl.tanh(logits / options.softcap) * options.softcap end
    return logits
  end

  return {
    parts = { norm = norm, output = output },
    forward = tl.scope("logits", forward),
    -- A checkpoint may store a tied table under the name of the embedding, of the head, or both.
    copies = options.tied and { ["/lm_head.weight"] = "embed.tokens.w" } or nil,
  }
end
