-- The trees in this folder's files. Run with the release at commit 2c5b30d, it wrote them: tlua trees.lua FOLDER
local T = tl.tensor
local trees = {
  model = {
    blocks = { { q = T { { 1, 2 }, { 3, 4 } } }, { q = T({ 0.5 }, "f16") } },
    random = tl.from_bytes("\255\254\253\252\251\250\249\248", "u64"):reshape {},
    sparse = { [3] = T(3), [7] = T(7) },
    by_id = { ["20240304"] = { w = T(1) } },
  },
  -- That release wrote nothing of the layer without weights.
  layers = { { w = T { 1 } }, {}, { w = T { 3 } } },
}
if ... then
  for name, tree in pairs(trees) do
    tl.save(... .. "/" .. name .. ".safetensors", tree)
    tl.save(... .. "/" .. name .. ".npz", tree)
  end
end
return trees
