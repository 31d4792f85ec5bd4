package report

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// computeStream is the stream of kernels.
const computeStream = "compute"

// track is some events of one stream, of which any two are apart or one inside the other.
type track struct {
	stream string
	// spans are in order of their start, and a whole comes before its parts.
	spans []span
	// open holds the ends of the spans that the next may be a part of, the outermost first.
	open []int64
}

// span is an event in whole nanoseconds, in which viewers count and rounding cannot undo the nesting.
type span struct {
	*Event
	start, end int64
	depth      int
}

func nanoseconds(seconds float64) int64 { return int64(math.Round(seconds * 1e9)) }

// tracks sorts a lane's events by stream, the kernels first. A stream goes on in a further track
// where an event would cross the end of another.
func (l Lane) tracks() (all []*track) {
	streams := map[string][]span{}
	for i, e := range l.Events {
		streams[e.Stream] = append(streams[e.Stream], span{Event: &l.Events[i], start: nanoseconds(e.Start), end: nanoseconds(e.Start + e.Seconds)})
	}
	names := slices.Sorted(maps.Keys(streams))
	if i := slices.Index(names, computeStream); i > 0 {
		names = slices.Insert(slices.Delete(names, i, i+1), 0, computeStream)
	}
	for _, name := range names {
		slices.SortStableFunc(streams[name], func(a, b span) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.end, a.end)) })
		first := len(all)
		for _, s := range streams[name] {
			if !slices.ContainsFunc(all[first:], func(t *track) bool { return t.add(s) }) {
				all = append(all, &track{stream: name})
				all[len(all)-1].add(s)
			}
		}
	}
	return all
}

// add takes a span unless it crosses the end of another. Times that were equal before rounding may
// differ by a nanosecond, and are made equal again.
func (t *track) add(s span) bool {
	open := t.open
	if len(t.spans) > 0 {
		s.start = max(s.start, t.spans[len(t.spans)-1].start)
	}
	for len(open) > 0 && open[len(open)-1] <= s.start+1 {
		s.start, open = max(s.start, open[len(open)-1]), open[:len(open)-1]
	}
	if s.end = max(s.end, s.start); len(open) > 0 {
		if s.end > open[len(open)-1]+1 {
			return false
		}
		s.end = min(s.end, open[len(open)-1])
	}
	s.depth = len(open)
	t.spans, t.open = append(t.spans, s), append(open, s.end)
	return true
}
