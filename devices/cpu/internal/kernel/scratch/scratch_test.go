package scratch

import (
	"reflect"
	"testing"
)

func TestSlicesAreAlignedAndDisjoint(t *testing.T) {
	for _, lengths := range [][]int{{0}, {1, 1}, {16}, {17, 0, 15}, {1000, 24}, {1 << 16, 1}} {
		b := Get(lengths...)
		var end uintptr
		for _, n := range lengths {
			s := b.Take(n)
			start := reflect.ValueOf(s).Pointer()
			if len(s) != n || n > 0 && (start%(4*Line) != 0 || start < end) {
				t.Errorf("taking %d of %v gave %d at %#x, after %#x", n, lengths, len(s), start, end)
			}
			end = max(end, start+uintptr(4*n))
		}
		b.Release()
	}
}

func TestStrideIsAnOddNumberOfLines(t *testing.T) {
	for n, want := range map[int]int{1: 16, 16: 16, 17: 48, 48: 48, 64: 80, 1024: 1040} {
		if got := Stride(n); got != want {
			t.Errorf("Stride(%d) = %d, want %d", n, got, want)
		}
	}
}
