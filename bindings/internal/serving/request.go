package serving

import "container/heap"

// Request is a prompt and the answer to it, in tokens.
type Request struct {
	// Time is when it is sent, in seconds.
	Time           float64
	Prompt, Output int
}

// request is a [Request] on its way through a deployment.
type request struct {
	Request
	// route chooses its replica in each pool, as the remainder by their number.
	route int
	// measured says that it counts in the results, unlike those that only warm the deployment up or keep it busy.
	measured bool

	// queued is when it reached its replica, and turn its place among those that the replica has admitted.
	queued float64
	turn   int
	// cached counts its positions in the cache while its prompt is read, and generated its tokens of output.
	cached, generated int
	// transferred says that another pool has read its prompt.
	transferred bool
	// lastStep is the step of its [batch] that gives its last token.
	lastStep int

	firstToken float64
}

// length counts the tokens that it has so far.
func (r *request) length() int { return r.Prompt + r.generated }

// batch is the requests that decode on a replica. A step gives each a token, but touches none of them, so that it costs
// the simulation the same at any size. It is a heap, with the first to finish on top.
type batch struct {
	requests []*request
	steps    int
	// tokens is the sum of their lengths.
	tokens int
}

func (b *batch) Len() int           { return len(b.requests) }
func (b *batch) Less(i, j int) bool { return b.requests[i].lastStep < b.requests[j].lastStep }
func (b *batch) Swap(i, j int)      { b.requests[i], b.requests[j] = b.requests[j], b.requests[i] }

func (b *batch) Push(item any) {
	r := item.(*request)
	r.lastStep = b.steps + r.Output - r.generated
	b.tokens += r.length()
	b.requests = append(b.requests, r)
}

func (b *batch) Pop() any {
	last := len(b.requests) - 1
	r := b.requests[last]
	r.generated = r.Output - (r.lastStep - b.steps)
	b.tokens -= r.length()
	b.requests = b.requests[:last]
	return r
}

func (b *batch) add(r *request) { heap.Push(b, r) }

func (b *batch) advance(steps int) {
	b.steps += steps
	b.tokens += steps * b.Len()
}

func (b *batch) meanLength() int { return b.tokens / max(b.Len(), 1) }

// stepsLeft is how many there are until a request finishes. The batch must not be empty.
func (b *batch) stepsLeft() int { return b.requests[0].lastStep - b.steps }

// takeFinished removes a request that has all its tokens, or returns nil.
func (b *batch) takeFinished() *request {
	if b.Len() == 0 || b.stepsLeft() > 0 {
		return nil
	}
	return heap.Pop(b).(*request)
}

// takeNewest removes the request that was admitted last.
func (b *batch) takeNewest() *request {
	newest := 0
	for i, r := range b.requests {
		if r.turn > b.requests[newest].turn {
			newest = i
		}
	}
	return heap.Remove(b, newest).(*request)
}
