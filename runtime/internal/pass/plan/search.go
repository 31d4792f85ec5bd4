package plan

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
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

// budgetFor is the work that a search may spend. A small program needs less, and a large one has less left
// after it has been traced and compiled.
func budgetFor(sites int) int {
	const least, most, neededPerSite, takenPerSite = 800_000, 3_000_000, 5000, 100
	return min(least+neededPerSite*sites, max(most-takenPerSite*sites, most/2))
}

// search is the state of one call of [Search].
type search struct {
	backend *hardware.Backend
	limit   int64
	*model
	ctx     context.Context
	donated []bool
	quotes  *predict.Quotes
	guides  []*guide
	// found lists all the choices that the guide has led to, and noted finds them again.
	found, verified []*candidate
	noted           map[candidateKey]*candidate
	// verdicts holds what the simulator has said of each program.
	verdicts map[candidateKey]*report.Prediction
	best     *candidate
	// pressure is the price of memory at which the last choices came to fit.
	pressure weights
	// spent counts work, in about microseconds. It and not a clock ends the search, so that the result repeats.
	spent, budget int
	// lost is the share of the collectives beside the kernels that the best plan so far fails to hide.
	lost    float64
	changes []float64
}

// Search returns the fastest plan that it finds within the memory limit or, if it finds none, the smallest.
// It fails as [graph.Builder.Fail] does.
func Search(ctx context.Context, p Program, o Options) *Plan {
	s := &search{
		backend: o.Backend, limit: o.MemoryLimit, ctx: ctx, donated: p.Donated, quotes: predict.NewQuotes(o.Backend, hardware.Compiled()),
		noted: map[candidateKey]*candidate{}, verdicts: map[candidateKey]*report.Prediction{},
	}
	meshes, placed := survey(p.Graph)
	if o.Mesh != nil && len(meshes) > 0 && !slices.ContainsFunc(meshes, o.Mesh.Equal) {
		s.check(fmt.Errorf("the option mesh is %v, but the function or its arguments are already sharded on mesh %v", o.Mesh, meshes[0]))
	}
	given := cmp.Or(append([]*mesh.Mesh{o.Mesh}, meshes...)...)
	if placed {
		return &Plan{Mesh: given, Args: graph.Attrs(graph.Visible(p.Graph, p.Graph.Params)[:p.Args])}
	}
	if given == nil && o.Backend.Count == 0 {
		s.check(fmt.Errorf("backend %s has any number of devices; give the option mesh, or use a backend such as h100_8 "+
			"before making the arguments", o.Backend.Name))
	}
	s.model = newModel(newOutline(p), s.quotes, p.Donated)
	s.changes, s.lost = make([]float64, s.moments+1), firstLost
	s.budget = budgetFor(len(s.sites))
	if given != nil {
		s.guides = []*guide{s.newGuide(given)}
		s.guides[0].explore()
	} else {
		s.exploreMeshes()
	}
	s.verify(s.leaders()[0])
	s.refit()
	s.verifyFinalists()
	s.polishWinners()
	if s.tiny() {
		s.widen()
	}
	plan := s.describe(p, s.best.guide.board, s.best.ways())
	plan.Seconds = s.best.verdict.StepSeconds
	return plan
}

func (s *search) check(err error) {
	if err != nil {
		panic(&graph.Error{Err: err})
	}
}

func (s *search) spend(work int) {
	s.spent += work
	s.check(cmp.Or(s.ctx.Err(), limit.StepsOf(s.ctx).Spend(int64(work))))
}

// tiny reports whether the program is small enough to simulate whatever might be faster.
func (s *search) tiny() bool { return len(s.sites) <= 64 }

// exploreMeshes tries all the devices along one axis, and along any two. Then it cuts an axis of the best
// meshes so far, for as long as that helps.
func (s *search) exploreMeshes() {
	line := []int{s.backend.Count}
	s.on(line).explore()
	// Should the work run out, those with a short last axis have had their turn: its devices are neighbours.
	for _, c := range slices.Backward(cuts(line)) {
		if s.spent < s.budget {
			s.on(c.shape(line)).explore()
		}
	}
	for axes := 2; ; axes++ {
		leaders := list.Filter(s.leaders(), func(c *candidate) bool { return c.guide.Mesh.Rank() == axes })
		if len(leaders) == 0 || axes > 2 && leaders[0] != s.leaders()[0] {
			return
		}
		for _, coarse := range leaders[:min(len(leaders), 2)] {
			for _, c := range slices.Backward(cuts(coarse.guide.Mesh.Shape())) {
				if s.spent < s.budget/3 {
					g := s.on(c.shape(coarse.guide.Mesh.Shape()))
					g.fit(g.carry(coarse.choices, c), c.axis, losing(firstLost))
				}
			}
		}
	}
}

// firstLost is the share that the guide takes to be lost, until the simulator has spoken.
const firstLost = 0.3

// extremes lead the guide to each pure style, whose merit hangs on an overlap that it cannot judge.
var extremes = []hiding{
	{8, 8, 0.03},    // whole weights
	{8, 0.03, 0.03}, // weights gathered for each use
	{1, 1, 0.05},    // weights gathered once, after a split update
	{1, 1, 1},       // the least traffic
	{0.4, 1, 1},     // weights that stay split
}

// explore starts from nothing split, with each mesh axis in turn having the first pick.
func (g *guide) explore() {
	whole := list.Map(g.variables, func(v *variable) *way { return g.follow(v.kind, make([]*mesh.Attr, len(v.Args))) })
	g.note(whole)
	for axis := range g.Mesh.Shape() {
		g.fit(whole, axis, losing(firstLost))
	}
}

// fit descends from some choices, and raises the price of memory until they fit.
func (g *guide) fit(c choices, first int, hidden hiding) {
	const (
		step      = 4
		maxRaises = 8
	)
	free := g.descend(c, first, weights{hiding: hidden})
	if g.room(free) >= 0 {
		return
	}
	w, last, low := g.pressure, free, 0.0
	w.hiding, w.memory = hidden, cmp.Or(w.memory/step, free.seconds(g.lost)/max(free.bytes, 1)/(step*step))
	for raises := 0; g.room(last) < 0; raises++ {
		if raises == maxRaises {
			return
		}
		if raises > 0 {
			low, w.memory = w.memory, w.memory*step
		}
		w.crowded = append(slices.Clone(w.crowded[max(len(w.crowded)-3, 0):]), last.moment)
		last = g.descend(last.choices, first, w)
	}
	g.pressure = w
	w.memory = math.Sqrt(max(low, w.memory/(step*step)) * w.memory)
	g.descend(last.choices, first, w)
}

// descend gives one mesh axis after another its best use, until none changes.
func (g *guide) descend(c choices, first int, w weights) *candidate {
	const (
		rounds    = 12
		maxSweeps = 3
	)
	axes, shares, reached := g.Mesh.Rank(), g.shares(w), g.note(c)
	for turn, unchanged := 0, 0; unchanged < axes && turn < maxSweeps*axes; turn++ {
		axis := (first + turn) % axes
		if unchanged++; g.Mesh.AxisSize(axis) == 1 {
			continue
		}
		f, options := g.field(reached.choices, axis, w.hiding, shares)
		picked := make([]int, len(c))
		g.spend(f.size() * (f.minimise(picked, rounds) + 12) / 120)
		if slices.Max(append(picked, 0)) > 0 {
			reached, unchanged = g.note(pick(options, picked)), 1
		}
	}
	return reached
}

func pick(options [][]*way, picked []int) choices {
	c := make(choices, len(options))
	for i := range c {
		c[i] = options[i][picked[i]]
	}
	return c
}
