-- LoRA: fine-tuning that trains a low-rank change to some matrices, and leaves the model's own parameters as they are.
local tl, host = ...
local check, helpers = host.load("arguments/check"), host.load("common/helpers")
local adapter, peft = host.load("models/lora/adapter"), host.load("models/lora/peft")
local targets = host.load("models/lora/targets")

local NAME = "model.lora"
local OPTIONS = { rank = check.count, alpha = check.positive, targets = check.list(check.text) }

---@class LoraOptions
---@field rank? integer 8 by default.
---@field alpha? number An adapter's product is scaled by `alpha / rank`. Twice the rank by default.
---@field targets? string[] The ends of the matrices' names. By default those of the layers, but routers and experts.

---@class Lora
---@field rank integer
---@field alpha number
---@field params table The adapters: a tree like the model's, with `lora_a` and `lora_b` for each matrix that has one.
---@field attach fun(params: table, adapters: table): table Parameters that run with the adapters beside the matrices.
---@field merge fun(params: table, adapters: table): table Plain parameters, with the adapters added to the matrices.
---@field save fun(folder: string, adapters: table) Writes a folder that PEFT and `model.lora` load.

local function shapes_of(settings)
  local shapes = {}
  for _, target in ipairs(settings.targets) do
    local experts = { target.experts }
    shapes[target.path .. ".lora_a"] = helpers.joined(experts, { settings.rank, target.inputs })
    shapes[target.path .. ".lora_b"] = helpers.joined(experts, { target.outputs, settings.rank })
  end
  return shapes
end

-- One half starts at zero, so that the model starts as it was.
local function untrained(shapes, dtype, is_abstract)
  local by_path = {}
  for _, path in ipairs(helpers.sorted_keys(shapes)) do
    local shape = shapes[path]
    local init = path:find("a$") and tl.nn.init.uniform(shape[#shape] ^ -0.5) or tl.nn.init.constant(0)
    by_path[path] = is_abstract and tl.abstract(shape, dtype) or init(shape, { dtype = dtype })
  end
  return by_path
end

-- Returns the adapters by their paths.
local function checked(name, adapters, shapes)
  local by_path = tl.tree.flatten(check.argument(name, "adapters", adapters, check.table))
  for _, path in ipairs(helpers.sorted_keys(helpers.merged(by_path, shapes))) do
    local x, shape = by_path[path], shapes[path]
    if not shape then host.fail(name, ("adapters.%s is not one of lora.params"):format(path)) end
    local wanted = table.concat(shape, ",")
    if not check.is_tensor(x) or table.concat(x:shape(), ",") ~= wanted then
      local got = check.is_tensor(x) and helpers.type_text(x) or host.describe(x)
      host.fail(name, ("adapters.%s must have the shape [%s], got %s"):format(path, wanted, got))
    end
  end
  return by_path
end

-- The table at a path, which is made if need be. In "layers.0.mlp", 0 is the first of a list.
local function table_at(tree, path)
  for word in path:gmatch("[^.]+") do
    local key = word:find("^%d+$") and word + 1 or word
    tree[key] = tree[key] or {}
    tree = tree[key]
  end
  return tree
end

local function as_tree(by_path, settings, layer_count)
  local tree = { layers = {} }
  for i = 1, layer_count do tree.layers[i] = {} end
  for _, target in ipairs(settings.targets) do
    local own = table_at(tree, target.path)
    own.lora_a, own.lora_b = by_path[target.path .. ".lora_a"], by_path[target.path .. ".lora_b"]
  end
  return tree
end

local function attached(name, params, adapters, settings)
  local by_path = checked(name, adapters, shapes_of(settings))
  params = tl.tree.map(function(x) return x end, params)
  for _, target in ipairs(settings.targets) do
    local p = table_at(params, target.path)
    if p.lora_a then host.fail(name, ("params.%s has an adapter already; merge that first"):format(target.path)) end
    p.lora_a = by_path[target.path .. ".lora_a"]
    p.lora_b = by_path[target.path .. ".lora_b"] * (settings.alpha / settings.rank)
  end
  return params
end

local function read_options(options, all)
  options = check.options(NAME, options, { rank = 8, alpha = false, targets = false }, OPTIONS)
  local alpha = options.alpha or 2 * options.rank
  return { rank = options.rank, alpha = alpha, targets = targets.chosen(all, options.targets) }
end

---@param network table
---@param read_params fun(name: string, params: any): table
---@param model_options { dtype: string, plan: Plan|false, abstract: boolean? }
---@param source LoraOptions|string|nil for new adapters, or the folder of trained ones
---@return Lora
return function(network, read_params, model_options, source)
  local definition = host.load("models/definition")(network.config) -- Adapters ignore quantisation.
  local all = targets.all(definition, network.config.task ~= "base")
  local dtype = model_options.dtype == "f64" and "f64" or "f32" -- Updates would round away in 16 bits.
  local settings, by_path
  if type(source) == "string" then
    settings, by_path = peft.read(source, all)
  else
    settings = read_options(source, all)
    by_path = untrained(shapes_of(settings), dtype, model_options.abstract)
  end
  local adapters = tl.tree.map(function(x) return x:cast(dtype) end, as_tree(by_path, settings, #definition.layers))
  checked(NAME, adapters, shapes_of(settings))

  local plan = model_options.plan
  local lora = { rank = settings.rank, alpha = settings.alpha, params = plan and plan:params(adapters) or adapters }
  lora.attach = host.strict("lora.attach", function(params, trained)
    return attached("lora.attach", read_params("lora.attach", params), trained, settings)
  end)
  lora.merge = host.strict("lora.merge", function(params, trained)
    return adapter.merged(attached("lora.merge", read_params("lora.merge", params), trained, settings))
  end)
  lora.save = host.strict("lora.save", function(folder, trained)
    check.argument("lora.save", "folder", folder, check.text)
    peft.write(folder, settings, checked("lora.save", trained, shapes_of(settings)))
  end)
  return lora
end
