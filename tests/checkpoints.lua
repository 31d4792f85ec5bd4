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

---A copy of some recorded files, with tensors in place of their shapes.
function checkpoints.with_weights(recorded)
  local files = tl.json.decode(tl.json.encode(recorded))
  for name, contents in pairs(files) do
    if name:find("safetensors$") then
      for key, shape in pairs(contents) do contents[key] = weight(key, shape) end
    end
  end
  return files
end

checkpoints.in_folder = require("folders").with

function checkpoints.load(files, options) return checkpoints.in_folder(files, tl.models.load, options) end

return checkpoints
