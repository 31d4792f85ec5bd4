-- The start of a decoder: a row of a table for each token, and perhaps a learned one for each position.
local tl, host = ...
local quantized = host.load("models/quantized")

local function lookup_table(name, rows, hidden, split)
  return { name = name, parts = { w = { name = "weight", shape = { rows, hidden }, split = split } } }
end

local function learned_positions(w, pass)
  if pass.start then
    -- Only padding can be past the end, since generation refuses a row that is.
    return tl.embedding(w, pass.positions:minimum(w:size(0) - 1))
  end
  local seq = pass.ids:size(1)
  if seq > w:size(0) then
    host.fail("models", ("the model has %d positions, too few for %d tokens"):format(w:size(0), seq))
  end
  return w:slice(0, 0, seq)
end

---@class EmbeddingOptions
---@field name? string
---@field hidden integer
---@field vocab integer
---@field positions? integer The rows of a table of learned positions.
---@field scale? number It multiplies the tokens' rows.
---@field exact? boolean The table is never quantised.
---@field names? { tokens: string|string[]?, positions: string? } "embed_tokens" and "embed_positions" by default

---@param options EmbeddingOptions
---@return Block
return function(options)
  local names = options.names or {}
  local parts = { tokens = lookup_table(names.tokens or "embed_tokens", options.vocab, options.hidden, 0) }
  if not options.exact then parts.tokens.parts.w.matrix = { inputs_first = false, splits_outputs = true } end
  if options.positions then
    parts.positions = lookup_table(names.positions or "embed_positions", options.positions, options.hidden)
  end

  local function rows_of(tokens, ids, pass)
    if not quantized.is(tokens) then return tl.embedding(tokens, ids) end
    return quantized.rows(tokens, ids, options.vocab, options.hidden):cast(pass.dtype)
  end

  local function forward(p, ids, pass)
    local x = pass.hooks.residual(rows_of(p.tokens.w, ids, pass))
    if options.scale then x = x * options.scale end
    if options.positions then x = x + learned_positions(p.positions.w, pass) end
    return x
  end

  return {
    name = options.name,
    parts = parts,
    forward = tl.scope("embedding", forward),
    max_length = options.positions,
  }
end
