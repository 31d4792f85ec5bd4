-- Draws the layout of a tensor as a grid of blocks.
local _, host = ...
local check, type_text = host.load("arguments/check"), host.load("common/helpers").type_text

local MAX_ROWS, MAX_COLUMNS, MAX_DEVICES_NAMED = 16, 8, 4

-- An entry of a dims_mapping as a list of mesh axes: -1 is none.
local function mesh_axes_of(entry)
  if type(entry) == "table" then return entry end
  return entry >= 0 and { entry } or {}
end

-- Returns the number of blocks along some mesh axes, and which of them the device at a position has. All count from 0.
-- On a mesh of sizes {2, 3}, position 4 is at (1, 1): block 1 of 3 along the axes {1}, and 3 of 6 along {1, 0}.
local function block_of(mesh_sizes, mesh_axes, position)
  local blocks, index = 1, 0
  for _, axis in ipairs(mesh_axes) do
    local size, stride = mesh_sizes[axis + 1], 1
    for later = axis + 2, #mesh_sizes do stride = stride * mesh_sizes[later] end
    blocks = blocks * size
    index = index * size + math.floor(position / stride) % size
  end
  return blocks, index
end

local function range_text(size, blocks, index)
  if blocks == 1 then return ":" end
  local length = math.ceil(size / blocks)
  return math.min(size, index * length) .. ":" .. math.min(size, (index + 1) * length)
end

-- The axis, from 1, whose blocks are the rows of the grid: the first that is split. The last axis always goes across.
local function row_axis_of(mapping)
  for axis = 1, #mapping - 1 do
    if #mesh_axes_of(mapping[axis]) > 0 then return axis end
  end
end

-- Returns rows of cells. Each cell has the `range` of a block, and the `devices` that hold it.
local function grid_of(x, attr)
  local mesh, shape, mapping = attr:mesh(), x:shape(), attr:dims_mapping()
  local mesh_sizes, row_axis = mesh:shape(), row_axis_of(mapping)
  local grid = {}
  for position, id in ipairs(mesh:ids()) do
    local row, column, ranges = 0, 0, {}
    for axis, size in ipairs(shape) do
      local blocks, index = block_of(mesh_sizes, mesh_axes_of(mapping[axis]), position - 1)
      ranges[axis] = range_text(size, blocks, index)
      if axis == row_axis then row = index else column = column * blocks + index end
    end
    grid[row + 1] = grid[row + 1] or {}
    local cells = grid[row + 1]
    cells[column + 1] = cells[column + 1] or { range = "[" .. table.concat(ranges, ", ") .. "]", devices = {} }
    table.insert(cells[column + 1].devices, id)
  end
  return grid
end

local function devices_text(devices, separator)
  local named = table.concat(devices, separator, 1, math.min(#devices, MAX_DEVICES_NAMED))
  local more = #devices > MAX_DEVICES_NAMED and (" and %d more"):format(#devices - MAX_DEVICES_NAMED) or ""
  return (#devices > 1 and "devices " or "device ") .. named .. more
end

-- The lines of text for the first rows and columns of a grid.
local function drawn(grid, rows, columns, separator)
  local width = 0
  for row = 1, rows do
    for column = 1, columns do
      local cell = grid[row][column]
      cell.holders = devices_text(cell.devices, separator)
      width = math.max(width, #cell.holders, #cell.range)
    end
  end
  local function line_of(cells, field)
    local line = ""
    for column = 1, columns do
      local text = cells[column][field]
      line = line .. "| " .. text .. (" "):rep(width + 1 - #text)
    end
    return line .. "|"
  end
  local border = ("+" .. ("-"):rep(width + 2)):rep(columns) .. "+"
  local lines = { border }
  for row = 1, rows do
    table.insert(lines, line_of(grid[row], "holders"))
    table.insert(lines, line_of(grid[row], "range"))
    table.insert(lines, border)
  end
  return lines
end

---Draws which devices hold which block of a tensor. Replicas are joined by commas, and the terms of a
---pending reduction by plus signs.
---@param x Tensor
local function show(x)
  check.argument("show", "x", x, check.tensor)
  local attr = x:dist_attr()
  if not attr then return print(type_text(x) .. ", whole" .. (x:device() and " on " .. x:device() or "")) end
  local grid = grid_of(x, attr)
  local rows, columns = math.min(#grid, MAX_ROWS), math.min(#grid[1], MAX_COLUMNS)
  local lines = drawn(grid, rows, columns, #attr:partial() > 0 and "+" or ",")
  table.insert(lines, 1, type_text(x) .. " as " .. tostring(attr))
  if rows < #grid or columns < #grid[1] then
    table.insert(lines, ("(the first %d by %d of %d by %d blocks)"):format(rows, columns, #grid, #grid[1]))
  end
  print(table.concat(lines, "\n"))
end

return show
