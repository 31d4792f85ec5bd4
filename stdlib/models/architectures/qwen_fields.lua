-- How the configs of Qwen2 and Qwen3 spell a sliding window.
local _, host = ...
local fields, merged = host.load("models/fields"), host.load("common/helpers").merged

local function read_window(file)
  local window = file:optional("sliding_window", 4096)
  return file:flag("use_sliding_window", false) and window or nil
end

local function write_window(json, window)
  json.use_sliding_window, json.sliding_window = window ~= nil, window
end

-- Without a list of them, the layers from number `max_window_layers` on have the window.
local function read_layer_types(file, config)
  local first_with_window = file:checked("max_window_layers", fields.size, 28)
  return file:optional("layer_types") or fields.sliding_where(config.layers, function(index)
    return config.window ~= nil and index >= first_with_window
  end)
end

return {
  WINDOW = { "window", false, fields.count, optional = true, read = read_window, write = write_window },
  LAYER_TYPES = merged(fields.layer_types(), { read = read_layer_types }),
}
