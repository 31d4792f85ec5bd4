package predict

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/report"
)

// shownTurns is how many turns of a loop the timeline shows kernel by kernel.
const shownTurns = 2

// load is the seconds for which collectives occupy each kind of link.
type load map[string]float64

func (l load) longest() (seconds float64) {
	for _, own := range l {
		seconds = max(seconds, own)
	}
	return seconds
}

// turn walks the body of a loop, in which some first parameters and results pass from turn to turn.
func (s *simulation) turn(g *graph.Graph, takes, gives int) *walk {
	return s.walk(g, []class{{}}, flowOf(g, g.Params[:takes], g.Results[:gives]))
}

// whole walks a graph of which nothing can run early or late.
func (s *simulation) whole(g *graph.Graph) *walk { return s.turn(g, len(g.Params), len(g.Results)) }

// stint is some turns of one body.
type stint struct {
	*walk
	turns int
}

// period is the time of a turn, during which the links also carry the weights of the next and the
// gradients of the one before. Those may be nil.
func (w *walk) period(before, after *walk) float64 {
	links := load{}
	add := func(l load) {
		for name, seconds := range l {
			links[name] += seconds
		}
	}
	if add(w.within); before != nil {
		add(before.behind)
	}
	if after != nil {
		add(after.ahead)
	}
	return max(w.end(), links.longest())
}

// sweep is some stints in a row.
type sweep struct {
	stints  []stint
	seconds float64
	spent
	turns int
	// starts holds the time at which the first turn of each stint starts.
	starts []float64
}

func sweepOf(stints ...stint) sweep {
	stints = slices.DeleteFunc(stints, func(s stint) bool { return s.turns == 0 })
	s := sweep{stints: stints}
	var unhindered float64
	for i, own := range stints {
		var before, after *walk
		if i > 0 {
			before = stints[i-1].walk
		} else {
			s.seconds += own.ahead.longest()
		}
		if s.starts = append(s.starts, s.seconds); i < len(stints)-1 {
			after = stints[i+1].walk
		} else {
			s.seconds += own.behind.longest()
		}
		if own.turns == 1 {
			s.seconds += own.period(before, after)
		} else {
			s.seconds += own.period(before, own.walk) + float64(own.turns-2)*own.period(own.walk, own.walk) + own.period(own.walk, after)
		}
		s.add(own.lanes[0].spent, own.turns)
		s.turns, unhindered = s.turns+own.turns, unhindered+float64(own.turns)*own.end()
	}
	s.exposed += s.seconds - unhindered
	return s
}

// charge counts some runs of a sweep against a lane.
func (s sweep) charge(l *lane, times int) {
	l.add(s.spent, times)
	for _, own := range s.stints {
		l.count(own.lanes[0].counts, times*own.turns)
	}
}

// show adds the first turns of each stint to a lane's events, and one event for the others.
func (s sweep) show(l *lane, start float64) {
	for i, own := range s.stints {
		for turn := range min(own.turns, shownTurns) {
			l.replay(own.lanes[0].events, start+s.starts[i]+float64(turn)*own.end())
		}
		if rest := own.turns - shownTurns; rest > 0 && len(own.lanes[0].events) > 0 {
			from, to := s.starts[i]+shownTurns*own.end(), s.seconds
			if i+1 < len(s.starts) {
				to = s.starts[i+1]
			}
			name := fmt.Sprintf("turns %d to %d", shownTurns, own.turns-1)
			l.events = append(l.events, report.Event{Stream: "compute", Name: name, Merged: true, Start: start + from, Seconds: to - from})
		}
	}
}

// absorb adds the arithmetic of some turns of a graph inside.
func (w *walk) absorb(inner *walk, turns int) {
	w.flops, w.atPeak = w.flops+float64(turns)*inner.flops, w.atPeak+float64(turns)*inner.atPeak
}

// loop runs some stints on every lane that has a part of the node.
func (w *walk) loop(n *graph.Node, stints ...stint) {
	s := sweepOf(stints...)
	for _, own := range s.stints {
		w.absorb(own.walk, own.turns)
		w.inflow.add(own.inflow, own.turns)
		for _, l := range []load{own.within, own.ahead, own.behind} {
			for name, seconds := range l {
				w.within[name] += float64(own.turns) * seconds
			}
		}
	}
	for _, l := range w.lanes {
		if !l.takesPart(n) {
			continue
		}
		start := w.occupy(l, w.fused.reads(n.Args), s.seconds, byLoop, w.layers(s.turns))
		s.charge(l, 1)
		w.finish(l, n.Results, making{byKernel, start, l.clock, 1})
		if scan, ok := n.Op.(op.Scan); ok {
			w.finish(l, n.Results[scan.Carried:], making{byLoop, start, l.clock, scan.Length})
		}
		w.show(l, "compute", n.Origin.Op, n.Origin, start, l.clock)
		s.show(l, start)
	}
}

// layers is how many pieces a loop can take the weights of some layers in.
func (w *walk) layers(count int) int {
	if w.Stack.OverlapGathers {
		return count
	}
	return 1
}
