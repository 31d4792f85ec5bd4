local _, host = ...

local MAX_CELLS, MAX_NAMED = 16, 4

local function as_list(entry) return type(entry) == "table" and entry or entry >= 0 and { entry } or {} end

-- Returns the number of blocks along some mesh axes, and which of them the device at a position has.
local function block_of(sizes, axes, position)
  local parts, index = 1, 0
  for _, axis in ipairs(axes) do
    local stride = 1
    for later = axis + 2, #sizes do stride = stride * sizes[later] end
    parts, index = parts * sizes[axis + 1], index * sizes[axis + 1] + math.floor(position / stride) % sizes[axis + 1]
  end
  return parts, index
end

-- Returns the cells of a grid: rows for the first split axis and columns for all later ones.
local function cells_of(x, attr)
  local mesh, shape, mapping = attr:mesh(), x:shape(), attr:dims_mapping()
  local sizes, grid = mesh:shape(), {}
  local row_axis = #shape > 1 and 1 or 0
  while row_axis < #shape - 1 and #as_list(mapping[row_axis] or -1) == 0 do row_axis = row_axis + 1 end
  for position, id in ipairs(mesh:ids()) do
    local row, column, ranges = 0, 0, {}
    for axis, size in ipairs(shape) do
      local parts, index = block_of(sizes, as_list(mapping[axis]), position - 1)
      local length = math.ceil(size / parts)
      ranges[axis] = parts == 1 and ":" or math.min(size, index * length) .. ":" .. math.min(size, (index + 1) * length)
      if axis == row_axis then row = index else column = column * parts + index end
    end
    grid[row + 1] = grid[row + 1] or {}
    local cell = grid[row + 1][column + 1] or { range = "[" .. table.concat(ranges, ", ") .. "]" }
    grid[row + 1][column + 1], cell[#cell + 1] = cell, id
  end
  return grid
end

local function holders(cell, separator)
  local named = table.concat(cell, separator, 1, math.min(#cell, MAX_NAMED))
  local more = #cell > MAX_NAMED and " and " .. #cell - MAX_NAMED .. " more" or ""
  return (#cell > 1 and "devices " or "device ") .. named .. more
end

---Draws which devices hold which block of a tensor. Replicas are joined by commas, and the terms of a
---pending reduction by plus signs.
---@param x Tensor
local function show(x)
  if getmetatable(x) ~= "tensor" then host.fail("show", "x must be a tensor, got " .. type(x)) end
  local attr = x:dist_attr()
  local title = x:dtype() .. "[" .. table.concat(x:shape(), ",") .. "]"
  if not attr then return print(title .. ", whole" .. (x:device() and " on " .. x:device() or "")) end
  local grid, separator, width = cells_of(x, attr), #attr:partial() > 0 and "+" or ",", 0
  local rows, columns = math.min(#grid, MAX_CELLS), math.min(#grid[1], MAX_CELLS / 2)
  for r = 1, rows do
    for c = 1, columns do
      grid[r][c].holders = holders(grid[r][c], separator)
      width = math.max(width, #grid[r][c].holders, #grid[r][c].range)
    end
  end
  local rule = ("+" .. ("-"):rep(width + 2)):rep(columns) .. "+"
  local lines = { title .. " as " .. tostring(attr), rule }
  for r = 1, rows do
    for _, field in ipairs { "holders", "range" } do
      local line = ""
      for c = 1, columns do line = line .. "| " .. grid[r][c][field] .. (" "):rep(width + 1 - #grid[r][c][field]) end
      lines[#lines + 1] = line .. "|"
    end
    lines[#lines + 1] = rule
  end
  if rows < #grid or columns < #grid[1] then
    lines[#lines + 1] = ("(the first %d by %d of %d by %d blocks)"):format(rows, columns, #grid, #grid[1])
  end
  print(table.concat(lines, "\n"))
end

return show
