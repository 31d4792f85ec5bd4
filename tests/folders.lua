-- Writes folders of files for tests. A file is a text, tensors, or a value for JSON, and its name may have a folder.
local folders = {}

function folders.write(folder, files)
  for name, contents in pairs(files) do
    local path = folder .. "/" .. name
    assert(os.execute(('mkdir -p "%s"'):format(path:match("^(.*)/"))) == 0)
    if name:find("safetensors$") then
      tl.save(path, contents)
    else
      local file = assert(io.open(path, "wb"))
      file:write(type(contents) == "string" and contents or tl.json.encode(contents))
      file:close()
    end
  end
end

---Calls `f(folder, ...)` while the files are in a new folder, and then removes all that it holds.
function folders.with(files, f, ...)
  local folder = os.tmpname()
  assert(os.remove(folder) and os.execute(('mkdir "%s"'):format(folder)) == 0)
  folders.write(folder, files)
  local ok, result = pcall(f, folder, ...)
  os.execute(('rm -r "%s"'):format(folder))
  if not ok then error(result, 0) end
  return result
end

return folders
