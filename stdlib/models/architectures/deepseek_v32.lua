-- DeepSeek-V3.2 (DeepSeek-AI 2025): V3 in which a query attends only to the keys that an indexer chooses.
local _, host = ...
local blocks, decoder = host.load("models/blocks"), host.load("models/decoder")
local deepseek = host.load("models/architectures/deepseek_parts")
local sparse = host.load("models/architectures/deepseek_sparse_parts")

local function build(config)
  local function is_dense(index) return deepseek.is_dense(config, index) end
  return deepseek.around(config, blocks.layers(config.layers, is_dense, function(dense)
    local attention = deepseek.attention(config, { indexer = sparse.indexer(config, { interleaved = false }) })
    return decoder.layer(config, attention, dense and decoder.mlp(config) or deepseek.experts(config))
  end))
end

return {
  family = "deepseek_v32",
  model_type = "deepseek_v32",
  classes = { lm = "DeepseekV32ForCausalLM", base = "DeepseekV32Model" },
  fields = sparse.fields { positions = 163840, index_heads = 64 },
  inert = sparse.inert,
  fixed = sparse.fixed { indexer_rope_interleave = false },
  complete = sparse.complete,
  build = build,
}
