package luavm_test

import (
	"testing"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm"
)

// TestTablesCostWhatTheyHold runs code on a table t, which must then hold less than a megabyte.
func TestTablesCostWhatTheyHold(t *testing.T) {
	const (
		fillNames   = "for i = 1, n do t['key' .. i] = i end "
		fillNumbers = "for i = 1, n do t[i] = i end "
		fillSparse  = "for i = 1, 1000 do t[i * 1000] = ('x'):rep(2e4) end "
		weakKeys    = "setmetatable(t, { __mode = 'k' }) "
	)
	for _, source := range []string{
		"for i = 1, n do t['key' .. i] = true t['key' .. i] = nil end",
		"for i = 1, n do rawset(t, -i, true) rawset(t, -i, nil) end",
		"t.name = 1 " + fillNames + "for i = n, 1, -1 do t['key' .. i] = nil end",
		fillNames + "for key in pairs(t) do t[key] = nil end",
		fillNames + "while next(t) do t[next(t)] = nil end",
		fillNumbers + "while next(t) do t[next(t)] = nil end",
		fillNumbers + "for i = 1, n do table.remove(t) end",
		fillNumbers + "for i = 1, n - 1 do t[i] = nil end",
		fillNames + "for i = 1, n - 1 do t['key' .. i] = nil end",
		"for i = 1, n do t[i] = i t[i - 100] = nil end",
		"t.name = 1 local key = { ('x'):rep(1e7) } t[key] = 1 t[key] = nil",
		"t.name = 1 local key = ('x'):rep(1e7) t[key] = 1 t[key] = nil",

		"t[20240304] = 1",
		"t[20240304] = nil",
		"t = { [20240304] = 1 }",
		"rawset(t, 20240304, 1)",
		"table.insert(t, 20240304, 1)",
		"setmetatable({}, { __newindex = t })[20240304] = 1",
		"for i = 1, 5000 do t[i * 1000] = i end",
		"for i = 1, 25 do t[2 ^ i] = i end",
		fillSparse + "for i = 1, 1000 do t[i * 1000] = true end",
		fillSparse + "for i = 1, 1000 do if i % 100 > 0 then t[i * 1000] = nil end end",

		weakKeys + "for i = 1, n do t[{}] = i end",
		"setmetatable(t, { __mode = 'v' }) for i = 1, n do t[i] = {} t['key' .. i] = {} end",
	} {
		vm := newVM(t, luavm.Options{})
		results, err := run(t.Context(), vm, `n, t = 1e5, {}
			local function kilobytes() collectgarbage() collectgarbage() return collectgarbage "count" end
			local before = kilobytes();
			(function() `+source+` end)()
			return kilobytes() - before`)
		if err != nil {
			t.Fatal(err)
		}
		if held := results[0].(lua.LNumber); held > 1024 {
			t.Errorf("%s\nholds %.0f KB", source, float64(held))
		}
	}
}

func TestAWeakTableIsClearedWithoutBeingAsked(t *testing.T) {
	for _, sandbox := range []*luavm.Sandbox{nil, {}} {
		wantResults(t, newVM(t, luavm.Options{Sandbox: sandbox}), `
			local cache, held = setmetatable({}, { __mode = "v" }), 0
			for i = 1, 2000 do cache[i] = { ("x"):rep(1e5) } end
			for _ in pairs(cache) do held = held + 1 end
			return held < 1000`, "[true]")
	}
}

func TestAWeakTableKeepsWhatOnlyGoUses(t *testing.T) {
	vm := newVM(t, luavm.Options{})
	results, err := run(t.Context(), vm, `names = setmetatable({}, { __mode = "k" })
		local kept = {}
		names[kept], names[{}] = "kept", "dropped"
		return kept`)
	if err != nil {
		t.Fatal(err)
	}
	wantResults(t, vm, "collectgarbage() local key, name = next(names) return name, next(names, key)", "[kept nil]")
	vm.State().SetGlobal("kept", results[0])
	wantResults(t, vm, "return names[kept]", "[kept]")
}
