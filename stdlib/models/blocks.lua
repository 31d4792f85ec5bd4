-- The blocks that architectures are built of. `blocks.NAME` is the file blocks/NAME.lua, which is read on first use.
local tl, host = ...
local check = host.load("arguments/check")

---A part of a model. It owns its weights, their names in a checkpoint, its forward pass and its cache.
---@class Block
---@field name? string|string[] In a checkpoint, under its parent's. A list has other spellings after the first.
---@field parts? table<string, Block|Weight> The parameters mirror this tree.
---@field forward fun(p: table, x: Tensor, pass: Pass): Tensor
---@field cache? fun(batch: integer, length: integer, dtype: string): table<string, Tensor> Abstract; zeros at first.
---@field reach? integer It reads only so many last positions of its cache, so an engine keeps no others.
---@field keep? integer Of an indexer: how many keys it chooses for a query.
---@field optional? boolean A checkpoint may lack it.
---@field causal? boolean False if a token sees later ones.
---@field regime? fun(length: integer): any What the block has cached holds only while this stays the same.
---@field as_trained? fun(training: Training): Block, string? With its weights as a framework has them, and a note.
---@field split_problem? fun(tp: integer): string? Why tensor parallelism cannot split it that many ways.
---@field experts? integer How many it has, for expert parallelism to split.
---@field per_token? integer How many of those a token visits.
---@field hands_on? boolean It may add to `pass.shared`.
---@field gathers_input? boolean Of a sublayer: it applies the hook `layer_input` itself, to what needs it.
---@field cost? fun(training: Training): BlockCost Of a layer's `attention` or `mlp`. It tightens a search's bounds.

---@class Training
---@field tp integer
---@field seq integer
---@field fused_qkv boolean
---@field fused_gate? boolean One matmul makes both inputs of an MLP's gate, as in serving.

---@class Weight
---@field name string|string[] With a "#", a checkpoint has a tensor for each index of the first axis.
---@field shape integer[]
---@field stored? integer[] The shape in a checkpoint, if it is another of the same size.
---@field split? integer The axis that tensor parallelism splits.
---@field init? Initialiser Normal with std 0.02 by default.
---@field dtype? string That of the model by default.
---@field stored_dtype? string That in a checkpoint, for whole numbers that the parameters hold as floats.
---@field uses? number The share of it that each token is multiplied by: 1 for a matrix, and less for experts.
---@field adaptable? boolean It may have a LoRA adapter, which its block applies: see lora/adapter.lua.
---@field matrix? { inputs_first: boolean, splits_outputs: boolean } Its block can use it quantised.
---@field others? { name: string, stored: integer[], convert: fun(x: Tensor): Tensor }[] Other forms in checkpoints.

---What a block knows of the call. Padding is always at the end of a row, so a causal block without a cache ignores it.
---@class Pass
---@field ids Tensor [batch, seq]
---@field types? Tensor The token types of an encoder.
---@field positions Tensor [1 or batch, seq]
---@field counts? Tensor [batch], the real tokens of each row, if any is padded.
---@field mask? Tensor [batch, seq], the same as booleans.
---@field start? Tensor 0-d or [batch], the tokens that are in the cache already.
---@field totals? Tensor [batch], the length of each row when all its chunks have been read, if this is not the last.
---@field cache? table<string, Tensor> The layer's. A block assigns its new values.
---@field shared table<string, Tensor> What the embedding and earlier layers hand on. A block may assign to it.
---@field layer? Tensor The layer's number, from 0.
---@field bidirectional? boolean The config has switched causal attention off.
---@field dtype? string Of the activations of a quantised model, whose weights do not show it.
---@field hooks Hooks

local blocks = {}

---The layers of a model, of which those of one kind are one block, so that it is traced once.
---@param count integer
---@param kind_of fun(index: integer): any the kind of a layer, counted from 0: a plain value, or a table of them
---@param make fun(kind: any): Block
---@return Block[]
function blocks.layers(count, kind_of, make)
  local layers, of_kind = {}, {}
  for index = 0, count - 1 do
    local kind = kind_of(index)
    local key = tl.json.encode(kind)
    of_kind[key] = of_kind[key] or make(kind)
    layers[index + 1] = of_kind[key]
  end
  return layers
end

---A list that has one block many times.
---@param count integer
---@param layer Block
---@return Block[]
function blocks.repeated(count, layer)
  check.argument("blocks.repeated", "count", count, check.count)
  local layers = {}
  for i = 1, count do layers[i] = layer end
  return layers
end

local FILES = {
  attention = true,
  chain = true,
  compressed_attention = true,
  compressor = true,
  embedding = true,
  encoder_embedding = true,
  experts = true,
  gated_delta_net = true,
  head = true,
  hyper_connections = true,
  indexer = true,
  latent_attention = true,
  layer = true,
  linear = true,
  mamba2 = true,
  mlp = true,
  norm = true,
  per_layer_inputs = true,
  post_norm_layer = true,
  rotary = true,
  router = true,
  scored_router = true,
  shared_kv_attention = true,
  short_conv = true,
}

return setmetatable(blocks, {
  __index = function(_, name)
    if not FILES[name] then host.fail("models.blocks", host.unknown("block", tostring(name), FILES)) end
    return host.load("models/blocks/" .. name)
  end,
})
