// Package profile measures where the real time and memory of a client go.
//
// The client's own goroutine is in one phase at each moment, so the phases add up to the time on the clock. Within a
// run, the executor says when each step begins and ends (run.go), and a device says when each kernel does. A tally
// adds all that up for one report (tally.go).
package profile

import (
	"slices"
	"time"

	"github.com/tlua/tlua/runtime/report"
)

// Phase is a kind of work.
type Phase int

// The phases.
const (
	// Script is whatever the client's caller does between calls.
	Script Phase = iota
	Tracing
	Compiling
	// Dispatch is the time of a run outside its kernels and collectives.
	Dispatch
	Kernels
	Collectives

	phases
)

// activity is a phase, and the place of the call that it is for.
type activity struct {
	phase Phase
	where string
}

// Recorder is told what a client does, on the client's goroutine.
type Recorder struct {
	// clock gives the time since any fixed moment.
	clock func() time.Duration
	// tallies has one for each profile in progress, the outermost first.
	tallies []*tally

	// The time up to since has been counted, and that after it is spent on doing.
	doing activity
	since time.Duration
}

// NewRecorder returns one that goes by the real clock.
func NewRecorder() *Recorder {
	start := time.Now()
	return &Recorder{clock: func() time.Duration { return time.Since(start) }}
}

// Depth is the number of profiles in progress.
func (r *Recorder) Depth() int { return len(r.tallies) }

// Start begins a profile, which lasts until the function that it returns is called.
func (r *Recorder) Start() (stop func() *report.Profile) {
	r.catchUp()
	t := newTally(r.since)
	r.tallies = append(r.tallies, t)
	return func() *report.Profile {
		r.catchUp()
		r.tallies = slices.DeleteFunc(r.tallies, func(other *tally) bool { return other == t })
		return t.report(r.since)
	}
}

// Enter counts the time for a phase of the call at some place, until the function that it returns is called.
func (r *Recorder) Enter(phase Phase, where string) (leave func()) {
	r.catchUp()
	outer := r.doing
	r.doing = activity{phase, where}
	if phase != outer.phase {
		for _, t := range r.tallies {
			t.countEntry(r.doing)
		}
	}
	return func() {
		r.catchUp()
		r.doing = outer
	}
}

// catchUp counts the time until now for the current activity.
func (r *Recorder) catchUp() {
	now := r.clock()
	for _, t := range r.tallies {
		t.countTime(r.doing, now-r.since)
		t.drawActivity(r.doing, r.since, now)
	}
	r.since = now
}
