package tests

import (
	"fmt"
	"testing"

	"github.com/tlua/tlua"
)

// scaleFixtures makes the inputs of the scripts of BenchmarkScale.
const scaleFixtures = `
function chain(n) -- of n ops, none of which can be left out or shared
  return function(x)
    local y = x
    for _ = 1, n / 4 do y = (y:matmul(x) * y + x):tanh() end
    return y:sum()
  end
end
function tensors(n)
  local all = {}
  for i = 1, n do all["w" .. i] = tl.full({ 2 }, i % 7) end
  return all
end
function lines(n, format)
  local all = {}
  for i = 1, n do all[i] = format:format(i, i, i) end
  return table.concat(all, "\n")
end
function save_model(layers)
  local matrix, vector = tl.ones { 2, 2 }, tl.ones { 2 }
  local weights = { ["model.embed_tokens"] = matrix, ["model.norm"] = vector, lm_head = matrix }
  for i = 0, layers - 1 do
    weights["model.layers." .. i] = {
      self_attn = { q_proj = matrix, k_proj = matrix, v_proj = matrix, o_proj = matrix }, input_layernorm = vector,
      mlp = { up_proj = matrix, gate_proj = matrix, down_proj = matrix }, post_attention_layernorm = vector,
    }
  end
  tl.save(folder .. "/model.safetensors", tl.tree.map(function(w) return { weight = w } end, weights))
  local file = io.open(folder .. "/config.json", "w")
  file:write(tl.json.encode {
    model_type = "llama", num_hidden_layers = layers, hidden_size = 2, intermediate_size = 2,
    num_attention_heads = 1, vocab_size = 2,
  })
  file:close()
end
x = tl.ones { 4, 4 }
sharded = x:shard(tl.mesh("a=2"):spec("a,-"))`

// BenchmarkScale runs each script at a usual size n and at ten times that. Time and bytes should grow no more than
// tenfold.
func BenchmarkScale(b *testing.B) {
	for _, c := range []struct {
		name          string
		usual         int
		before, timed string
	}{
		{"jit", 2000, "", "tl.jit(chain(n))(x)"},
		{"grad", 2000, "", "tl.jit(tl.grad(chain(n)))(x)"},
		{"checkpoint", 2000, "", "tl.jit(tl.grad(tl.checkpoint(chain(n))))(x)"},
		{"elementwise", 2000, "", `tl.jit(tl.grad(function(y) for _ = 1, n / 2 do y = y:sin() * y end
			return y:sum() end))(x)`},
		{"sharded", 2000, "", "tl.jit(tl.grad(chain(n)))(sharded)"},
		{"simulate", 2000, "", "tl.simulate(tl.grad(chain(n)), sharded)"},
		{"plan", 200, "", "tl.plan(chain(n), { x }, { mesh = 'a=2' })"},
		{"export", 2000, "", "tl.trace(chain(n), sharded):stablehlo()"},
		{"import", 2000, "text = tl.trace(chain(n), sharded):stablehlo()", "tl.stablehlo.parse(text)"},
		{"parameters", 300, "p, opt = tensors(n), tl.optim.adamw { lr = 1, clip = 1 } state = opt:init(p)",
			"tl.jit(opt.update)(opt, p, p, state)"},
		{"simulated parameters", 300, "p, opt = tensors(n), tl.optim.adamw { lr = 1, clip = 1 } state = opt:init(p)",
			"tl.simulate(opt.update, opt, p, p, state)"},
		{"concat", 1000, "p = tl.tree.leaves(tensors(n))",
			"tl.jit(tl.grad(function(p) return tl.concat(p, 0):sin():sum() end))(p)"},
		{"split", 1000, "p = tl.ones { n }",
			"tl.jit(tl.grad(function(p) return tl.optim.global_norm(p:split(n, 0)) end))(p)"},
		{"tree", 2000, "p = tensors(n)", "tl.tree.unflatten(tl.tree.flatten(tl.tree.map(type, p, p)))"},
		{"npy", 1e6, "p = tl.ones { n }", "tl.save(folder .. '/a.npy', p) tl.load(folder .. '/a.npy')"},
		{"npz", 1000, "p = tensors(n)", "tl.save(folder .. '/a.npz', p) tl.load(folder .. '/a.npz')"},
		{"safetensors", 2000, "p = tensors(n) attr = tl.tree.map(function() return tl.mesh('a=2'):spec('a') end, p)",
			"tl.save(folder .. '/a.safetensors', p) tl.load(folder .. '/a.safetensors', { attr = attr })"},
		{"model", 40, "save_model(n)", "tl.models.load(folder)"},
		{"json", 2000, "p = tl.tree.map(tl.ones({}).shape, tensors(n))", "tl.json.decode(tl.json.encode(p))"},
		{"statements", 2000, "text = lines(n, 'if x%d then y = %d.5 .. \"s%d\" end')", "assert(loadstring(text))"},
		{"functions", 2000, "text = lines(n, 'function f%d(a) return a + %d, %d end')", "assert(loadstring(text))"},
		{"constructor", 2000, "text = 'return {' .. lines(n, 'k%d = %d.5, %d,') .. '}'", "assert(loadstring(text))()"},
		{"estimate", 512, "", `tl.estimate { model = 'llama3-70b', backend = 'h100_' .. n, seq = 8192,
			global_batch = n, tp = 8, fsdp = n / 8 }`},
		{"huge estimate", 51200, "",
			`tl.estimate { model = 'llama3-70b', backend = 'h100_' .. n, seq = 8192, global_batch = n,
				tp = 8, fsdp = n / 8 }`},
		{"context", 512, "", `tl.estimate { model = 'gpt2', backend = 'h100_' .. n, seq = 64 * n,
			global_batch = 1, cp = n }`},
		{"reshard", 512, "m = tl.mesh('a=' .. n) p = tl.abstract({ n, n }, 'f32', m:spec('a,-'))",
			"tl.simulate(tl.shard, p, m:spec('-,a'))"},
		{"devices", 32, "p = tl.ones { n, 4 }:shard(tl.mesh('a=' .. n):spec('a,-'))",
			"tl.jit(function(p) return p - p:sum(0) end)(p)"},
	} {
		for _, n := range []int{c.usual, 10 * c.usual} {
			b.Run(fmt.Sprint(c.name, "/", n), func(b *testing.B) {
				rt := open(b, tlua.WithThreads(1))
				run(b, rt, "n, folder = ... "+scaleFixtures+" "+c.before, n, b.TempDir())
				for b.ReportAllocs(); b.Loop(); {
					run(b, rt, c.timed)
				}
			})
		}
	}
}
