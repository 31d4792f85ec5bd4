-- How many tokens of a text a model for embedding or reranking reads.
local _, host = ...

---@param name string of the caller
---@param model Model
---@param network table
---@param settings SentenceSettings
---@param asked integer|false the option max_length
---@return integer?
return function(name, model, network, settings, asked)
  local positions = network.definition.embed.max_length or model.config.positions or math.huge
  if asked and asked > positions then
    host.fail(name, ("max_length is %d, and the model has %d positions"):format(asked, positions))
  end
  local length = math.min(asked or settings.max_length or model.tokenizer.max_length or math.huge, positions)
  return length < math.huge and length or nil
end
