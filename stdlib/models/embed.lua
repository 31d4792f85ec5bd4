-- Sentence embeddings: a vector for each text, made as the model's folder says for sentence-transformers.
local tl, host = ...
local check, merged = host.load("arguments/check"), host.load("common/helpers").merged
local batches, folder = host.load("models/sentences/batches"), host.load("models/sentences/folder")
local max_length_of, pooling = host.load("models/sentences/length"), host.load("models/sentences/pooling")

local NAME = "model.embed"
local TEXTS = check.list(check.text)
local OPTIONS = { prompt = check.text, max_length = check.count }

-- Without modules.json, as in sentence-transformers. Only a decoder's last token has seen the whole text.
local function default_modules(network)
  return { modes = { network.causal and "lasttoken" or "mean" }, pools_prompt = true, steps = {} }
end

-- `skipped` tokens at the start of each row are read, but not pooled.
local function vectors(x, counts, skipped, modules)
  if x:dtype() ~= "f64" then x = x:cast("f32") end
  local places = tl.arange(x:size(1))
  local counted = places:lt(counts:unsqueeze(1)):logical_and(places:ge(skipped)):unsqueeze(2)
  local pooled = {}
  for i, mode in ipairs(modules.modes) do pooled[i] = pooling[mode](x, counted) end
  x = tl.concat(pooled, 1)
  for _, step in ipairs(modules.steps) do x = step(x) end
  return x
end

local function prompt_named(name, settings)
  if not name then return "" end
  if not next(settings.prompts) then
    host.fail(NAME, ("the model's folder has no prompt %q, nor any other; put your own before each text"):format(name))
  end
  return settings.prompts[name] or host.fail(NAME, host.unknown("prompt", name, settings.prompts))
end

-- Its tokens, with any special one that starts a text but without one that ends it.
local function length_of_prompt(prompt, tokenizer, options)
  if prompt == "" then return 0 end
  local ids = tokenizer:encode(prompt, options)
  local has_closing_token = ids[#ids] == tokenizer.sep or ids[#ids] == tokenizer.eos
  return has_closing_token and #ids - 1 or #ids
end

---@param model Model
---@param network_options table
---@return fun(params: table, texts: string|string[], options: table?): Tensor
return function(model, network_options)
  local without_head = merged(model.config, { task = "base" })
  local network = host.load("models/network")(without_head, network_options)
  local settings = folder.settings(model.folder)
  local modules = model.folder and folder.modules(model.folder) or default_modules(network)

  local run = batches(NAME, function(batch, params, skipped)
    local x = network.hidden(params, batch.ids, { counts = batch.counts, types = batch.types })
    return vectors(network.head(params, x), batch.counts, skipped, modules)
  end)

  return function(params, texts, options)
    options = check.options(NAME, options, { prompt = false, max_length = false }, OPTIONS)
    local is_one_text = type(texts) == "string"
    texts = is_one_text and { texts } or check.argument(NAME, "texts", texts, TEXTS)

    local prompt, prompted = prompt_named(options.prompt or settings.default_prompt, settings), {}
    for i, text in ipairs(texts) do prompted[i] = prompt .. text end
    local max_length = max_length_of(NAME, model, network, settings, options.max_length)
    local encoding = { max_length = max_length, lowercase = settings.lowercase }
    local skipped = modules.pools_prompt and 0 or length_of_prompt(prompt, model.tokenizer, encoding)

    if #texts == 0 then prompted = { "." } end -- Only a run tells how wide the vectors are.
    local input = { tokenizer = model.tokenizer, texts = prompted, options = encoding }
    local all = run(input, params, tl.tensor(skipped, "i32"))
    return is_one_text and all:squeeze(0) or all:slice(0, 0, #texts)
  end
end
