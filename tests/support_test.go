package tests

import (
	"testing"

	"github.com/tlua/tlua"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open returns a runtime that is closed when the test ends.
func open(t testing.TB, options ...tlua.Option) *tlua.Runtime {
	rt, err := tlua.New(options...)
	must(t, err)
	t.Cleanup(func() { must(t, rt.Close()) })
	return rt
}

func run(t testing.TB, rt *tlua.Runtime, source string, args ...any) []any {
	t.Helper()
	results, err := rt.Run(t.Context(), "test.lua", source, args...)
	must(t, err)
	return results
}
