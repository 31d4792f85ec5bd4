package report

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// computeStream is the stream of kernels.
const computeStream = "compute"

// track is some events of one stream that nest: any two are apart, or one is inside the other. Trace viewers need that
// of the events that share a row.
type track struct {
	stream string
	// spans are in order of their start, and a whole comes before its parts.
	spans []span
	// openEnds holds the ends of the spans that the next may be inside, the outermost first.
	openEnds []int64
}

// span is an event in whole nanoseconds, so that a viewer's own rounding cannot undo the nesting.
type span struct {
	*Event
	start, end int64
	// depth is how many spans it is inside.
	depth int
}

func nanoseconds(seconds float64) int64 { return int64(math.Round(seconds * 1e9)) }

// tracks sorts a lane's events by stream, the kernels first.
func (l Lane) tracks() []*track {
	streams := map[string][]span{}
	for i, e := range l.Events {
		s := span{Event: &l.Events[i], start: nanoseconds(e.Start), end: nanoseconds(e.Start + e.Seconds)}
		streams[e.Stream] = append(streams[e.Stream], s)
	}
	all := tracksOf(computeStream, streams[computeStream])
	for _, name := range slices.Sorted(maps.Keys(streams)) {
		if name != computeStream {
			all = append(all, tracksOf(name, streams[name])...)
		}
	}
	return all
}

// tracksOf puts each span of a stream on the first track where it nests. The spans 0–10, 2–4 and 8–12 take two tracks:
// the second lies inside the first, but the third crosses its end.
func tracksOf(stream string, spans []span) (tracks []*track) {
	slices.SortStableFunc(spans, func(a, b span) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.end, a.end))
	})
nextSpan:
	for _, s := range spans {
		for _, t := range tracks {
			if t.add(s) {
				continue nextSpan
			}
		}
		fresh := &track{stream: stream}
		fresh.add(s)
		tracks = append(tracks, fresh)
	}
	return tracks
}

// slack is how far apart rounding can put two times that were equal, in nanoseconds.
const slack = 1

// add takes a span unless it crosses the end of another. An overlap of no more than the slack is trimmed away.
func (t *track) add(s span) bool {
	latestStart := s.start + slack // Trims must not add up.
	if len(t.spans) > 0 {
		s.start = max(s.start, t.spans[len(t.spans)-1].start)
	}
	depth := len(t.openEnds)
	for depth > 0 && t.openEnds[depth-1] <= latestStart {
		s.start = max(s.start, t.openEnds[depth-1])
		depth--
	}
	s.end = max(s.end, s.start)
	if depth > 0 {
		parentEnd := t.openEnds[depth-1]
		if s.end > parentEnd+slack {
			return false
		}
		s.end = min(s.end, parentEnd)
	}
	s.depth = depth
	t.spans = append(t.spans, s)
	t.openEnds = append(t.openEnds[:depth], s.end)
	return true
}
