package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/internal/predict"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/report"
)

// Options say what a plan is for.
type Options struct {
	Backend *hardware.Backend
	// Mesh, if nil, is that of the program's own constraints, or else the best over all the backend's devices.
	Mesh *mesh.Mesh
	// MemoryLimit is the bytes that a device may hold.
	MemoryLimit int64
}

// initialExposedShare stands for [search.exposedShare] until a candidate has been simulated.
const initialExposedShare = 0.3

// search is the state of one call of [Search], over all meshes.
type search struct {
	*costGraph
	backend     *hardware.Backend
	memoryLimit int64
	donated     []bool
	pricer      predict.Pricer
	meshes      []*meshSearch

	// candidates lists all the assignments that have been estimated, and simulated those that have a prediction too.
	candidates, simulated []*candidate
	best                  *candidate
	knownCandidates       map[assignmentKey]*candidate
	// predictions holds that of each different program. Several candidates may be one program.
	predictions map[assignmentKey]*report.Prediction

	// exposedShare is how much of the collectives that could be hidden the best candidate so far fails to hide.
	exposedShare float64
	// lastFitting is the objective under which a descent last came to fit in memory.
	lastFitting objective
	// spent counts work, in units of about a microsecond. That and not a clock ends the search, so that the same
	// program always gets the same plan.
	spent, budget int
	// profile is scratch space for estimates.
	profile predict.Profile
}

// Search returns the fastest plan that it finds within the memory limit or, if it finds none, the smallest.
// It fails as [graph.Builder.Fail] does.
func Search(ctx context.Context, p Program, o Options) *Plan {
	meshes, placed := placementOf(ctx, p.Graph)
	if o.Mesh != nil && len(meshes) > 0 && !slices.ContainsFunc(meshes, o.Mesh.Equal) {
		failIf(fmt.Errorf("the option mesh is %v, but the function or its arguments are already sharded on mesh %v",
			o.Mesh, meshes[0]))
	}
	given := cmp.Or(o.Mesh, cmp.Or(meshes...))
	if placed { // The program's own placement stands, and there is nothing to choose.
		arguments := graph.Visible(p.Graph, p.Graph.Params)[:p.Args]
		return &Plan{Mesh: given, Args: graph.Attrs(arguments)}
	}
	if given == nil && o.Backend.Count == 0 {
		failIf(fmt.Errorf("backend %s has any number of devices; give the option mesh, "+
			"or use a backend such as h100_8 before making the arguments", o.Backend.Name))
	}

	s := newSearch(ctx, p, o)
	if given != nil {
		s.newMeshSearch(given).explore()
	} else {
		s.exploreMeshes()
	}
	s.simulate(s.bestOfEachMesh()[0])
	s.exploreOverlaps()
	s.simulateFinalists()
	s.improveWinners()
	if s.isTiny() {
		s.searchWider()
	}
	plan := s.describe(s.best.mesh.strategyTable, s.best.byDecision())
	plan.Seconds = s.best.prediction.StepSeconds
	return plan
}

func newSearch(ctx context.Context, p Program, o Options) *search {
	g := newCostGraph(newDecisionGraph(ctx, p), p.Donated)
	return &search{
		costGraph:       g,
		backend:         o.Backend,
		memoryLimit:     o.MemoryLimit,
		donated:         p.Donated,
		pricer:          predict.NewPricer(ctx, o.Backend, hardware.Compiled()),
		knownCandidates: map[assignmentKey]*candidate{},
		predictions:     map[assignmentKey]*report.Prediction{},
		exposedShare:    initialExposedShare,
		budget:          budgetFor(len(g.decisions)),
		profile:         predict.NewProfile(g.steps),
	}
}

// budgetFor is the work that a search may spend, in the units of [search.spent]. It grows with a small program. For a
// large one it shrinks again, since tracing and compiling that take a part of the same few seconds.
func budgetFor(decisions int) int {
	const (
		least, most       = 800_000, 3_000_000
		neededPerDecision = 5000
		takenPerDecision  = 100
	)
	needed := least + neededPerDecision*decisions
	left := max(most-takenPerDecision*decisions, most/2)
	return min(needed, left)
}

// spend counts some work against the budget, and against the limits of the script.
func (s *search) spend(work int) {
	s.spent += work
	graph.CheckContext(s.ctx)
	failIf(limit.StepsOf(s.ctx).Spend(int64(work)))
}

// isTiny reports whether the program is small enough to simulate whatever might be faster.
func (s *search) isTiny() bool { return len(s.decisions) <= 64 }

func failIf(err error) {
	if err != nil {
		panic(&graph.Error{Err: err})
	}
}
