local tl, host = ...
local check = host.load("arguments/check")

local WIDTH, REDRAW_SECONDS, LOG_LINES = 24, 0.1, 10

---@class ProgressBar
---@field update fun(self: ProgressBar, done: integer, note?: string) It ends its line when `done` is the total.

---A progress bar on standard error. It redraws one line on a terminal, and elsewhere writes ten lines in all.
---@param total integer
---@param options? { label: string?, quiet: boolean? }
---@return ProgressBar
local function progress(total, options)
  options = check.options("progress", options, { label = "", quiet = false }, { quiet = check.boolean })
  check.argument("progress", "the total", total, check.size)
  local started, drawn_at, lines = tl.clock(), -math.huge, 0
  local bar = {}

  function bar.update(self, done, note)
    if not rawequal(self, bar) then host.fail("progress", "call it with a colon, as in bar:update(done)") end
    check.argument("progress", "done", done, check.amount)
    local now, share = tl.clock(), total > 0 and math.max(0, math.min(done / total, 1)) or 1
    local line = math.floor(share * LOG_LINES)
    local due = host.terminal and now - drawn_at >= REDRAW_SECONDS or line > lines
    if options.quiet or not due then return end
    drawn_at, lines = now, line
    local filled, elapsed = math.floor(share * WIDTH), now - started
    local time = (share == 1 or share == 0) and ("%.1f s"):format(elapsed)
      or ("%.0f s left"):format(elapsed / share - elapsed)
    local text = ("%s [%s%s] %d/%d  %s  %s"):format(options.label, ("="):rep(filled), (" "):rep(WIDTH - filled),
      done, total, tostring(note or ""), time)
    local ending = (share == 1 or not host.terminal) and "\n" or ""
    io.stderr:write(host.terminal and "\r\27[K" or "", (text:gsub("^ ", "")), ending)
  end

  return bar
end

return progress
