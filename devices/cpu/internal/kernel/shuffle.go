package kernel

import "slices"

type shuffleFunc = func(dst, src *byte, plan []int32, vectors, windows, ahead int)

// A Shuffle picks elements at places that are known in advance, such as those of a flipped row or of one channel of an
// image. It makes each vector of the result from a few windows, which are whole vectors of the source. That is much
// faster than the processor's gather instruction.
type Shuffle struct {
	run shuffleFunc
	// plan has, for each vector of the result, the place of each lane and then the start of each window. A partial
	// last vector is made whole by starting early, and has lastPlan.
	plan, lastPlan   []int32
	vectors, windows int

	srcBytes, dstBytes, vectorBytes int
}

// NewShuffle plans to set element i of a result to element places[i] of a source. No place is negative. It returns
// nil if the level has no such kernel, or if the places are too few or too scattered for it to pay.
func NewShuffle(places []int32, elementBytes int) *Shuffle {
	if elementBytes == 8 {
		return NewShuffle(placesOfHalves(places), 4)
	}
	run := [...]shuffleFunc{1: active.shuffle1, 2: active.shuffle2, 4: active.shuffle4}[elementBytes]
	lanes, span := active.lanes, int(slices.Max(places))+1
	if run == nil || span < lanes || len(places) < lanes {
		return nil
	}
	s := &Shuffle{
		run: run, vectors: len(places) / lanes,
		srcBytes: span * elementBytes, dstBytes: len(places) * elementBytes, vectorBytes: lanes * elementBytes,
	}
	var vectors, starts [][]int32
	for i := range CeilDiv(len(places), lanes) {
		vector := places[min(i*lanes, len(places)-lanes):][:lanes]
		vectors, starts = append(vectors, vector), append(starts, windowsOver(vector, int32(lanes), int32(span)))
		s.windows = max(s.windows, len(starts[i]))
		if s.windows > lanes/2 {
			return nil
		}
	}
	for i, vector := range vectors {
		s.plan = appendPadded(append(s.plan, vector...), starts[i], s.windows)
	}
	s.lastPlan = s.plan[s.vectors*(lanes+s.windows):]
	return s
}

func placesOfHalves(places []int32) (halves []int32) {
	for _, place := range places {
		halves = append(halves, 2*place, 2*place+1)
	}
	return halves
}

// windowsOver returns the starts of the fewest windows that cover some places and end within the span. With 4 lanes
// and a span of 10, the places {0, 3, 6, 9} take the windows at {0, 6}.
func windowsOver(places []int32, lanes, span int32) (starts []int32) {
	sorted := slices.Clone(places)
	slices.Sort(sorted)
	for _, place := range sorted {
		if len(starts) == 0 || place >= starts[len(starts)-1]+lanes {
			starts = append(starts, min(place, span-lanes))
		}
	}
	return starts
}

// appendPadded appends n items, repeating the last as often as that takes.
func appendPadded(list, items []int32, n int) []int32 {
	for i := range n {
		list = append(list, items[min(i, len(items)-1)])
	}
	return list
}

// Run fills dst from src. The two must not overlap. It prefetches the same places some bytes ahead, which may be
// outside src.
func (s *Shuffle) Run(dst, src []byte, ahead int) {
	_, _ = dst[s.dstBytes-1], src[s.srcBytes-1]
	s.run(&dst[0], &src[0], s.plan, s.vectors, s.windows, ahead)
	if len(s.lastPlan) > 0 {
		s.run(&dst[s.dstBytes-s.vectorBytes], &src[0], s.lastPlan, 1, s.windows, ahead)
	}
}
