-- The ways in which matrices make the queries, keys and values of an attention. Each takes the attention's options and
-- a maker of linear blocks. It gives those blocks, and a function from their results to q, k and v, which are
-- [batch, seq, heads, dim].
local tl = ...
local qkv = {}

---Three matrices.
function qkv.separate(options, linear)
  local parts = {
    q = linear("q", { options.heads, options.head_dim }),
    k = linear("k", { options.kv_heads, options.head_dim }),
    v = linear("v", { options.kv_heads, options.value_dim }),
  }
  return parts, function(project) return project("q"), project("k"), project("v") end
end

---Three matrices, of which the first also makes a gate for each head's result, as Qwen3.5 has. That is a fourth value.
function qkv.gated(options, linear)
  local parts = qkv.separate(options, linear)
  parts.q = linear("q", { options.heads, options.head_dim + options.value_dim })
  return parts, function(project)
    local q, gate = unpack(tl.split(project("q"), { options.head_dim, options.value_dim }, -1))
    return q, project("k"), project("v"), gate
  end
end

---One matrix, with the heads of the queries, then those of the keys and of the values, as Phi-3 has.
function qkv.joined(options, linear)
  local heads, kv_heads = options.heads, options.kv_heads
  local parts = { qkv = linear("qkv", { heads + 2 * kv_heads, options.head_dim }) }
  return parts, function(project) return unpack(tl.split(project("qkv"), { heads, kv_heads, kv_heads }, 2)) end
end

---The same with equally many heads of each, as GPT-2 has. So tensor parallelism can split the heads of all three.
function qkv.thirds(options, linear)
  local parts = { qkv = linear("qkv", { 3, options.heads, options.head_dim }, 1) }
  return parts, function(project)
    local q, k, v = unpack(tl.split(project("qkv"), 3, 2))
    return q:squeeze(2), k:squeeze(2), v:squeeze(2)
  end
end

---One matrix as Megatron has it, with a group for each head of keys. The slots of a group are its queries, its key and
---its value: 32 heads with 8 of keys and values are 8 groups of 4 + 2 slots.
function qkv.grouped(options, linear)
  local queries = options.heads / options.kv_heads
  local parts = { qkv = linear("qkv", { options.kv_heads, queries + 2, options.head_dim }) }
  return parts, function(project)
    local function as_heads(slots) return slots:reshape { slots:size(0), slots:size(1), -1, options.head_dim } end
    return unpack(tl.tree.map(as_heads, tl.split(project("qkv"), { queries, 1, 1 }, 3)))
  end
end

return qkv
