-- Where Hugging Face transformers keeps each parameter of the transformer, and in what shape.

-- A module's matrix is [outputs, inputs], unless it is `straight`. With `parts`, the outputs of several
-- modules are joined, and this one's are number `part`, from 0.
local GPT = {
  prefix = "transformer.", layers = "h",
  ["embed.tokens"] = { "wte", straight = true },
  ["embed.positions"] = { "wpe", straight = true },
  ["head.norm"] = { "ln_f" },
  ["attention_norm"] = { "ln_1" },
  ["attention.q"] = { "attn.c_attn", straight = true, part = 0, parts = 3 },
  ["attention.k"] = { "attn.c_attn", straight = true, part = 1, parts = 3 },
  ["attention.v"] = { "attn.c_attn", straight = true, part = 2, parts = 3 },
  ["attention.o"] = { "attn.c_proj", straight = true },
  ["mlp_norm"] = { "ln_2" },
  ["mlp.up"] = { "mlp.c_fc", straight = true },
  ["mlp.down"] = { "mlp.c_proj", straight = true },
}

local LLAMA = {
  prefix = "model.", layers = "layers",
  ["embed.tokens"] = { "embed_tokens", straight = true },
  ["head.norm"] = { "norm" },
  ["attention_norm"] = { "input_layernorm" },
  ["attention.q"] = { "self_attn.q_proj" },
  ["attention.k"] = { "self_attn.k_proj" },
  ["attention.v"] = { "self_attn.v_proj" },
  ["attention.o"] = { "self_attn.o_proj" },
  ["mlp_norm"] = { "post_attention_layernorm" },
  ["mlp.up"] = { "mlp.up_proj" },
  ["mlp.gate"] = { "mlp.gate_proj" },
  ["mlp.down"] = { "mlp.down_proj" },
  -- Mixtral has a module for each expert, or else one `fused` tensor for all.
  ["mlp.router"] = { "mlp.gate" },
  ["mlp.experts.gate"] = { "w1", fused = { "gate_up_proj", part = 0, parts = 2 } },
  ["mlp.experts.up"] = { "w3", fused = { "gate_up_proj", part = 1, parts = 2 } },
  ["mlp.experts.down"] = { "w2", fused = { "down_proj" } },
}

local SUFFIX = { w = ".weight", scale = ".weight", b = ".bias", bias = ".bias" }

local function product(list, from, to)
  local result = 1
  for i = from, to do result = result * list[i] end
  return result
end

---@class WeightSource
---@field name string
---@field shape integer[] in the file
---@field convert fun(x: Tensor): Tensor

-- `stored` has the outputs on its last axis.
local function source(name, stored, shape, module, is_matrix)
  local rank, outputs, swapped = #stored, stored[#stored], is_matrix and not module.straight
  stored[rank] = outputs * (module.parts or 1)
  if swapped then stored[rank - 1], stored[rank] = stored[rank], stored[rank - 1] end
  local function convert(x)
    if swapped then x = x:transpose(rank == 2 and { 1, 0 } or { 0, 2, 1 }) end
    if module.parts then x = x:slice(-1, module.part * outputs, (module.part + 1) * outputs) end
    return x:reshape(shape)
  end
  return { name = name, shape = stored, convert = convert }
end

local function expert_sources(stem, shape, module, fused)
  if fused then return source(stem .. module.fused[1], { unpack(shape) }, shape, module.fused, true) end
  local list = {}
  for i = 1, shape[1] do
    local name = ("%s%d.%s.weight"):format(stem, i - 1, module[1])
    list[i] = source(name, { shape[2], shape[3] }, { shape[2], shape[3] }, module, true)
  end
  return list
end

---Returns the function that finds a parameter in a checkpoint. It takes the parameter's path, its shape and,
---within a layer, the layer's number. It gives a source, or a list of those that are to be stacked.
---@param config ModelConfig
---@param stored table<string, any> the checkpoint's tensors by name, which show how it spells them
---@return fun(path: string, shape: integer[], layer: integer?): WeightSource|WeightSource[]
return function(config, stored)
  local function has(text)
    for name in pairs(stored) do
      if ("^" .. name):find(text, 1, true) then return true end
    end
  end
  local modules = config.family == "gpt" and GPT or LLAMA
  local prefix = has("^" .. modules.prefix) and modules.prefix or ""
  local mixture, fused = has(".block_sparse_moe.") and "block_sparse_moe." or "mlp.", has(".experts.gate_up_proj")

  return function(path, shape, layer)
    local owner, leaf = path:match("^(.*)%.(.*)$")
    local stem = layer and ("%s%s.%d."):format(prefix, modules.layers, layer) or prefix
    local module = modules[owner]
    if owner == "head.output" then stem, module = "", { "lm_head" } end
    if module.fused then return expert_sources(stem .. mixture .. "experts.", shape, module, fused) end
    local name = stem .. module[1]:gsub("^mlp%.", mixture) .. SUFFIX[leaf]
    if leaf ~= "w" then return source(name, { product(shape, 1, #shape) }, shape, module) end
    local inputs = owner == "attention.o" and 2 or 1
    return source(name, { product(shape, 1, inputs), product(shape, inputs + 1, #shape) }, shape, module, true)
  end
end
