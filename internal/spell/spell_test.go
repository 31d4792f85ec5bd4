package spell

import (
	"strings"
	"testing"
)

func TestOnlyANearNameIsSuggested(t *testing.T) {
	options, letters := []string{"spmd", "forward", "grad", "grad"}, strings.Split("abcdefghijklmnopq", "")
	for _, c := range []struct {
		name  string
		known []string
		hint  string
	}{
		{"forwrad", options, `; did you mean "forward"?`},
		{"SPMD", options, `; did you mean "spmd"?`},
		{"gradient", options, `; did you mean "grad"?`},
		{"qwen3-235b", []string{"qwen3-235b-a22b", "qwen3-32b"}, `; did you mean "qwen3-235b-a22b"?`},
		{"backward", options, "; choose from forward, grad, spmd"},
		{"z", letters, ""},
		{"z", nil, ""},
	} {
		if got := Unknown("key", c.name, c.known).Error(); got != `unknown key "`+c.name+`"`+c.hint {
			t.Errorf("got %s, want the hint %q", got, c.hint)
		}
	}
}
