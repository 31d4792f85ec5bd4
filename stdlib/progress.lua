local tl, host = ...

local WIDTH, REDRAW_SECONDS, LOG_LINES = 24, 0.1, 10

---@class ProgressBar
---@field update fun(self: ProgressBar, done: integer, note?: string) It ends its line when `done` is the total.

---A progress bar on standard error. It redraws one line on a terminal, and elsewhere writes ten lines in all.
---@param total integer
---@param options? { label: string?, quiet: boolean? }
---@return ProgressBar
local function progress(total, options)
  options = host.options("progress", options, { label = "", quiet = false })
  if type(total) ~= "number" or total < 0 then host.fail("progress", "the total must be a number of steps") end
  local started, drawn_at, lines = tl.clock(), -math.huge, 0
  local bar = {}

  function bar.update(_, done, note)
    local now, share = tl.clock(), total > 0 and math.max(0, math.min(done / total, 1)) or 1
    local line = math.floor(share * LOG_LINES)
    local due = host.terminal and now - drawn_at >= REDRAW_SECONDS or line > lines
    if options.quiet or not due then return end
    drawn_at, lines = now, line
    local filled, elapsed = math.floor(share * WIDTH), now - started
    local time = (share == 1 or share == 0) and ("%.1f s"):format(elapsed)
      or ("%.0f s left"):format(elapsed / share - elapsed)
    local text = ("%s [%s%s] %d/%d  %s  %s"):format(options.label, ("="):rep(filled), (" "):rep(WIDTH - filled),
      done, total, note or "", time)
    local ending = (share == 1 or not host.terminal) and "\n" or ""
    io.stderr:write(host.terminal and "\r\27[K" or "", (text:gsub("^ ", "")), ending)
  end

  return bar
end

return progress
