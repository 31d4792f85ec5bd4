package plan

import (
	"context"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/internal/predict"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/report"
)

// guide prices the choices of a model on one mesh, piece by piece.
type guide struct {
	*search
	*board
	kernels map[kernelKey]float64
	prices  map[*form]map[[2]*mesh.Attr]*price
	routes  map[routeKey][]quote
}

type kernelKey struct {
	way  *way
	work *work
}

type routeKey struct {
	typ      string
	from, to *mesh.Attr
}

// quote is the price of one collective of a route.
type quote struct {
	predict.Quote
	reduces bool
}

// choices holds the way of each variable.
type choices []*way

// price is what one use costs.
type price struct {
	// kernels is the seconds that fusion gains or loses.
	kernels float64
	// exposed is the seconds that kernels wait for certain. Early and late are those of the gathers and
	// the reductions that can run beside them.
	exposed, early, late float64
	passages             []hardware.Passage
	bytes                [parts]float64
}

func (s *search) newGuide(m *mesh.Mesh) *guide {
	b := newBoard(m)
	b.Exhaustive = s.tiny() && m.Rank() <= 2
	return &guide{s, b, map[kernelKey]float64{}, map[*form]map[[2]*mesh.Attr]*price{}, map[routeKey][]quote{}}
}

// seconds is the time of a variable's kernels.
func (g *guide) seconds(v *variable, w *way) (total float64) {
	for i, work := range v.works {
		seconds, ok := g.kernels[kernelKey{w, work}]
		if !ok {
			seconds = g.kernel(w, work)
			g.kernels[kernelKey{w, work}] = seconds
		}
		total += v.turns[i] * seconds
	}
	return total
}

func (g *guide) kernel(w *way, work *work) float64 {
	if _, custom := w.kind.Op.(op.Custom); custom || g.Talks(w.kind.Node, w.Way) {
		return g.alone(w)
	}
	n := &graph.Node{Op: w.kind.Op, Args: laidOut(w.kind.Args, w.Args), Results: laidOut(w.kind.Results, w.Results)}
	reads := list.Pick(n.Args, work.reads)
	if work.launches {
		return g.quotes.Kernel(n, reads)
	}
	bytes := 0
	for _, v := range reads {
		bytes += v.Block(0).Bytes()
	}
	return g.stream(float64(bytes)) - g.stream(0)
}

func (g *guide) stream(bytes float64) float64 {
	return g.backend.Model.Compute(hardware.Kernel{Bytes: bytes})
}

func laidOut(values []*graph.Value, attrs []*mesh.Attr) []*graph.Value {
	return list.Map(list.Range(0, len(values)), func(i int) *graph.Value { return &graph.Value{Type: values[i].Type, Attr: attrs[i]} })
}

// alone simulates an op that is more than one kernel.
func (g *guide) alone(w *way) float64 {
	b := graph.NewBuilder()
	b.Origin = w.kind.Origin
	results := b.Apply(w.kind.Op, list.Map(laidOut(w.kind.Args, w.Args), func(v *graph.Value) *graph.Value { return b.Param(v.Type, v.Attr, "") })...)
	for i, v := range results {
		results[i] = b.Apply(op.Shard{Attr: w.Results[i]}, v)[0]
	}
	partitioned := g.Partition(b.Build(results...))
	g.spend(50 * len(partitioned.Nodes))
	return g.simulate(partitioned, nil).StepSeconds
}

func (g *guide) simulate(partitioned *graph.Graph, donated []bool) *report.Prediction {
	return predict.Run(context.TODO(), partitioned, g.backend, predict.Options{Stack: hardware.Compiled(), Donated: donated, Brief: true})
}

// pricer returns the price of a link for the ways at its ends.
func (g *guide) pricer(l *link) func(from, to *way) *price {
	known := g.prices[l.form]
	if known == nil {
		known = map[[2]*mesh.Attr]*price{}
		g.prices[l.form] = known
	}
	return func(from, to *way) *price {
		ends := [2]*mesh.Attr{from.Results[l.result], to.Args[l.arg]}
		p := known[ends]
		if p == nil {
			p = g.price(l.form, g.stack(ends[0], l.form.fromStacked), g.behind(l.form.via, g.stack(ends[1], l.form.toStacked)))
			known[ends] = p
		}
		return p
	}
}

func (g *guide) price(f *form, from, to *mesh.Attr) *price {
	bytes := func(attr *mesh.Attr) float64 {
		return float64(attr.Block(f.value.Shape, 0).Shape.Size()) * float64(f.value.DType.Size())
	}
	p := &price{bytes: [parts]float64{kept: bytes(from)}}
	if from == to {
		if f.epilogue {
			p.kernels = -g.stream(2 * bytes(from))
		}
		return p
	}
	if p.bytes[copied] = bytes(to); len(from.Partial()) > 0 {
		p.bytes = [parts]float64{kept: bytes(to), terms: bytes(from)}
	}
	if f.fused {
		p.kernels = g.stream(2 * bytes(from))
	}
	for _, q := range g.route(f, from, to) {
		passage, into := q.Alone, &p.exposed
		if q.Kind == "all_gather" && f.early {
			into = &p.early
		} else if q.reduces && f.late {
			into = &p.late
		}
		if f.looped && into != &p.exposed {
			passage = q.Bucketed
		}
		p.exposed += passage.Drag * passage.Seconds
		*into += (1 - passage.Drag) * passage.Seconds
		p.passages = append(p.passages, passage)
	}
	return p
}

func (g *guide) route(f *form, from, to *mesh.Attr) []quote {
	key := routeKey{f.typ, from, to}
	if g.routes[key] == nil {
		g.routes[key] = list.Map(collective.Reshard(f.value.Type, from, to).Steps, func(step collective.Op) quote {
			before, _ := step.Layouts()
			return quote{g.quotes.Collective(step), len(before.Partial()) > 0}
		})
		g.spend(4 + 8*len(g.routes[key]))
	}
	return g.routes[key]
}

// hiding is what a second of each sort of collective counts for.
type hiding struct{ exposed, early, late float64 }

// losing is the hiding of a run that loses some share of the collectives beside its kernels.
func losing(share float64) hiding { return hiding{1, share, share} }

// weights turn a price into one number.
type weights struct {
	hiding
	// memory is the seconds that a byte is worth, on average over the crowded moments.
	memory  float64
	crowded []int
}

// shares returns what each byte of each part of each link weighs.
func (g *guide) shares(w weights) [][parts]float64 {
	const tieBreak = 1e-3 // Where memory is short, any smaller value is better.
	shares := make([][parts]float64, len(g.links))
	for _, h := range g.holdings {
		share := tieBreak
		for _, moment := range w.crowded {
			if h.first <= moment && moment <= h.last {
				share += 1 / float64(len(w.crowded))
			}
		}
		shares[h.link.index][h.part] += w.memory * share
	}
	return shares
}

// field returns the costs of using one mesh axis in any other way. The first option of each variable is its present one.
func (g *guide) field(c choices, axis int, h hiding, shares [][parts]float64) (*field, [][]*way) {
	options := list.Map(c, func(w *way) []*way { return g.alternatives(w, axis) })
	f := newField(list.Map(g.variables, func(v *variable) []float64 {
		return list.Map(options[v.index], func(w *way) float64 { return g.seconds(v, w) })
	}))
	for i, l := range g.links {
		price, from, to, share := g.pricer(l), options[l.from.index], options[l.to.index], shares[i]
		f.add(l.from.index, l.to.index, func(x, y int) float64 {
			p := price(from[x], to[y])
			return l.turns*(p.kernels+h.exposed*p.exposed+h.early*p.early+h.late*p.late) + share[kept]*p.bytes[kept] + share[terms]*p.bytes[terms] + share[copied]*p.bytes[copied]
		})
	}
	return f, options
}
