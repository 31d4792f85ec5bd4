-- Brings parameters that an earlier release saved into today's layout. They had the shapes of tl.nn, with the inputs
-- of a matrix first, and each tensor of `layers` had a first axis of layers.
local tl, host = ...
local check, merged = host.load("arguments/check"), host.load("common/helpers").merged
local upgrade = {}

---@param params any
---@return boolean
function upgrade.is_needed(params)
  return type(params) == "table" and type(params.layers) == "table" and params.layers.attention ~= nil
end

local function outputs_first(linear, order)
  return { weight = linear.w:transpose(order), b = linear.b }
end

local function each_outputs_first(linears, order)
  local result = {}
  for key, linear in pairs(linears) do result[key] = outputs_first(linear, order) end
  return result
end

local function llama_layer(layer)
  local attention, mlp = layer.attention, layer.mlp
  attention = merged(each_outputs_first(attention, { 1, 2, 0 }), { o = outputs_first(attention.o, { 2, 0, 1 }) })
  if mlp.experts then
    mlp = { router = outputs_first(mlp.router), experts = each_outputs_first(mlp.experts, { 0, 2, 1 }) }
  else
    mlp = each_outputs_first(mlp)
  end
  return merged(layer, { attention = attention, mlp = mlp })
end

-- GPT-2's matrices keep their inputs first, but one makes q, k and v if they have equally many heads.
local function gpt_layer(layer)
  local q, k, v = layer.attention.q, layer.attention.k, layer.attention.v
  if q.w:size(1) ~= k.w:size(1) then return layer end
  local qkv = { w = tl.stack({ q.w, k.w, v.w }, 1), b = q.b and tl.stack { q.b, k.b, v.b } }
  return merged(layer, { attention = { qkv = qkv, o = layer.attention.o } })
end

local LINEAR, NORM = check.fields { w = check.tensor }, check.fields { scale = check.tensor }
local MLP = check.fields { up = LINEAR, down = LINEAR }
local OLD_LAYOUT = check.fields {
  embed = check.table,
  layers = check.fields {
    attention_norm = NORM,
    attention = check.fields { q = LINEAR, k = LINEAR, v = LINEAR, o = LINEAR },
    mlp = check.either(MLP, check.fields { experts = MLP, router = LINEAR }),
  },
  head = check.fields { output = check.optional(LINEAR) },
}

---@param name string of the function to blame
---@param params table
---@return table
function upgrade.params(name, params)
  check.argument(name, "params", params, OLD_LAYOUT)
  local upgraded_layer = params.embed.positions and gpt_layer or llama_layer
  local layers = {}
  for i = 1, params.layers.attention_norm.scale:size(0) do
    layers[i] = upgraded_layer(tl.tree.map(function(x) return x[i - 1] end, params.layers))
  end
  local output = params.head.output and outputs_first(params.head.output)
  return merged(params, { layers = layers, head = merged(params.head, { output = output }) })
end

return upgrade
