-- Trains a CNN with batch norm on image files, with each batch sharded over a mesh.
local nn, parallel = tl.nn, tl.parallel

local flags = tl.flags {
  about = "Trains an image classifier on simulated devices.",
  { "images", "a folder with a folder of PNG or JPEG files for each class; by default it draws some" },
  { "size", "the side of the square that images are resized to", default = 16, min = 4, whole = true },
  { "epochs", "how many times to go through the images", default = 8, min = 1, whole = true },
  { "devices", "how many share each batch", default = 4, min = 1, whole = true },
}
local BATCH, WIDTH, HELD_OUT_EVERY = 16, 16, 5
local IS_IMAGE = { png = true, jpg = true, jpeg = true }

-- Draws noisy discs, rings and crosses in random places and colours.
local function draw_images(folder)
  local SIDE, EACH = 24, 60
  local shapes = {
    disc = function(x, y) return (x ^ 2 + y ^ 2):lt(30) end,
    ring = function(x, y) return ((x ^ 2 + y ^ 2):sqrt() - 6):abs():lt(1.2) end,
    cross = function(x, y) return tl.minimum(x:abs(), y:abs()):lt(1.2) end,
  }
  local function axis(shape) return tl.arange(SIDE):reshape(shape) - tl.random.uniform({}, { low = 7, high = 17 }) end
  for name, covers in pairs(shapes) do
    for i = 1, EACH do
      local colour = tl.random.uniform({ 3, 1, 1 }, { low = 0.4, high = 0.8 })
      local noise = tl.random.uniform({ 3, SIDE, SIDE }, { high = 0.2 })
      local image = tl.where(covers(axis { 1, SIDE }, axis { SIDE, 1 }), colour + noise, noise)
      tl.data.save_image(("%s/%s/%d.png"):format(folder, name, i), image)
    end
  end
end

-- Returns the images to train on, those that are held out, and the classes. An image's class is the folder it is in.
local function read_images(folder)
  local train, held_out = { paths = {}, labels = {} }, { paths = {}, labels = {} }
  local classes, labels, counts = {}, {}, {}
  for _, path in ipairs(tl.list_files(folder)) do
    local class, extension = path:match("([^/]+)/[^/.][^/]*%.(%a+)$") -- Not hidden files, such as macOS's ._1.png.
    if class and IS_IMAGE[extension:lower()] then
      if not labels[class] then
        labels[class], counts[class] = #classes, 0
        table.insert(classes, class)
      end
      counts[class] = counts[class] + 1
      local set = counts[class] % HELD_OUT_EVERY == 0 and held_out or train
      table.insert(set.paths, path)
      table.insert(set.labels, labels[class])
    end
  end
  if #classes < 2 or #held_out.paths == 0 then
    error(("%s needs 2 or more folders, with %d or more PNG or JPEG files each"):format(folder, HELD_OUT_EVERY), 0)
  end
  local function read(set)
    local images = tl.data.image(set.paths, { size = flags.size, dtype = "u8" })
    return { images = images, labels = tl.tensor(set.labels, "i32") }
  end
  return read(train), read(held_out), classes
end

local function read_drawn_images()
  local folder = os.tmpname()
  assert(os.remove(folder))
  draw_images(folder)
  local train, held_out, classes = read_images(folder)
  for _, path in ipairs(tl.list_files(folder)) do assert(os.remove(path)) end
  for _, class in ipairs(classes) do assert(os.remove(folder .. "/" .. class)) end
  assert(os.remove(folder))
  return train, held_out, classes
end

if tl.backend():name() == "cpu" then tl.use_backend("h100_" .. flags.devices) end
tl.random.seed(1)
local train, held_out, classes = (flags.images and read_images or read_drawn_images)(flags.images)

-- Batch norm's running statistics are not trained, so they are kept apart from the parameters.
local params, stats = { blocks = {}, head = nn.linear_params(2 * WIDTH, #classes) }, {}
for i, channels in ipairs { { 3, WIDTH }, { WIDTH, 2 * WIDTH } } do
  local conv = nn.conv_params(channels[1], channels[2], { 3, 3 }, { bias = false })
  params.blocks[i] = { conv = conv, norm = nn.batch_norm_params(channels[2]) }
  stats[i] = nn.batch_norm_state(channels[2])
end

local function logits(p, old_stats, images, training)
  local x, new_stats = images:cast("f32") / 255, {}
  for i, block in ipairs(p.blocks) do
    x = nn.conv(block.conv, x, { padding = "same" })
    x, new_stats[i] = nn.batch_norm(block.norm, old_stats[i], x, { training = training })
    x = tl.max_pool2d(x:relu(), 2)
  end
  return nn.linear(p.head, x:mean { 2, 3 }), new_stats
end

local function loss(p, old_stats, batch)
  local scores, new_stats = logits(p, old_stats, batch.images, true)
  return tl.cross_entropy(scores, batch.labels):mean(), new_stats
end

local plan = parallel.plan(tl.mesh("dp=" .. flags.devices), { parallel.data("dp") })
local opt = tl.optim.adamw { lr = 0.01 }
params = plan:params(params)
local state, step = plan:state(opt:init(params)), plan:step(loss, opt)

local count_right = tl.jit(function(p, running_stats, batch)
  batch = plan:batch(batch)
  return logits(p, running_stats, batch.images, false):argmax(1):eq(batch.labels):sum()
end)

local intro = "Training on %d images of %s, on %s"
print(intro:format(train.labels:size(), table.concat(classes, ", "), tl.backend():name()))
for epoch = 1, flags.epochs do
  local total, right = 0, 0
  for _, batch in tl.data.batches(train, BATCH, { seed = epoch }) do
    local value
    params, state, value, stats = step(params, state, stats, batch)
    total = total + value:item() * batch.labels:size()
  end
  for _, batch in tl.data.batches(held_out, BATCH, { shuffle = false }) do
    right = right + count_right(params, stats, batch):item()
  end
  local summary = "Epoch %d: loss %.3f, and %d of %d held-out images right"
  print(summary:format(epoch, total / train.labels:size(), right, held_out.labels:size()))
end
