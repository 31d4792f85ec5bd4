package loop

import (
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
)

// termInfo says when a term is needed, in instructions, and where its elements are.
type termInfo struct {
	size              int // of one element
	defined, lastRead int // the live range
	// register numbers a tile of scratch memory. It is -1 if the term lies in an operand.
	register int
	// inOperand says that an access points the term at its operand, and nothing is copied.
	inOperand bool
	// pinned says that the register holds the term for as long as the loop runs.
	pinned bool
}

// allocate gives each term a register, unless it can lie in an operand. This is a linear scan: in
// exp(x * y) + z on contiguous operands, the product takes register 0, exp works in place there, and the
// sum goes straight to the result.
func (l *Loop) allocate() {
	l.placeInOperands()
	var free []int
	take := func(t *termInfo) {
		if last := len(free) - 1; last >= 0 {
			t.register, free = free[last], free[:last]
		} else {
			t.register = l.registers
			l.registers++
		}
		l.registerSize = max(l.registerSize, kernel.CeilDiv(l.tile.size(), lineBytes)*lineBytes*t.size)
	}
	// A load is skipped when it would repeat the last, so its register is not shared.
	for _, a := range l.accesses {
		t := &l.terms[a.term]
		if a.isLoad() && !t.inOperand {
			t.pinned = true
			take(t)
		}
	}
	if r := l.reduction; r != nil {
		take(&l.terms[r.accumulator])
		take(&l.terms[r.folded])
	}
	for at, in := range l.code {
		dst := &l.terms[in.dst]
		// release frees the arguments that die here: those with elements of dst's size, or else the others.
		release := func(sameSize bool) {
			for i, arg := range in.args {
				t := &l.terms[arg]
				diesHere := t.lastRead == at && t.register >= 0 && !t.pinned
				isRepeat := slices.Contains(in.args[:i], arg)
				if diesHere && !isRepeat && (t.size == dst.size) == sameSize {
					free = append(free, t.register)
				}
			}
		}
		release(true) // A routine can work in place only on elements of one size.
		if !dst.inOperand {
			take(dst)
		}
		release(false)
	}
}

// placeInOperands lets each term lie in at most one operand, where its tiles are contiguous.
func (l *Loop) placeInOperands() {
	for i := range l.accesses {
		a := &l.accesses[i]
		t := &l.terms[a.term]
		a.direct = a.direct && !t.inOperand && !a.reduces
		t.inOperand = t.inOperand || a.direct
		copiedOut := a.write && !a.direct
		if copiedOut || a.reduces {
			t.lastRead = len(l.code)
		}
		switch {
		case a.direct:
			l.direct = append(l.direct, i)
		case copiedOut:
			l.stores = append(l.stores, i)
		case a.isLoad():
			l.loads = append(l.loads, i)
		}
	}
}

// Overwritable returns the slots that the loop has finished reading, element for element, by the
// time it stores to the given one. The two may be the same memory.
func (l *Loop) Overwritable(slot int) []int {
	out := l.accesses[slices.IndexFunc(l.accesses, func(a access) bool { return a.Slot == slot })]
	var slots []int
	for _, in := range l.accesses {
		sameLayout := in.size == out.size && in.Offset == out.Offset && slices.Equal(in.Strides, out.Strides)
		readBeforeStore := l.terms[in.term].lastRead <= l.terms[out.term].defined
		if in.isLoad() && sameLayout && readBeforeStore {
			slots = append(slots, in.Slot)
		}
	}
	return slots
}
