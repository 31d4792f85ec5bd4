package plan

import (
	"slices"
	"testing"

	"github.com/tlua/tlua/internal/list"
)

func TestFindRepeats(t *testing.T) {
	for matmuls, want := range map[string][]int{
		"eabcdabcdh":       {0, 1, 2, 3, 4, 1, 2, 3, 4, 9},
		"abcdabcdwxyzwxyz": {0, 1, 2, 3, 0, 1, 2, 3, 8, 9, 10, 11, 8, 9, 10, 11},
		"aaaaaa":           {0, 1, 0, 1, 0, 1}, // Thin layers go in pairs.
		"qqqo":             {0, 1, 2, 3},       // These may be the projections of one layer.
	} {
		var signatures [128]signature
		items := list.Map([]byte(matmuls), func(letter byte) *signature { return &signatures[letter] })
		got := list.Range(0, len(items))
		findRepeats(t.Context(), items, got)
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", matmuls, got, want)
		}
	}
}
