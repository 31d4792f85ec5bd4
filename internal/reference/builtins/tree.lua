-- luacheck: ignore

---A tree like the first, of `f` applied to the matching leaves of each.
---@param f fun(leaf: any, ...: any): any
---@param tree Tree
---@param ... Tree
---@return any
function tl.tree.map(f, tree, ...) end

---As `tl.tree.map`, but `f` first gets the leaf's path, such as "blocks.0.q".
---@param f fun(path: string, leaf: any, ...: any): any
---@param tree Tree
---@param ... Tree
---@return any
function tl.tree.map_with_path(f, tree, ...) end

---The list of a tree's leaves.
---@param tree Tree
---@return any[]
function tl.tree.leaves(tree) end

---A tree's leaves by path, such as "blocks.0.q".
---@param tree Tree
---@return table<string, any>
function tl.tree.flatten(tree) end

---The inverse of `tl.tree.flatten`.
---@param flat table<string, any>
---@return any
function tl.tree.unflatten(flat) end
