-- A mixture of experts with one expert on each device.
-- Tokens go to their expert in an all-to-all, and come back in another.
local mesh = tl.mesh("expert=4")
local EXPERTS, TOKENS, WIDTH = mesh:size(), 32, 8
local CAPACITY = TOKENS / EXPERTS -- Room for all of a device's tokens at one expert, so none is dropped.

local function route(p, x)
  local probabilities = x:matmul(p.router):softmax()
  return tl.one_hot(probabilities:argmax(1), EXPERTS), probabilities:max(1, { keepdims = true })
end

local function expert(up, down, x) return x:matmul(up):gelu():matmul(down) end

local layouts = { router = mesh:spec("-,-"), up = mesh:spec("expert,-,-"), down = mesh:spec("expert,-,-") }
local mixture = tl.shard_map(function(p, x)
  local chosen, gate = route(p, x)
  local slots = ((chosen:cumsum(0) - 1) * chosen):sum(1):cast("i32") -- How many earlier tokens chose the same expert.
  local dispatch = tl.einsum("te,tc->tec", chosen, tl.one_hot(slots, CAPACITY))
  local arrived = tl.comm.all_to_all(tl.einsum("tec,tw->ecw", dispatch, x), "expert", 0, 1)
  local returned = tl.comm.all_to_all(expert(p.up, p.down, arrived), "expert", 1, 0)
  return gate * tl.einsum("tec,ecw->tw", dispatch, returned)
end, { layouts, mesh:spec("expert,-") }, mesh:spec("expert,-"))

-- The same function on one device, with every expert applied to every token.
local function dense(p, x)
  local chosen, gate = route(p, x)
  return gate * tl.einsum("te,etw->tw", chosen, expert(p.up, p.down, x))
end

local normal = tl.random.normal
local params = {
  router = normal { WIDTH, EXPERTS },
  up = normal { EXPERTS, WIDTH, 16 },
  down = normal { EXPERTS, 16, WIDTH },
}
local x = normal { TOKENS, WIDTH }
assert(tl.allclose(mixture(params, x), dense(params, x), { atol = 1e-4 }))

local function gradient(f) return tl.grad(function(p) return (f(p, x) ^ 2):mean() end)(params) end
local function agree(a, b) assert(tl.allclose(a, b, { rtol = 1e-4, atol = 1e-3 })) end
tl.tree.map(agree, gradient(mixture), gradient(dense))

print("The mixture and its gradients agree with a dense one.")
print(tl.simulate(mixture, params, x))
