-- Prints the perplexity of a language model on a text: plain, quantised, and rounded as llama.cpp's Q4_0 rounds it.
--
--   tlua scripts/bench/perplexity.lua MODEL TEXT_FILE [WINDOWS]
local WINDOW = 512
local source, path, windows = arg[1], arg[2], tonumber(arg[3] or 8)
assert(source and path and windows, "the arguments are MODEL TEXT_FILE [WINDOWS]")

local plain = tl.models.load(source)

-- Windows that are evenly spread over the text.
local function read_windows()
  local file = assert(io.open(path, "rb"))
  local ids = tl.tensor(plain.tokenizer:encode(file:read("*a"), { special = false }), "i32")
  file:close()
  local spacing, rows = math.floor(ids:size(0) / windows), {}
  assert(spacing >= WINDOW, "the text is too short for so many windows")
  for i = 0, windows - 1 do rows[i + 1] = ids:slice(0, i * spacing, i * spacing + WINDOW) end
  return rows
end

local rows = read_windows()

local function report(name, model, params)
  local loss = tl.jit(function(weights, ids)
    return tl.cross_entropy(model.forward(weights, ids):slice(0, 0, -1), ids:slice(0, 1)):mean()
  end)
  local total = 0
  for _, ids in ipairs(rows) do total = total + loss(params or model.params, ids):item() end
  print(("%-28s %.3f"):format(name, math.exp(total / windows)))
end

-- Each 32 inputs have an f16 scale that takes the largest of their weights to -8, and are rounded to -8 to 7.
local q4_0 = tl.jit(function(w)
  local blocks = w:reshape { -1, 32 }
  local scale = blocks:take_along(blocks:abs():argmax(1, { keepdims = true }), 1) / -8
  local codes = tl.where(scale:eq(0), 0, (blocks / scale + 8.5):floor():minimum(15) - 8)
  return (codes * scale:cast("f16"):cast("f32")):reshape(w:shape())
end)

local function with_q4_0(is_rounded)
  return tl.tree.map_with_path(function(name, w)
    if w:rank() < 2 or name:find("%.b$") or name:find("positions") or not is_rounded(name) then return w end
    local inputs_first = name:find("^layers.*%.w$")
    if not inputs_first then return q4_0(w) end
    local inputs = name:find("%.o%.w$") and w:size(0) * w:size(1) or w:size(0)
    return q4_0(w:reshape { inputs, -1 }:transpose { 1, 0 }):transpose { 1, 0 }:reshape(w:shape())
  end, plain.params)
end

report("f32", plain)
for _, format in ipairs { "int8", "int4" } do report(format, tl.models.load(source, { quantize = format })) end
report("Q4_0", plain, with_q4_0(function() return true end))
report("Q4_0 in the layers only", plain, with_q4_0(function(name) return name:find("^layers") end))
