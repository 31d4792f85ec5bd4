-- Tensors as expert parallelism sees them: [devices, ...], where each device has one index of the first axis.
--
-- That axis runs through four groups of mesh axes, from the outside in:
--   copies      devices that have the same experts
--   first_hop   devices, or nodes, that a token is sent to once, however many of their experts it has chosen
--   second_hop  devices that it is sent to once for each expert
--   expert_tp   devices that have parts of the same experts
local tl, host = ...
local helpers = host.load("common/helpers")
local joined, product = helpers.joined, helpers.product

local GROUPS = { "copies", "first_hop", "second_hop", "expert_tp" }
local AXIS_OF_GROUP = { copies = 0, first_hop = 1, second_hop = 2, expert_tp = 3 }

---@class ExpertDevices
---@field sizes table<string, integer> Of each group.
---@field count integer
local Devices = {}
Devices.__index = Devices

local function splits_batch(axis) return axis.degree == "dp" or axis.degree == "fsdp" end

local function group_of(axis, crosses_network, deduplicates)
  if axis.role ~= "ep" then return axis.role end
  local is_first_hop = deduplicates and (axis.between_nodes or not crosses_network)
  return is_first_hop and "first_hop" or "second_hop"
end

---@param mesh Mesh of one stage
---@param mesh_axes MeshAxis[]
---@param deduplicates boolean whether there is a first hop
---@return ExpertDevices
function Devices.new(mesh, mesh_axes, deduplicates)
  local crosses_network = false
  for _, axis in ipairs(mesh_axes) do crosses_network = crosses_network or axis.between_nodes end
  local self = { mesh = mesh, sizes = {}, names = {}, all_names = {}, of_batch = {}, of_sequence = {} }
  for _, group in ipairs(GROUPS) do self.sizes[group], self.names[group] = 1, {} end
  for _, axis in ipairs(mesh_axes) do
    local group = group_of(axis, crosses_network, deduplicates)
    self.sizes[group] = self.sizes[group] * axis.size
    table.insert(self.names[group], axis.name)
    table.insert(splits_batch(axis) and self.of_batch or self.of_sequence, axis.name)
  end
  for _, group in ipairs(GROUPS) do self.all_names = joined(self.all_names, self.names[group]) end
  self.count = product(Devices.group_sizes(self))
  return setmetatable(self, Devices)
end

function Devices:sizes_of(names)
  local sizes = {}
  for i, name in ipairs(names) do sizes[i] = self.mesh:size(name) end
  return sizes
end

-- Splits the first axes of a tensor by some lists of mesh axes, and leaves the others whole.
function Devices:shard(x, leading)
  local dims = {}
  for i = 1, x:rank() do dims[i] = leading[i] or {} end
  return x:shard(tl.dist_attr { mesh = self.mesh, dims_mapping = dims })
end

-- For each label in `to`, its place in `from`, counted from 0.
local function permutation(from, to)
  local places, order = {}, {}
  for i, label in ipairs(from) do places[label] = i - 1 end
  for i, label in ipairs(to) do order[i] = places[label] end
  return order
end

-- A tensor [batch, seq, width] has an axis for each mesh axis in between. These are its labels and its sizes, as the
-- layer has them and as the devices do.
function Devices:token_axes(batch, seq)
  local own = {
    own_batch = batch / product(self:sizes_of(self.of_batch)),
    own_seq = math.ceil(seq / product(self:sizes_of(self.of_sequence))),
    width = -1,
  }
  local function with_sizes(labels)
    local sizes = {}
    for i, label in ipairs(labels) do sizes[i] = own[label] or self.mesh:size(label) end
    return { labels = labels, sizes = sizes }
  end
  local in_layer = joined(joined(self.of_batch, { "own_batch" }), joined(self.of_sequence, { "own_seq", "width" }))
  local on_devices = joined(self.all_names, { "own_batch", "own_seq", "width" })
  return with_sizes(in_layer), with_sizes(on_devices), own.own_seq * product(self:sizes_of(self.of_sequence))
end

---Gives each device the tokens that it has already. A sequence that does not split evenly is padded with zeros.
---@param x Tensor [batch, seq, width]
---@return Tensor [devices, tokens, width]
function Devices:from_layer(x)
  local batch, seq, width = unpack(x:shape())
  local in_layer, on_devices, padded_seq = self:token_axes(batch, seq)
  if padded_seq > seq then x = x:pad { { 0, 0 }, { 0, padded_seq - seq }, { 0, 0 } } end
  x = self:shard(x, { self.of_batch, self.of_sequence })
  x = x:reshape(in_layer.sizes):transpose(permutation(in_layer.labels, on_devices.labels))
  return self:shard(x:reshape { self.count, -1, width }, { self.all_names })
end

---The inverse of `from_layer`.
---@param x Tensor [devices, tokens, width]
---@param batch integer
---@param seq integer
---@return Tensor [batch, seq, width]
function Devices:to_layer(x, batch, seq)
  local in_layer, on_devices, padded_seq = self:token_axes(batch, seq)
  x = x:reshape(on_devices.sizes):transpose(permutation(on_devices.labels, in_layer.labels))
  x = x:reshape { batch, padded_seq, -1 }
  return padded_seq > seq and x:slice(1, 0, seq) or x
end

function Devices:group_names()
  local names = self.names
  return { names.copies, names.first_hop, names.second_hop, names.expert_tp }
end

function Devices:group_sizes()
  local sizes = self.sizes
  return { sizes.copies, sizes.first_hop, sizes.second_hop, sizes.expert_tp }
end

---An all-to-all within a group: each device sends its i-th piece to the i-th member, and has one from each afterwards.
---It is its own inverse.
---@param x Tensor [devices, members, ...]
---@param group "first_hop"|"second_hop"
---@return Tensor
function Devices:all_to_all(x, group)
  if self.sizes[group] == 1 then return x end
  local shape, order = x:shape(), {}
  local by_group = self:shard(x:reshape(joined(self:group_sizes(), { unpack(shape, 2) })), self:group_names())
  for i = 1, by_group:rank() do order[i] = i - 1 end
  local senders, receivers = AXIS_OF_GROUP[group], #GROUPS
  order[senders + 1], order[receivers + 1] = receivers, senders
  return self:shard(by_group:transpose(order), self:group_names()):reshape(shape)
end

---Lines rows up with the weights of their experts. Devices with parts of the same experts all-gather their rows.
---@param x Tensor [devices, senders, own experts, slots, width]
---@return Tensor [copies, experts, rows, width]
function Devices:to_experts(x)
  local _, senders, own_experts, slots, width = unpack(x:shape())
  local copies, parts, names = self.sizes.copies, self.sizes.expert_tp, self.names
  x = x:reshape { copies, -1, parts, senders, own_experts, slots, width }:transpose { 0, 1, 4, 2, 3, 5, 6 }
  x = x:reshape { copies, -1, parts * senders * slots, width }
  local of_experts = joined(names.first_hop, names.second_hop)
  if parts > 1 then x = self:shard(x, { names.copies, of_experts, names.expert_tp }) end
  return self:shard(x, { names.copies, of_experts })
end

---The inverse of `to_experts`. Devices with parts of the same experts reduce-scatter their results.
---@param x Tensor [copies, experts, rows, width]
---@return Tensor [devices, senders, own experts, slots, width]
function Devices:from_experts(x)
  local copies, experts, rows, width = unpack(x:shape())
  local parts, senders, names = self.sizes.expert_tp, self.sizes.second_hop, self.names
  local own_experts, slots = experts / self.sizes.first_hop / senders, rows / parts / senders
  if parts > 1 then x = self:shard(x, { names.copies, joined(names.first_hop, names.second_hop), names.expert_tp }) end
  x = x:reshape { copies, -1, own_experts, parts, senders, slots, width }:transpose { 0, 1, 3, 4, 2, 5, 6 }
  return x:reshape { self.count, senders, own_experts, slots, width }
end

return Devices
