package op

import (
	"math"
	mathbits "math/bits"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/tensor"
)

// sortKeys reads elements of any dtype as unsigned integers that ascend in the order that is wanted.
type sortKeys struct {
	x *tensor.Tensor
	// flip has every bit of a key set if the order is descending.
	flip uint64
	nan  uint64

	floats []float64
	ints   []int64
	keys   []uint64
}

// hasShortKeys reports whether the keys of a dtype fit in 32 bits.
func hasShortKeys(d tensor.DType) bool { return d.Size() <= 4 }

// newSortKeys prepares to read lines of a length. NaN is the largest element.
func newSortKeys(x *tensor.Tensor, length int, descending bool) *sortKeys {
	largest := uint64(math.MaxUint64)
	if hasShortKeys(x.DType()) {
		largest = math.MaxUint32
	}
	k := &sortKeys{x: x, nan: largest, keys: newChunk[uint64](length)}
	if descending {
		k.flip, k.nan = largest, 0
	}
	if x.DType().IsFloat() {
		k.floats = newChunk[float64](length)
	} else {
		k.ints = newChunk[int64](length)
	}
	return k
}

// read returns the keys of a chunk. The next call overwrites them.
func (k *sortKeys) read(start, step, length int) []uint64 {
	d, keys := k.x.DType(), k.keys[:length]
	if d == tensor.F32 {
		k.readFloat32s(keys, start, step)
		return keys
	}
	if d.IsFloat() {
		tensor.Load(k.floats[:length], k.x, start, step)
		short := hasShortKeys(d)
		for i, x := range k.floats[:length] {
			keys[i] = floatKey(x, short) ^ k.flip
			if math.IsNaN(x) {
				keys[i] = k.nan
			}
		}
		return keys
	}
	var bias uint64 // It takes the least integer to 0.
	if !d.IsUnsigned() {
		bias = 1 << (8*d.Size() - 1)
	}
	tensor.Load(k.ints[:length], k.x, start, step)
	for i, x := range k.ints[:length] {
		keys[i] = (uint64(x) + bias) ^ k.flip
	}
	return keys
}

// readFloat32s is [floatKey] straight from the bits, for the dtype that is sorted most.
func (k *sortKeys) readFloat32s(keys []uint64, start, step int) {
	const middle, infinity = 1 << 31, 0x7f800000
	elements := tensor.Data[uint32](k.x)
	for i := range keys {
		bits := elements[start+i*step]
		magnitude, negative := bits&^middle, -(bits >> 31)
		keys[i] = uint64(middle+(magnitude^negative)-negative) ^ k.flip
		if magnitude > infinity {
			keys[i] = k.nan
		}
	}
}

// floatKey counts up or down from the middle by the bits of the magnitude, which ascend as it does. Short keys of
// -1, ±0 and 1 are 0x40800000, 0x80000000 and 0xbf800000.
func floatKey(x float64, short bool) uint64 {
	middle, bits := uint64(1<<63), math.Float64bits(x)
	negative := -(bits >> 63) // A mask, since a branch on the sign would be mispredicted half the time.
	if short {
		middle, bits = 1<<31, uint64(math.Float32bits(float32(x)))
	}
	magnitude := bits &^ middle
	return middle + (magnitude ^ negative) - negative
}

// keyed is an element of a line: its key, and its index.
type keyed[K uint32 | uint64] struct{ key, index K }

// longLine is the length from which a radix sort beats one that compares every pair.
const longLine = 48

// stableSort sorts a line by its keys, with as much spare room as it takes itself. Long keys are sorted by their upper
// halves first. Those seldom tie, so most need no pass over their lower halves.
func stableSort[K uint32 | uint64](guard *limit.Guard, line, spare []keyed[K]) {
	const half = 32
	switch hasLongKeys := uint64(^K(0))>>half != 0; {
	case len(line) < longLine:
		sortByRank(guard, line, spare)
	case !hasLongKeys:
		radixSort(guard, line, spare, 0)
	default:
		radixSort(guard, line, spare, half)
		for start, end := 0, 0; start < len(line); start = end {
			for end < len(line) && uint64(line[end].key^line[start].key)>>half == 0 {
				guard.Work(1)
				end++
			}
			if ties := line[start:end]; len(ties) >= longLine {
				radixSort(guard, ties, spare, 0)
			} else if len(ties) > 1 {
				sortByRank(guard, ties, spare)
			}
		}
	}
}

// sortByRank counts the elements that come before each. It has no branch to mispredict.
func sortByRank[K uint32 | uint64](guard *limit.Guard, line, spare []keyed[K]) {
	guard.Work(len(line))
	var ranks [longLine]int
	for i, element := range line {
		rank := i
		for j, earlier := range line[:i] {
			_, overtakes := mathbits.Sub64(uint64(element.key), uint64(earlier.key), 0)
			ranks[j] += int(overtakes)
			rank -= int(overtakes)
		}
		ranks[i] = rank
	}
	for i, element := range line {
		spare[ranks[i]] = element
	}
	copy(line, spare)
}

// radixSort is a stable sort by 32 bits of the keys, from a shift up. It takes a byte at a time, the lowest first, and
// moves the line to and from spare.
func radixSort[K uint32 | uint64](guard *limit.Guard, line, spare []keyed[K], shift uint) {
	shift %= 64 // It is less, but now the compiler knows.
	var counts [4]histogram
	for start, length := range guard.Chunks(len(line)) {
		for _, element := range line[start : start+length] {
			digits := uint64(element.key) >> shift
			counts[0][byte(digits)]++
			counts[1][byte(digits>>8)]++
			counts[2][byte(digits>>16)]++
			counts[3][byte(digits>>24)]++
		}
	}
	from, to := line, spare[:len(line)]
	for i := range counts {
		byteShift := shift + 8*uint(i)
		if allAlike := counts[i][byte(from[0].key>>byteShift)] == len(from); !allAlike {
			sortByByte(guard, to, from, byteShift, &counts[i])
			from, to = to, from
		}
	}
	for start, length := range guard.Chunks(len(line)) {
		copy(line[start:start+length], from[start:])
	}
}

// A histogram has how many keys have each value of a byte.
type histogram [256]int

// sortByByte is a counting sort by the byte at a shift. It turns the counts into the places where the next keys go.
func sortByByte[K uint32 | uint64](guard *limit.Guard, to, from []keyed[K], shift uint, counts *histogram) {
	before := 0
	for digit, count := range counts {
		counts[digit] = before
		before += count
	}
	for start, length := range guard.Chunks(len(from)) {
		dealByByte(to, from[start:start+length], shift, counts)
	}
}

// dealByByte is kept out of line, so that its few values all stay in registers.
//
//go:noinline
func dealByByte[K uint32 | uint64](to, from []keyed[K], shift uint, next *histogram) {
	for _, element := range from {
		digit := byte(uint64(element.key) >> (shift % 64))
		place := next[digit]
		to[place], next[digit] = element, place+1
	}
}

// sortLines is the kernel of [ArgSort]. It holds at most twice Count elements of a line. Whenever they fill up it
// sorts them and drops the worse half, and from then on it passes over those that are no better than the last.
func sortLines[K uint32 | uint64](guard *limit.Guard, o ArgSort, out, x *tensor.Tensor) {
	if out.Shape().Size() == 0 {
		return
	}
	size := x.Shape()[o.Axis]
	keys, indices := newSortKeys(x, size, o.Descending), newChunk[int64](o.Count)
	room := limit.Make[keyed[K]](guard, min(size, 2*o.Count))
	spare := limit.Make[keyed[K]](guard, len(room))
	keepBest := func(candidates []keyed[K]) []keyed[K] {
		stableSort(guard, candidates, spare)
		return candidates[:o.Count]
	}
	eachLine(x.Shape(), o.Axis, o.Count, func(first, step, into int) {
		best, dropped := room[:0], false
		for start, length := range guard.Chunks(size) {
			for i, key := range keys.read(first+start*step, step, length) {
				if len(best) == len(room) {
					best, dropped = keepBest(best), true
				}
				if !dropped || K(key) < best[o.Count-1].key {
					best = append(best, keyed[K]{K(key), K(start + i)})
				}
			}
		}
		best = keepBest(best)
		for start, length := range guard.Chunks(o.Count) {
			for i := range length {
				indices[i] = int64(best[start+i].index)
			}
			tensor.Store(out, into+start*step, step, indices[:length])
		}
	})
}
