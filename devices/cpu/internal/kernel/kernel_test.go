package kernel

import (
	"slices"
	"strings"
	"testing"
)

func TestCapChoosesLevel(t *testing.T) {
	for name, allowed := range map[string][]string{
		"":         {"avx512", "avx2", "neon", "portable"},
		"avx512":   {"avx512", "avx2", "neon", "portable"},
		"avx2":     {"avx2", "neon", "portable"},
		"neon":     {"neon", "portable"},
		"portable": {"portable"},
	} {
		want := allowed[slices.IndexFunc(allowed, func(l string) bool { return slices.Contains(Levels(), l) })]
		if got, err := capped(name); err != nil || got.name != want {
			t.Errorf("cap %q gave %s, %v; want %s", name, got.name, err, want)
		}
	}
	if got, err := capped("sse9"); got != supported[0] || err == nil || !strings.Contains(err.Error(), "sse9") {
		t.Errorf("an unknown cap gave %s, %v", got.name, err)
	}
}
