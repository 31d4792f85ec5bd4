-- luacheck: ignore

---The partitions of a shape.
---@class PartitionIterator
local PartitionIterator = {}

---How many pieces to cut each axis into, outermost first, for at most `target` in all.
---@param shape integer[]
---@param target integer
---@param options? { layout: integer[]? } the axes from minor to major; row-major by default
---@return integer[]
function tl.partition.assign(shape, target, options) end

---The partitions of a shape whose outer axes are cut into `counts` pieces.
---@param shape integer[]
---@param counts integer[]
---@param options? { layout: integer[]? } the axes from minor to major; row-major by default
---@return PartitionIterator
function tl.partition.iterator(shape, counts, options) end

---The number of partitions.
---@return integer
function PartitionIterator:count() end

---The start and size of a partition along each axis that is cut. Partitions count from 0.
---@param index integer
---@return integer[][]
function PartitionIterator:get(index) end
