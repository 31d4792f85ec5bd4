-- luacheck: ignore

---@class PlotOptions
---@field title? string
---@field xlabel? string
---@field ylabel? string
---@field width? integer In pixels; 800 by default.
---@field height? integer In pixels; 500 by default.

---Draws curves to a .png or .svg file. A curve is a list of numbers, a vector, or `{ x = ..., y = ... }`. Give one
---curve, or a table of them by name.
---@param path string
---@param curves Tensor|table
---@param options? PlotOptions|{ log_y: boolean? }
function tl.plot.lines(path, curves, options) end

---Draws a matrix to a .png or .svg file, with row 0 on top and a colour bar.
---@param path string
---@param matrix Tensor|number[][]
---@param options? PlotOptions|{ min: number?, max: number?, rows: string[]?, columns: string[]? }
function tl.plot.heatmap(path, matrix, options) end
