package kernel

// Padding is the place of an element that a [Gather] sets to zero.
const Padding = -1

type gatherFunc = func(
	dst, src []float32, picks []int32, starts, targets []int, vectors, planes, dstStride, srcStride int,
)

// A Gather picks the elements at the same places from each of many planes, as a convolution does from each channel.
// It makes a vector of the result from a few windows, which are whole vectors of the plane.
type Gather[T Element] struct {
	length, span int // of the result, and of the plane up to its last place
	// places is nil if there are windows.
	places []int

	// Window i starts at lane starts[i] of the plane. For each lane of a vector, picks has the lane of the window that
	// it takes, or -1. The first windows are one for each vector. The others go to the vectors at the targets.
	picks           []int32
	starts, targets []int
}

// NewGather plans to set element i of a result to element places[i] of a plane. The places are [WholeVectors].
func NewGather[T Element](places []int) *Gather[T] {
	g := &Gather[T]{length: len(places)}
	for _, place := range places {
		g.span = max(g.span, place+1)
	}
	fillsAWindow := g.span*lanesOf[T]() >= active.lanes
	if active.gatherWindows == nil || !fillsAWindow || !g.planWindows(places) {
		*g = Gather[T]{length: g.length, span: g.span, places: places}
	}
	return g
}

// planWindows reports whether the windows are few enough to beat a loop over the elements.
func (g *Gather[T]) planWindows(places []int) bool {
	lanes, perElement := active.lanes, lanesOf[T]()
	left := make([]int, len(places)*perElement) // the lanes that no window has given yet
	for i := range left {
		left[i] = Padding
		if place := places[i/perElement]; place != Padding {
			left[i] = place*perElement + i%perElement
		}
	}
	for target := 0; target < len(left); target += lanes {
		g.addWindow(left[target:][:lanes])
	}
	// Each round gives a vector one more window, so that no window waits for the one before it.
	for planned := 0; planned < len(g.starts); {
		planned = len(g.starts)
		for target := 0; target < len(left); target += lanes {
			if vector := left[target:][:lanes]; lowestPlace(vector) != Padding {
				g.addWindow(vector)
				g.targets = append(g.targets, target)
			}
		}
	}
	return 2*len(g.starts) <= len(places)
}

// addWindow adds the window at the lowest place of a vector, and strikes off the places that it covers.
func (g *Gather[T]) addWindow(vector []int) {
	lastStart := g.span*lanesOf[T]() - len(vector)
	start := min(max(lowestPlace(vector), 0), lastStart)
	g.starts = append(g.starts, start)
	for i, place := range vector {
		pick := int32(-1)
		if place != Padding && place < start+len(vector) {
			pick, vector[i] = int32(place-start), Padding
		}
		g.picks = append(g.picks, pick)
	}
}

// lowestPlace returns Padding if there is no other.
func lowestPlace(places []int) int {
	lowest := Padding
	for _, place := range places {
		if place != Padding && (lowest == Padding || place < lowest) {
			lowest = place
		}
	}
	return lowest
}

// Run gathers from some planes, at least one, into as many results. The strides are not negative.
func (g *Gather[T]) Run(dst []T, dstStride int, src []T, srcStride, planes int) {
	_ = dst[(planes-1)*dstStride+g.length-1]
	if g.places == nil {
		_ = src[(planes-1)*srcStride+g.span-1]
		n := lanesOf[T]()
		vectors := len(g.starts) - len(g.targets)
		active.gatherWindows(asLanes(dst), asLanes(src), g.picks, g.starts, g.targets,
			vectors, planes, n*dstStride, n*srcStride)
		return
	}
	for plane := range planes {
		to, from := dst[plane*dstStride:][:len(g.places)], src[plane*srcStride:]
		for i, place := range g.places {
			var element T
			if place != Padding {
				element = from[place]
			}
			to[i] = element
		}
	}
}
