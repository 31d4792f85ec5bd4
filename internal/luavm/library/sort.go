package library

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
	"github.com/tlua/tlua/internal/luavm/tables"
)

// sorter is a median-of-three quicksort. It makes the comparisons that PUC
// makes, so equal elements end up in the same order.
type sorter struct {
	state *lua.LState
	table *lua.LTable
	less  func(a, b lua.LValue) bool
}

func (l *Library) sort(L *lua.LState) int {
	t, compare := check[*lua.LTable](L, 1), optional(L, 2, check[*lua.LFunction], nil)
	less := func(a, b lua.LValue) bool {
		l.machine.Spend(L, 1)
		if compare == nil {
			return machine.Less(L, a, b)
		}
		return machine.IsTrueAnswer(L, machine.Call1(L, compare, a, b))
	}
	l.machine.BeforeChange(t)
	s := sorter{state: L, table: t, less: less}
	s.sort(1, tables.Length(t))
	return 0
}

func (s *sorter) at(i int) lua.LValue { return tables.At(s.table, i) }

func (s *sorter) swap(i, j int) {
	a, b := s.at(i), s.at(j)
	tables.SetAt(s.table, i, b)
	tables.SetAt(s.table, j, a)
}

// order swaps two elements if the second is less, and reports whether it did.
func (s *sorter) order(i, j int) bool {
	if !s.less(s.at(j), s.at(i)) {
		return false
	}
	s.swap(i, j)
	return true
}

func (s *sorter) sort(low, high int) {
	for low < high {
		middle := (low + high) / 2
		// Order the first, middle and last elements, which leaves their median in the middle.
		s.order(low, high)
		if high-low == 1 {
			return
		}
		if !s.order(low, middle) {
			s.order(middle, high)
		}
		if high-low == 2 {
			return
		}
		// Recursing into the smaller side bounds the depth.
		pivot := s.partition(low, middle, high)
		if pivot-low < high-pivot {
			s.sort(low, pivot-1)
			low = pivot + 1
		} else {
			s.sort(pivot+1, high)
			high = pivot - 1
		}
	}
}

// partition splits the range around the element at middle and returns its new place.
func (s *sorter) partition(low, middle, high int) int {
	pivot := s.at(middle)
	s.swap(middle, high-1)
	for left, right := low+1, high-2; ; left, right = left+1, right-1 {
		for ; s.less(s.at(left), pivot); left++ {
			s.checkInside(left <= high)
		}
		for ; s.less(pivot, s.at(right)); right-- {
			s.checkInside(right >= low)
		}
		if right < left {
			s.swap(high-1, left)
			return left
		}
		s.swap(left, right)
	}
}

// checkInside catches a comparator that contradicts itself, and so lets a scan run off the range.
func (s *sorter) checkInside(inside bool) {
	if !inside {
		machine.Errorf(s.state, "invalid order function for sorting")
	}
}
