package bindings_test

import (
	"fmt"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/bindings"
)

func TestConditionsOnAHostsOwnState(t *testing.T) {
	const sorted = "local list = { T(2), T(3), T(1) } table.sort(list, tl.lt) return tl.stack(list):totable()"
	for source, want := range map[string]string{
		"if T(-1):gt(0) then return 1 end return 0":                    "[0]",
		"return not T(false), T(0) == 0, 1 ~= T(1)":                    "[true true false]",
		"return T { false } and 1 or 0, assert(T { false }) ~= nil":    "[1 true]",
		"return coroutine.wrap(function() return not T(false) end)()":  "[true]",
		"assert(T { 1 }:eq(2):all(), 'unequal')":                       "unequal",
		"assert(T { 1, 2 }:eq(2))":                                     "add :all() or :any()",
		"tl.jit(function(x) while x:gt(0) do x = x - 1 end end)(T(1))": "tl.while_loop",
		sorted: "[[1 2 3]]",
	} {
		L := lua.NewState()
		chunk, err := bindings.Load(L, "case", "local T = tl.tensor "+source) // Before Open, which must not matter.
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(openOn(t, L, bindings.Options{}).Run(t.Context(), chunk)); !strings.Contains(got, want) {
			t.Errorf("%s\ngot %s, want %s", source, got, want)
		}
	}
}
