-- Language models: GPT-2, Llama and Mixtral. The code is in the folder models.
local _, host = ...
local config_of = host.load("models/config")
local models = {}

---@class ModelConfig
---@field family "gpt"|"llama"|"mixtral"
---@field layers integer
---@field hidden integer
---@field ffn integer
---@field heads integer
---@field kv_heads integer
---@field head_dim integer
---@field vocab integer
---@field positions? integer
---@field experts? integer
---@field experts_per_token? integer
---@field activation string
---@field tied boolean
---@field attention_bias boolean
---@field mlp_bias? boolean
---@field norm_eps number
---@field rope? table
---@field window? integer
---@field attention_scale? number
---@field scale_by_layer boolean

---The checked and complete description of a model.
---@param model string|table a preset such as "llama3-8b", a config.json or its folder, or a table
---@param options? { ignore: string[]? } keys of config.json to pass over
---@return ModelConfig
function models.config(model, options)
  return config_of(model, host.options("models.config", options, { ignore = {} }).ignore)
end

return models
