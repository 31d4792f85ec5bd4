-- Writes the checkpoints that testdata/models.json describes, as Hugging Face transformers saves them.
local test = require "tl.test"
local checkpoints = {}

---What transformers saved and computed. Each call gives new tables.
function checkpoints.recorded() return tl.json.load(test.data("testdata/models.json")) end

-- As in testdata/models.py.
local function weight(name, shape)
  local salt = 0
  for i = 1, #name do salt = salt + i * name:byte(i) end
  local index = tl.arange(tl.abstract(shape):size()):cast("f64")
  return (index * index * 0.37 + salt):sin():cast("f32"):reshape(shape)
end

---The files of a checkpoint by name, and then its config, its weights and its logits at the last position.
function checkpoints.files(name)
  local recorded, weights = checkpoints.recorded().checkpoints[name], {}
  for key, shape in pairs(recorded.shapes) do weights[key] = weight(key, shape) end
  local files = { ["config.json"] = recorded.config, ["model.safetensors"] = weights }
  return files, recorded.config, weights, recorded.logits
end

---Calls `f(folder, ...)` while the files are in a folder. A file is a text, tensors, or a value for JSON.
function checkpoints.in_folder(files, f, ...)
  local folder = os.tmpname()
  assert(os.remove(folder) and os.execute(('mkdir "%s"'):format(folder)) == 0)
  for name, contents in pairs(files) do
    if name:find("safetensors$") then
      tl.save(folder .. "/" .. name, contents)
    else
      local file = assert(io.open(folder .. "/" .. name, "wb"))
      file:write(type(contents) == "string" and contents or tl.json.encode(contents))
      file:close()
    end
  end
  local ok, result = pcall(f, folder, ...)
  for name in pairs(files) do os.remove(folder .. "/" .. name) end
  os.remove(folder)
  if not ok then error(result, 0) end
  return result
end

function checkpoints.load(files, options) return checkpoints.in_folder(files, tl.models.load, options) end

return checkpoints
