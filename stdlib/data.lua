-- Training data: tables, images and bytes from files, and shuffled batches.
local tl, host = ...
local check = host.load("arguments/check")
local data = {}

---The bytes of a file. If it is gzipped, they are unpacked.
---@param path string
---@return string
function data.read(path) return host.data.read(path) end

---@class CSVOptions
---@field columns? (string|integer)[] Those to read, by name or by position from 0. By default all but `text`.
---@field categories? (string|integer)[] Columns of words, which are numbered from 0 in sorted order.
---@field text? (string|integer)[] Columns to keep as strings.
---@field dtype? string "f32" by default.
---@field missing? number The value of a cell that is empty, or says NA or the like. Without it that is an error.
---@field header? boolean Whether the table starts with names, where the file leaves that in doubt.
---@field separator? string Where the file leaves that in doubt.
---@field decimal? string "." or ",". The other mark may then group thousands.

---@class CSVTable
---@field values Tensor [rows, columns]
---@field names string[] Those of the columns of `values`.
---@field categories table<string, string[]> By a column's name, its words in order.
---@field text table<string, string[]> By a column's name, its cells.

---Reads a CSV or TSV file, which may be gzipped, as a matrix.
---@param path string
---@param options? CSVOptions
---@return CSVTable
function data.csv(path, options) return host.data.csv(path, options) end

---@class ImageOptions
---@field channels? integer 1 for grey, 3 (the default) for RGB, or 4 for RGBA.
---@field size? integer|integer[] The height and the width to stretch each image to.
---@field dtype? string A float ("f32" by default) for values from 0 to 1, or "u8" or "u16" for their whole range.

---Reads a PNG or JPEG file as [channels, height, width], or a list of them as [images, channels, height, width].
---@param path string|string[]
---@param options? ImageOptions
---@return Tensor
function data.image(path, options) return host.data.image(path, options) end

local CHANNEL_COUNTS = { [1] = true, [3] = true, [4] = true }

local function as_whole_numbers(image)
  if image:dtype() == "u8" or image:dtype() == "u16" then return image end
  if not check.is_float_dtype(image:dtype()) then
    host.fail("data.save_image", "image must be of floats, u8 or u16, got " .. image:dtype())
  end
  local low, high = image:min():item(), image:max():item()
  local is_in_range = low >= 0 and high <= 1
  if not is_in_range then
    host.fail("data.save_image", ("floats must be from 0 to 1, got %g to %g; scale or clip them"):format(low, high))
  end
  return (image:cast("f32") * 255):round():cast("u8")
end

---Writes an image like those of `tl.data.image` to a .png file, and makes its folder. Floats are stored in 8 bits.
---@param path string
---@param image Tensor [channels, height, width], with 1, 3 or 4 channels
function data.save_image(path, image)
  check.argument("data.save_image", "image", image, check.tensor)
  if image:rank() ~= 3 or not CHANNEL_COUNTS[image:size(0)] or image:size() == 0 then
    local problem = "image must be [channels, height, width] with 1, 3 or 4 channels, got [%s]"
    host.fail("data.save_image", problem:format(table.concat(image:shape(), ",")))
  end
  host.data.save_png(path, as_whole_numbers(image):transpose { 1, 2, 0 })
end

---@class BatchOptions
---@field epochs? number How many times to go through the rows: 1 by default, and `math.huge` for ever.
---@field done? integer How many batches to skip, to resume a run that has had them.
---@field seed? integer It alone chooses the order; 0 by default.
---@field shuffle? boolean True by default.
---@field drop_last? boolean Leaves out the last batch of an epoch if it is short.

local BATCH_DEFAULTS = { epochs = 1, done = 0, seed = 0, shuffle = true, drop_last = false }
local BATCH_KINDS = {
  epochs = check.either(check.size, check.kind("math.huge", function(n) return n == math.huge end)),
  done = check.size,
  seed = check.whole,
  drop_last = check.boolean,
}

local function row_count(rows)
  if type(rows) == "number" then return check.argument("data.batches", "rows", rows, check.size) end
  check.argument("data.batches", "rows", rows, check.tensors)
  local count, first
  tl.tree.map_with_path(function(path, x)
    local name = path == "" and "rows" or "rows." .. path
    if x:rank() == 0 then host.fail("data.batches", name .. " is 0-d, so it has no rows") end
    count, first = count or x:size(0), first or name
    if x:size(0) ~= count then
      host.fail("data.batches", ("%s has %d rows, but %s has %d"):format(name, x:size(0), first, count))
    end
    return x
  end, rows)
  return count or 0
end

local function take_rows(rows, indices)
  if type(rows) == "number" then return indices end
  return tl.tree.map(function(x)
    local is_elsewhere = x:device() and not x:dist_attr() and x:device() ~= indices:device()
    return x:take(is_elsewhere and indices:to(x:device()) or indices)
  end, rows)
end

---Goes through rows in batches, in a new order each epoch: `for step, batch, epoch in tl.data.batches(rows, 32) do`.
---Steps and epochs count from 1.
---@param rows Tensor|table|integer tensors with the same first axis, or a count, for batches of indices from 0
---@param size integer the rows in a batch
---@param options? BatchOptions
---@return fun(): integer?, any, integer?
function data.batches(rows, size, options)
  local count = row_count(rows)
  check.argument("data.batches", "size", size, check.count)
  options = check.options("data.batches", options, BATCH_DEFAULTS, BATCH_KINDS)
  local per_epoch = options.drop_last and math.floor(count / size) or math.ceil(count / size)
  if per_epoch == 0 then host.fail("data.batches", ("%d rows make no batch of %d"):format(count, size)) end

  local step, order, ordered_epoch = options.done, nil, nil
  return function()
    local epoch, start = math.floor(step / per_epoch) + 1, step % per_epoch * size
    if epoch > options.epochs then return nil end
    local indices = tl.arange(math.min(size, count - start)) + start
    if options.shuffle then
      if ordered_epoch ~= epoch then order, ordered_epoch = host.data.shuffled(count, options.seed, epoch), epoch end
      indices = order:take(indices)
    end
    local batch = take_rows(rows, indices)
    step = step + 1
    return step, batch, epoch
  end
end

return data
