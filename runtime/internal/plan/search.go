package plan

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/graph"
	"github.com/tlua/tlua/runtime/internal/simulate"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/report"
)

// Options say what a plan is for.
type Options struct {
	Backend *device.Backend
	// Mesh, if nil, is that of the program's own constraints, or else the best over all the backend's devices.
	Mesh *mesh.Mesh
	// MemoryLimit is the bytes that a device may hold.
	MemoryLimit int64
}

type verdict = report.Report

// search is the state of one call of [Search].
type search struct {
	backend *device.Backend
	limit   int64
	*model
	ctx     context.Context
	donated []bool
	quotes  *simulate.Quotes
	guides  []*guide
	// found lists all the choices that the guide has led to, and known finds them again.
	found []*candidate
	known map[candidateKey]*candidate
	best  *candidate
	// pressure is the price of memory at which the last choices came to fit.
	pressure weights
	// spent counts work, in about microseconds. It and not a clock ends the search, so that the result repeats.
	spent   int
	changes []float64
}

// Search returns the fastest plan that it finds within the memory limit or, if it finds none, the smallest.
// It fails as [graph.Builder.Fail] does.
func Search(ctx context.Context, p Program, o Options) *Plan {
	s := &search{backend: o.Backend, limit: o.MemoryLimit, ctx: ctx, donated: p.Donated, quotes: simulate.NewQuotes(o.Backend, device.Compiled()), known: map[candidateKey]*candidate{}}
	meshes, placed := survey(p.Graph)
	if o.Mesh != nil && len(meshes) > 0 && !slices.ContainsFunc(meshes, o.Mesh.Equal) {
		s.check(fmt.Errorf("the option mesh is %v, but the function or its arguments are already sharded on mesh %v", o.Mesh, meshes[0]))
	}
	given := cmp.Or(append([]*mesh.Mesh{o.Mesh}, meshes...)...)
	if placed {
		return &Plan{Mesh: given, Args: graph.Attrs(graph.Visible(p.Graph, p.Graph.Params)[:p.Args])}
	}
	if given == nil && o.Backend.Count == 0 {
		s.check(fmt.Errorf("backend %s has any number of devices; give the option mesh, or use a backend such as h100_8", o.Backend.Name))
	}
	s.model = newModel(newOutline(p), s.quotes, p.Donated)
	s.changes = make([]float64, s.moments+1)
	if given != nil {
		s.guides = []*guide{s.newGuide(given)}
		s.guides[0].explore()
	} else {
		s.exploreMeshes()
	}
	s.finish()
	return s.describe(p, s.best.guide.board, s.best.ways())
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

// exploreMeshes tries all the devices along one axis, and along any two. Then it cuts an axis of the best
// meshes so far, for as long as that helps.
func (s *search) exploreMeshes() {
	line := []int{s.backend.Count}
	s.on(line).explore()
	for _, c := range cuts(line) {
		s.on(c.shape(line)).explore()
	}
	for axes := 2; ; axes++ {
		leaders := list.Filter(s.leaders(), func(c *candidate) bool { return len(c.guide.Mesh.Shape()) == axes })
		if len(leaders) == 0 || axes > 2 && leaders[0] != s.leaders()[0] {
			return
		}
		for _, coarse := range leaders[:min(len(leaders), 2)] {
			for _, c := range cuts(coarse.guide.Mesh.Shape()) {
				if g := s.on(c.shape(coarse.guide.Mesh.Shape())); s.spent < exploring {
					g.fit(g.carry(coarse.choices, c), c.axis, halfHidden)
				}
			}
		}
	}
}

// Shares of a collective beside the kernels that the guide counts as lost.
const (
	wellHidden = 0.03
	halfHidden = 0.3
	notHidden  = 1
)

// explore starts from nothing split, with each mesh axis in turn having the first pick.
func (g *guide) explore() {
	whole := list.Map(g.variables, func(v *variable) *way { return g.follow(v.kind, make([]*mesh.Attr, len(v.Args))) })
	g.note(whole)
	for axis := range g.Mesh.Shape() {
		g.fit(whole, axis, halfHidden)
	}
}

// fit descends from some choices, and raises the price of memory until they fit.
func (g *guide) fit(c choices, first int, hidden float64) {
	const (
		step      = 4
		maxRaises = 8
	)
	free := g.descend(c, first, weights{hidden: hidden})
	if g.room(free) >= 0 {
		return
	}
	w, last, low := g.pressure, free, 0.0
	w.hidden, w.memory = hidden, cmp.Or(w.memory/step, free.seconds/free.bytes/(step*step))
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
	axes, shares, reached := len(g.Mesh.Shape()), g.shares(w), g.note(c)
	for turn, unchanged := 0, 0; unchanged < axes && turn < maxSweeps*axes; turn++ {
		axis := (first + turn) % axes
		if unchanged++; g.Mesh.Shape()[axis] == 1 {
			continue
		}
		f, options := g.field(reached.choices, axis, w.hidden, shares)
		picked := make([]int, len(c))
		f.minimise(picked, rounds)
		g.spend(f.size() * (rounds + 16) / 300)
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
