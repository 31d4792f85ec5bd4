-- Builds the blocks of a config. Running, loading, saving, estimating and searching all start from here.
local _, host = ...
local check, helpers = host.load("arguments/check"), host.load("common/helpers")
local merged = helpers.merged
local architectures = host.load("models/architectures")

local BLOCK = check.fields({ forward = check.callable, parts = check.optional(check.table) }, "a block")
local DEFINITION = check.fields { embed = BLOCK, layers = check.list(BLOCK), head = BLOCK }

---Besides what the architecture gives, the result has `kinds`, its distinct layers, and `root`, a block of it all.
---@param config ModelConfig
---@return Definition
return function(config)
  local built = architectures.of_family(config.family).build(config)
  check.argument("models", "the result of build", built, DEFINITION)
  local defaults = { prefix = "model", layers_name = "layers", tied = config.tied and { "tokens" } or {}, ignored = {} }
  local definition = merged(defaults, built)
  if #definition.layers ~= config.layers then
    host.fail("models", ("build gives %d layers, but the config has %d"):format(#definition.layers, config.layers))
  end
  if config.task == "base" then definition.ignored = helpers.joined(definition.ignored, { "^lm_head%.weight$" }) end

  local numbered, seen = {}, {}
  definition.kinds = {}
  for i, layer in ipairs(definition.layers) do
    numbered[i] = { name = tostring(i - 1), parts = layer.parts, always = true }
    if not seen[layer] then table.insert(definition.kinds, layer) end
    seen[layer] = true
  end
  definition.root = {
    parts = {
      embed = merged(definition.embed, { always = true }),
      layers = { name = definition.layers_name, parts = numbered, always = true },
      head = merged(definition.head, { always = true }),
    },
  }
  return definition
end
