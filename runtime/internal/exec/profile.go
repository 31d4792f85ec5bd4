package exec

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/internal/profile"
	"github.com/tlua/tlua/runtime/tensor"
)

// timesSteps reports whether a profile is to be told of each step.
func (r *run) timesSteps() bool { return r.Profile != nil && r.stopwatch == nil }

// time tells the profile that a step begins, and returns what says that it has ended.
func (r *run) time(s *step) (end func()) {
	phase := profile.Dispatch
	if s.programs != nil {
		phase = profile.Kernels
	} else if graph.Is[collective.Op](s.nodes[0].Op) {
		phase = profile.Collectives
	}
	return r.Profile.Step(phase, s.nodes, max(len(s.programs), 1))
}

// env is what a device is lent to compute the block of one set of replicas.
func (r *run) env(set int) device.Env {
	switch {
	case r.Profile == nil:
		return r
	case r.stopwatch != nil:
		return timedEnv{r, r.stopwatch}
	}
	return timedEnv{r, r.Profile.Stopwatch(set)}
}

// timedEnv is the env of a profiled run. It is an [eval.Stopwatch].
type timedEnv struct {
	*run
	*profile.Stopwatch
}

func (e timedEnv) New(t tensor.Type) *tensor.Tensor { return e.newFor(e.Stopwatch, t) }

// inside returns a run for a program that is one device's part of a step.
func inside(env device.Env) *run {
	if e, isTimed := env.(timedEnv); isTimed {
		return &run{ctx: e.ctx, machine: e.machine, Observers: Observers{Profile: e.Profile}, stopwatch: e.Stopwatch}
	}
	outer := env.(*run)
	return &run{ctx: outer.ctx, machine: outer.machine}
}
