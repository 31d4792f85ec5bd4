package tests

import (
	"strings"
	"testing"

	"github.com/tlua/tlua"
)

// notations reads a text in each of the small notations. What is accepted is used, and must read back as it prints.
const notations = `
local mesh = tl.mesh("x=2,y=3")
local a, b = tl.abstract({ 4, 6 }, "f32", mesh:spec("x,-")), tl.abstract({ 6, 6 }, "f32", mesh:spec("-,y"))
local function same(first, second) assert(first == second, "internal error: it does not read back") end
local function reprint(text) return tostring(assert(loadstring(text), "internal error: it prints no Lua")()) end
local readers = {
  mesh = function(text)
    local read = tl.mesh(text)
    local _, again = pcall(tl.mesh, tostring(read))
    same(read, again)
  end,
  spec = function(text) return b:shard(mesh:spec(text)) end,
  einsum = function(text)
    local _, commas = text:gsub(",", "")
    local function total(x) return tl.einsum(text, unpack({ x, x, x }, 1, commas + 1)):sum() end
    return tl.grad(total)(tl.ones { 2, 2 })
  end,
  factors = function(text)
    return tl.spmd.infer(tl.define_op("op", { forward = tl.matmul, spmd = tl.spmd.factors(text) }), a, b)
  end,
  plan = function(text)
    local ops = { { "neg", text .. "->" .. text } }
    local printed = tostring(tl.load_plan { version = 1, mesh = mesh, args = { text }, ops = ops })
    same(printed, reprint(printed))
  end,
  backend = function(text) return tl.backend(text):count() end,
  topology = function(text) return tl.cluster { chip = "tpu_v5p", topology = text }:count() end,
  device = function(text)
    local domains = tl.domains()
    return domains:device(domains:for_device(text)), tl.ones {}:to(text)
  end,
  path = function(text) return tl.tree.flatten(tl.tree.unflatten { [text] = 1, ["a.0"] = 2 }) end,
  index = function(text) return tl.ones { 2, 3, 4 }[tl.json.decode(text)] end,
}
function read(text)
  local outcomes = {}
  for name, reader in pairs(readers) do
    local ok, problem = pcall(reader, text)
    outcomes[name] = ok or problem
  end
  return outcomes
end`

func FuzzNotations(f *testing.F) {
	rt := open(f, tlua.WithMemoryLimit(256<<20))
	run(f, rt, notations)
	for name, text := range map[string]string{
		"mesh": "dp=2, tp=4", "spec": "-,x*y", "einsum": "...i,ij->j...", "factors": "... k, k n -> ... n",
		"plan": "[x,-] pending sum over y", "backend": "tpu_v5p_2x2x4", "topology": "4x4x8", "device": "cpu:0",
		"path": "a.1.b", "index": "[0, [1, -1], [3, 0, -2]]",
	} {
		outcomes, err := rt.Call(f.Context(), "read", text)
		must(f, err)
		if outcome := outcomes[0].(map[string]any)[name]; outcome != true {
			f.Errorf("the %s %q is refused: %v", name, text, outcome)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		outcomes, err := rt.Call(t.Context(), "read", text)
		must(t, err)
		for name, outcome := range outcomes[0].(map[string]any) {
			if message, failed := outcome.(string); failed && strings.Contains(message, "internal error: ") {
				t.Errorf("as %s: %s", name, message)
			}
		}
	})
}
