-- A progress bar.
local tl, host = ...
local check = host.load("arguments/check")

local WIDTH = 24
local REDRAW_SECONDS = 0.1
local LOG_LINES = 10

---@class ProgressBar
---@field update fun(self: ProgressBar, done: integer, note?: string) It ends its line when `done` is the total.

local function time_text(fraction, elapsed)
  if fraction == 0 or fraction == 1 then return ("%.1f s"):format(elapsed) end
  return ("%.0f s left"):format(elapsed / fraction - elapsed)
end

local function bar_text(fraction)
  local filled = math.floor(fraction * WIDTH)
  return "[" .. ("="):rep(filled) .. (" "):rep(WIDTH - filled) .. "]"
end

local function draw(text, is_last)
  if host.terminal then
    io.stderr:write("\r\27[K", text, is_last and "\n" or "") -- Go back, and erase the line.
  else
    io.stderr:write(text, "\n")
  end
end

---A progress bar on standard error. It redraws one line on a terminal, and elsewhere writes ten lines in all.
---@param total integer
---@param options? { label: string?, quiet: boolean? }
---@return ProgressBar
local function progress(total, options)
  options = check.options("progress", options, { label = "", quiet = false }, { quiet = check.boolean })
  check.argument("progress", "the total", total, check.size)
  local label = options.label == "" and "" or options.label .. " "
  local started, drawn_at, lines_written = tl.clock(), -math.huge, 0
  local bar = {}

  bar.update = host.strict("bar:update", function(self, done, note)
    if not rawequal(self, bar) then host.fail("progress", "call it with a colon, as in bar:update(done)") end
    check.argument("progress", "done", done, check.non_negative)
    local now = tl.clock()
    local fraction = total > 0 and math.min(done / total, 1) or 1
    local line = math.floor(fraction * LOG_LINES)
    local is_stale = host.terminal and now - drawn_at >= REDRAW_SECONDS
    if options.quiet or not (is_stale or line > lines_written) then return end
    drawn_at, lines_written = now, line
    local time = time_text(fraction, now - started)
    local text = ("%s%s %d/%d  %s  %s"):format(label, bar_text(fraction), done, total, tostring(note or ""), time)
    draw(text, fraction == 1)
  end)

  return bar
end

return progress
