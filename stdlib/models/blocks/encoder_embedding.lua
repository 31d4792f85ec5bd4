-- The start of an encoder: the norm of the sum of a row for each token, its type and its position.
local tl, host = ...

local function lookup_table(name, rows, hidden, split)
  return { name = name, parts = { w = { name = "weight", shape = { rows, hidden }, split = split } } }
end

-- RoBERTa counts from just after the id of its padding token, which keeps that id as its position. With 1 for padding,
-- the ids 0 7 1 2 have the positions 2 3 1 4.
local function positions_after(pad, ids)
  local is_token = ids:ne(pad):cast("i32")
  return is_token:cumsum(1) * is_token + pad
end

---@class EncoderEmbeddingOptions
---@field name? string
---@field hidden integer
---@field vocab integer
---@field positions integer The rows of the table of positions.
---@field types? integer How many token types there are, if any.
---@field pad? integer Positions are counted as RoBERTa does, after this id.
---@field norm Block

---@param options EncoderEmbeddingOptions
---@return Block
return function(options)
  local hidden, pad = options.hidden, options.pad
  local max_length = pad and options.positions - pad - 1 or options.positions
  local parts = {
    tokens = lookup_table("word_embeddings", options.vocab, hidden, 0),
    positions = lookup_table("position_embeddings", options.positions, hidden),
    types = options.types and lookup_table("token_type_embeddings", options.types, hidden),
    norm = options.norm,
  }

  local function forward(p, ids, pass)
    local seq = ids:size(1)
    if seq > max_length then
      host.fail("models", ("the model has %d positions, too few for %d tokens"):format(max_length, seq))
    end
    local x = pass.hooks.residual(tl.embedding(p.tokens.w, ids))
    if options.types then x = x + (pass.types and tl.embedding(p.types.w, pass.types) or p.types.w[0]) end
    x = x + (pad and tl.embedding(p.positions.w, positions_after(pad, ids)) or p.positions.w:slice(0, 0, seq))
    return parts.norm.forward(p.norm, x, pass)
  end

  return { name = options.name, parts = parts, forward = tl.scope("embedding", forward), max_length = max_length }
end
