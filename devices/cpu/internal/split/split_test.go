package split

import (
	"testing"

	"github.com/tlua/tlua/internal/workers"
)

func TestRangesAreContiguousAndBalanced(t *testing.T) {
	for count := range 200 {
		for tasks := 1; tasks < 40; tasks++ {
			end, made, shortest, longest := 0, 0, count, 0
			Ranges(workers.Serial, count, tasks, func(lo, hi int) {
				if lo != end {
					t.Fatalf("%d in %d tasks: a range starts at %d, want %d", count, tasks, lo, end)
				}
				end, made, shortest, longest = hi, made+1, min(shortest, hi-lo), max(longest, hi-lo)
			})
			if end != count || made > tasks || longest > 2*shortest {
				t.Fatalf("%d in %d tasks: got %d ranges of %d to %d, ending at %d", count, tasks, made, shortest,
					longest, end)
			}
		}
	}
}
