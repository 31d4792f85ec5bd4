package op

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tlua/tlua/internal/list"
)

func TestFirstInOrderEqualsAStableSort(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for n := range 80 {
		want := list.Range(0, n)
		keys := list.Map(want, func(int) int { return r.IntN(20) })
		slices.SortStableFunc(want, func(i, j int) int { return keys[i] - keys[j] })
		for count := range n + 1 {
			got := firstInOrder(count, n, func(i, j int) int { return cmp.Or(keys[i]-keys[j], i-j) })
			if !slices.Equal(got, want[:count]) {
				t.Fatalf("the first %d of %v are %v, want %v", count, keys, got, want[:count])
			}
		}
	}
}
