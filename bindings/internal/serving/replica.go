package serving

import (
	"math"

	"github.com/tlua/tlua/runtime/report"
)

// replica is one engine, with its own copy of the model. It runs the steps that its scheduler forms.
type replica struct {
	scheduler
	busy bool
	// step is what it is running, and run how often. Steps that only decode are alike, and many are one event.
	step []microBatch
	run  run
	// endEvent is the number of the event that ends the run. Any other was overtaken by an interruption.
	endEvent int
	// linkFree is when it has sent the caches of the prompts that it has read, if another pool decodes.
	linkFree float64

	usage
}

// run is some like steps in a row.
type run struct {
	start        float64
	steps        int
	each         report.ServingTime
	readsPrompts bool
}

func (r run) after(steps int) float64 { return r.start + float64(steps)*r.each.Total() }

func (r run) end() float64 { return r.after(r.steps) }

// usage is what a replica has spent its time on.
type usage struct {
	time report.ServingTime
	// blocked is the seconds for which requests waited, by the reason.
	blocked [limitCount]float64
	// decodeSteps counts the steps in which any sequence decoded, and decodedTokens what those gave.
	decodeSteps, decodedTokens int
}

// A run is priced at its middle, and may be cut short, so its contexts may grow by only this share.
const contextGrowthInRun = 1.0 / 32

func newReplica(p *pool, prefillOnly bool) *replica {
	return &replica{scheduler: scheduler{pool: p, prefillOnly: prefillOnly}, step: make([]microBatch, len(p.Stages))}
}

// startRun forms the next steps, and reports whether there is anything to do.
func (r *replica) startRun(now float64) bool {
	r.blockedBy = noLimit
	r.makeRoom()
	r.admitTransferred(now)

	queuedBy := now
	if r.engine.Lookahead && r.running() > 0 {
		queuedBy = r.run.after(r.run.steps - 1) // The step was formed when the one before it started.
	}
	readsPrompts := r.formStep(r.step, queuedBy)
	if r.running() == 0 {
		return false
	}
	steps, context := 1, r.decoding.meanLength()
	nextMayJoin := len(r.waiting) > 0 && r.blockedBy == noLimit
	if !readsPrompts && !nextMayJoin {
		steps = min(r.decoding.stepsLeft(), r.stepsWithRoom(), int(contextGrowthInRun*float64(context)))
		steps = max(steps, 1)
	}
	r.run = run{start: now, steps: steps, each: r.price(r.step, context+steps/2), readsPrompts: readsPrompts}
	return true
}

// interrupt ends the run with the step that is under way at some time, and reports whether that shortens it.
func (r *replica) interrupt(now float64) bool {
	begun := int(math.Ceil((now - r.run.start) / r.run.each.Total()))
	if begun >= r.run.steps || r.blockedBy != noLimit {
		return false
	}
	r.run.steps = max(begun, 1)
	return true
}

// endRun gives the requests their tokens, and hands on those that leave the replica.
func (r *replica) endRun(now float64, leave func(*request)) {
	steps := r.run.steps
	r.time = r.time.Plus(float64(steps), r.run.each)
	r.blocked[r.blockedBy] += now - r.run.start

	decodes := r.decoding.Len() > 0 && (r.engine.MixedSteps || !r.run.readsPrompts)
	if decodes {
		r.decodeSteps += steps
		r.decodedTokens += steps * r.decoding.Len()
		r.decoded(steps)
	}
	for _, m := range r.step {
		for _, c := range m.chunks {
			r.endChunk(c, now, leave)
		}
	}
	for finished := r.decoding.takeFinished(); finished != nil; finished = r.decoding.takeFinished() {
		r.release(finished)
		leave(finished)
	}
}

func (r *replica) endChunk(c chunk, now float64, leave func(*request)) {
	r.read(c)
	if !c.isLast {
		return
	}
	if c.request.generated == 1 {
		c.request.firstToken = now
	}
	if r.prefillOnly {
		r.release(c.request)
		leave(c.request)
	} else {
		r.decoding.add(c.request)
	}
}
