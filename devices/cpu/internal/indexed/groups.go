package indexed

import (
	"context"
	"math/bits"
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/workers"
)

// A link joins a row of the updates to a row of the table. Links sort by the second, and then by the first.
type link uint64

func newLink(tableRow, updateRow int) link { return link(tableRow)<<32 | link(updateRow) }
func (k link) tableRow() int               { return int(k >> 32) }
func (k link) updateRow() int              { return int(uint32(k)) }

// addByGroups sorts the indices. If all matrices and columns share them, it does so once, and the tasks share the
// groups.
func (s *addition[T, Total]) addByGroups(ctx context.Context, t workers.Threads) error {
	if s.PerOuter || s.PerInner {
		return split.Boxes(ctx, t, split.Whole(s.Outer, 1, s.Inner), 2*s.cost(), s.sortAndAdd)
	}
	budget, _ := t.(limit.Memory)
	return limit.Run(ctx, budget, func(guard *limit.Guard) error {
		memory, room := borrow[link](guard, 2*s.Count)
		defer memory.Release()
		links := s.sortedLinks(guard, room, s.indices, 1)
		if len(links) == 0 {
			return nil
		}
		whole := split.Whole(s.Outer, len(links), s.Inner)
		return split.Boxes(ctx, t, whole, s.cost(), func(guard *limit.Guard, box split.Box) {
			memory, totals := zeros[Total](guard, box.Cols.Len())
			defer memory.Release()
			own := links[groupFrom(links, box.Rows.Lo):groupFrom(links, box.Rows.Hi)]
			for outer := box.Outer.Lo; outer < box.Outer.Hi; outer++ {
				s.addGroups(guard, totals, own, outer, box.Cols.Lo)
			}
		})
	})
}

// groupFrom returns where the first group starts that does not start before a position.
func groupFrom(links []link, position int) int {
	if position == 0 {
		return 0
	}
	start, _ := slices.BinarySearch(links, newLink(links[position-1].tableRow()+1, 0))
	return start
}

// sortAndAdd is a task whose matrices or columns have indices of their own.
func (s *addition[T, Total]) sortAndAdd(guard *limit.Guard, box split.Box) {
	width, indexStride := box.Cols.Len(), 1
	if s.PerInner {
		width, indexStride = 1, s.Inner
	}
	forLinks, room := borrow[link](guard, 2*s.Count)
	defer forLinks.Release()
	forTotals, totals := zeros[Total](guard, width)
	defer forTotals.Release()
	for outer := box.Outer.Lo; outer < box.Outer.Hi; outer++ {
		for col := box.Cols.Lo; col < box.Cols.Hi; col += width {
			indices := s.indicesOf(s.indices, outer)
			if s.PerInner {
				indices = indices[col:]
			}
			s.addGroups(guard, totals, s.sortedLinks(guard, room, indices, indexStride), outer, col)
		}
	}
}

// addGroups adds to one matrix of the table, in as many columns from the given one as there are totals.
func (s *addition[T, Total]) addGroups(guard *limit.Guard, totals []Total, links []link, outer, col int) {
	table, updates := matrix(s.Layout, s.table, outer, s.Size)[col:], matrix(s.Layout, s.updates, outer, s.Count)[col:]
	width := len(totals)
	placeOf := func(k link) []T { return table[k.tableRow()*s.Inner:][:width] }
	updateOf := func(k link) []T { return updates[k.updateRow()*s.Inner:][:width] }
	startsGroup := true
	for i, k := range links {
		guard.Work(width)
		if i+rowsAhead < len(links) {
			prefetchRow(updateOf(links[i+rowsAhead]))
		}
		endsGroup := i+1 == len(links) || links[i+1].tableRow() != k.tableRow()
		switch {
		case startsGroup && endsGroup && width < shortRow:
			accumulate(placeOf(k), updateOf(k))
		case startsGroup && endsGroup:
			s.add(placeOf(k), updateOf(k))
		default:
			s.accumulate(totals, updateOf(k))
			if endsGroup {
				s.drain(totals, placeOf(k))
			}
		}
		startsGroup = endsGroup
	}
}

// sortedLinks links each of Count indices that is in the table. Room has twice that many elements.
func (l *Layout) sortedLinks(guard *limit.Guard, room []link, indices []int32, stride int) []link {
	links := room[:0]
	for start, length := range guard.Chunks(l.Count) {
		for i := start; i < start+length; i++ {
			if row, ok := l.row(indices[i*stride]); ok {
				links = append(links, newLink(row, i))
			}
		}
	}
	const manyLinks = 64 // From here a radix sort beats one that compares.
	if len(links) < manyLinks {
		slices.Sort(links)
		return links
	}
	spare := room[l.Count:][:len(links)]
	for shift := 0; shift < bits.Len(uint(l.Size-1)); shift += 8 {
		sortByByte(guard, spare, links, shift)
		links, spare = spare, links
	}
	return links
}

// sortByByte is a stable counting sort by one byte of the table's row.
func sortByByte(guard *limit.Guard, to, from []link, shift int) {
	var next [256]int // first how many links have each byte, and then where the next of them goes
	for start, length := range guard.Chunks(len(from)) {
		for _, k := range from[start:][:length] {
			next[byte(k.tableRow()>>shift)]++
		}
	}
	before := 0
	for digit, count := range next {
		next[digit], before = before, before+count
	}
	for start, length := range guard.Chunks(len(from)) {
		for _, k := range from[start:][:length] {
			place := &next[byte(k.tableRow()>>shift)]
			to[*place] = k
			*place++
		}
	}
}
