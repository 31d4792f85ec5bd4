package serving

import (
	"container/heap"
	"context"
	"fmt"
)

// maxEvents bounds a simulation to some seconds.
const maxEvents = 40_000_000

// simulation runs requests through the replicas of a deployment, event by event.
type simulation struct {
	*deployment
	prefillers, decoders []*replica
	sender               sender

	now    float64
	events events

	// finished has the measured requests, and unfinished counts those that the sender has yet to see done.
	finished   []finished
	unfinished int
	// sent counts all requests, and transferTime is the seconds that their caches took from one pool to the other.
	sent         int
	transferTime float64
}

// finished is the times of a request.
type finished struct {
	Request
	firstToken, lastToken float64
}

// sender makes the requests of a load.
type sender interface {
	// start sends the first requests, and returns how many it will have measured in all.
	start(s *simulation) int
	// arrived and answered are told of each request, and may send more.
	arrived(s *simulation)
	answered(s *simulation, r *request)
}

// simulate runs a load on some of the replicas of each pool, until all its measured requests are answered.
func (d *deployment) simulate(ctx context.Context, c group, load sender) (*simulation, error) {
	s := &simulation{deployment: d, sender: load}
	for range c.prefillers {
		s.prefillers = append(s.prefillers, newReplica(d.prefill, true))
	}
	for range c.decoders {
		s.decoders = append(s.decoders, newReplica(d.decode, false))
	}
	s.unfinished = load.start(s)
	s.finished = make([]finished, 0, s.unfinished)
	for handled := 0; s.unfinished > 0; handled++ {
		const checkEvery = 1 << 12
		if handled%checkEvery == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if handled == maxEvents {
			return nil, fmt.Errorf("the load takes more than %d events; use fewer or shorter requests", maxEvents)
		}
		s.handle(heap.Pop(&s.events).(event))
	}
	return s, nil
}

// send has a request reach its first replica, after the server's own work on it.
func (s *simulation) send(r *request) {
	pool := s.decoders
	if len(s.prefillers) > 0 {
		pool = s.prefillers
	}
	s.sent++
	s.events.add(r.Time+s.Engine.RequestSeconds, pool[r.route%len(pool)], r)
}

func (s *simulation) handle(e event) {
	s.now = e.time
	switch {
	case e.arrival != nil:
		s.arrive(e.replica, e.arrival)
	case e.replica.endEvent == e.number:
		s.turn(e.replica)
	}
}

func (s *simulation) arrive(at *replica, r *request) {
	r.queued = s.now
	at.waiting = append(at.waiting, r)
	if !r.transferred {
		s.sender.arrived(s)
	}
	switch {
	case !at.busy: // It starts after the other events of this moment, so that requests that come together run so.
		at.endEvent = s.events.add(s.now, at, nil)
	case at.interrupt(s.now):
		at.endEvent = s.events.add(max(at.run.end(), s.now), at, nil)
	}
}

// turn ends a replica's run, if it has one, and starts the next.
func (s *simulation) turn(at *replica) {
	if at.busy {
		at.endRun(s.now, func(r *request) { s.leave(at, r) })
	}
	at.busy = at.startRun(s.now)
	if at.busy {
		at.endEvent = s.events.add(at.run.end(), at, nil)
	}
}

// leave takes a request that a replica is done with.
func (s *simulation) leave(from *replica, r *request) {
	if r.generated < r.Output {
		r.transferred = true
		seconds := s.transferSeconds(r.Prompt)
		s.transferTime += seconds
		from.linkFree = max(from.linkFree, s.now) + seconds
		s.events.add(from.linkFree, s.decoders[r.route%len(s.decoders)], r)
		return
	}
	if r.measured {
		s.finished = append(s.finished, finished{r.Request, r.firstToken, s.now})
		s.unfinished--
	}
	s.sender.answered(s, r)
}

// event is the arrival of a request at a replica or, without one, the end of the replica's run.
type event struct {
	time    float64
	number  int
	replica *replica
	arrival *request
}

// events is a heap with the earliest on top. Those of one moment keep the order in which they were added.
type events struct {
	list  []event
	added int
}

// add returns the event's number.
func (e *events) add(time float64, at *replica, arrival *request) int {
	e.added++
	heap.Push(e, event{time, e.added, at, arrival})
	return e.added
}

func (e *events) Len() int      { return len(e.list) }
func (e *events) Swap(i, j int) { e.list[i], e.list[j] = e.list[j], e.list[i] }
func (e *events) Push(item any) { e.list = append(e.list, item.(event)) }

func (e *events) Less(i, j int) bool {
	a, b := &e.list[i], &e.list[j]
	return a.time < b.time || a.time == b.time && a.number < b.number
}

func (e *events) Pop() any {
	last := e.list[len(e.list)-1]
	e.list = e.list[:len(e.list)-1]
	return last
}
