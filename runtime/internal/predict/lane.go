package predict

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/report"
)

// lane is the time of one class of device. It has a stream of kernels, and one of collectives for each
// kind of link. Each stream does its work in the order of the program.
type lane struct {
	class
	// clock is when the stream of kernels is next free.
	clock float64
	links map[string]*link
	made  map[*graph.Value]making
	spent
	// counts says how often it takes part in each collective.
	counts map[*priced]int

	events []report.Event
	// starts holds the clock at each node, and surges what the loops among them hold over time.
	starts []float64
	surges map[int][]report.Level
}

// spent adds up the seconds of kernels, of waiting for collectives, and of collectives.
type spent struct{ compute, exposed, comm float64 }

func (s *spent) add(other spent, times int) {
	n := float64(times)
	s.compute, s.exposed, s.comm = s.compute+n*other.compute, s.exposed+n*other.exposed, s.comm+n*other.comm
}

// link is a stream of collectives. Issued is the clock of the kernels when the last one was asked for.
type link struct{ free, issued float64 }

// making is the time over which a value comes into being.
type making struct {
	by          maker
	from, ready float64
	// pieces is how many layers a loop makes it in.
	pieces int
}

type maker uint8

const (
	byKernel maker = iota
	byProduct
	byLoop
	byCollective
)

// firstPiece is when one of some equal pieces of the value is there.
func (m making) firstPiece(pieces int) float64 {
	return m.from + (m.ready-m.from)/float64(max(pieces, 1))
}

func newLane(c class) *lane {
	return &lane{class: c, links: map[string]*link{}, made: map[*graph.Value]making{}, counts: map[*priced]int{}, surges: map[int][]report.Level{}}
}

func (l *lane) link(name string) *link {
	if l.links[name] == nil {
		l.links[name] = &link{}
	}
	return l.links[name]
}

// wait holds the kernels up until a time, for a value from some maker.
func (l *lane) wait(until float64, by maker) {
	if until > l.clock && by == byCollective {
		l.exposed += until - l.clock
	}
	l.clock = max(l.clock, until)
}

func (l *lane) count(counts map[*priced]int, times int) {
	for c, count := range counts {
		l.counts[c] += times * count
	}
}

// replay shows the events of a graph that was walked on its own as happening from some time on.
func (l *lane) replay(events []report.Event, start float64) {
	for _, e := range events {
		e.Start += start
		l.events = append(l.events, e)
	}
}

func event(stream, name string, origin graph.Origin, start, seconds float64) report.Event {
	return report.Event{Stream: stream, Name: name, Where: origin.Where(), Backward: origin.Backward, Start: start, Seconds: seconds}
}

func (l *lane) report(u usage) report.Lane {
	slices.SortStableFunc(l.events, func(a, b report.Event) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(b.Seconds, a.Seconds))
	})
	lane := report.Lane{Device: l.name, Events: l.events, PeakBytes: u.peak}
	level := func(seconds float64, bytes int64) {
		switch last := len(lane.Memory) - 1; {
		case last >= 0 && lane.Memory[last].Seconds >= seconds:
			lane.Memory[last].Bytes = max(lane.Memory[last].Bytes, bytes)
		case last < 0 || lane.Memory[last].Bytes != bytes:
			lane.Memory = append(lane.Memory, report.Level{Seconds: seconds, Bytes: bytes})
		}
	}
	for i, start := range append(l.starts, l.clock) {
		if l.surges[i] == nil {
			level(start, u.held[i]+u.inside[i])
		}
		for _, surge := range l.surges[i] {
			level(surge.Seconds, u.held[i]+surge.Bytes)
		}
	}
	return lane
}
