package plan

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/graph"
	"github.com/tlua/tlua/runtime/internal/simulate"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/op"
)

// guide prices the choices of a model on one mesh, piece by piece.
type guide struct {
	*search
	*board
	kernels map[kernelKey]float64
	prices  map[*form]map[[2]*mesh.Attr]*price
}

type kernelKey struct {
	way  *way
	work *work
}

// choices holds the way of each variable.
type choices []*way

// price is what one use costs.
type price struct {
	// exposed is the seconds that kernels lose for certain, and hidden those of the collectives that can run beside them.
	exposed, hidden float64
	passages        []device.Passage
	bytes           [parts]float64
}

func (s *search) newGuide(m *mesh.Mesh) *guide {
	return &guide{s, newBoard(m), map[kernelKey]float64{}, map[*form]map[[2]*mesh.Attr]*price{}}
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
	return g.backend.Model.Compute(device.Kernel{Bytes: bytes})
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
	return g.simulate(g.Partition(b.Build(results...)), nil).StepSeconds
}

func (g *guide) simulate(partitioned *graph.Graph, donated []bool) *verdict {
	return simulate.Run(partitioned, g.backend, simulate.Options{Stack: device.Compiled(), Donated: donated, Brief: true})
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
		return p
	}
	if p.bytes[copied] = bytes(to); len(from.Partial()) > 0 {
		p.bytes = [parts]float64{kept: bytes(to), terms: bytes(from)}
	}
	if f.fused {
		p.exposed = g.stream(2 * bytes(from))
	}
	for _, step := range g.Route(f.value.Type, from, to) {
		kind, passage := g.quotes.Collective(step)
		if before, _ := step.Layouts(); kind == "all_gather" && f.early || len(before.Partial()) > 0 && f.late {
			p.exposed, p.hidden = p.exposed+passage.Drag*passage.Seconds, p.hidden+(1-passage.Drag)*passage.Seconds
		} else {
			p.exposed += passage.Seconds
		}
		p.passages = append(p.passages, passage)
	}
	return p
}

// weights turn a price into one number.
type weights struct {
	// hidden is the share of a collective beside the kernels that counts as lost.
	hidden float64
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
func (g *guide) field(c choices, axis int, hidden float64, shares [][parts]float64) (*field, [][]*way) {
	options := list.Map(c, func(w *way) []*way { return g.alternatives(w, axis) })
	f := newField(list.Map(g.variables, func(v *variable) []float64 {
		return list.Map(options[v.index], func(w *way) float64 { return g.seconds(v, w) })
	}))
	for i, l := range g.links {
		price, from, to, share := g.pricer(l), options[l.from.index], options[l.to.index], shares[i]
		f.add(l.from.index, l.to.index, func(x, y int) float64 {
			p := price(from[x], to[y])
			return l.turns*(p.exposed+hidden*p.hidden) + share[kept]*p.bytes[kept] + share[terms]*p.bytes[terms] + share[copied]*p.bytes[copied]
		})
	}
	return f, options
}

// estimate is what the guide expects the simulator to say.
type estimate struct {
	seconds, bytes float64
	// floor is a time that no overlap gets under, and moment is when the memory peaks.
	floor  float64
	moment int
}

func (g *guide) estimate(c choices) (e estimate) {
	var chain, hidden float64
	for i, v := range g.variables {
		chain += g.seconds(v, c[i])
	}
	e.floor = chain
	var names []string
	var loads []float64
	prices := list.Map(g.links, func(l *link) *price {
		p := g.pricer(l)(c[l.from.index], c[l.to.index])
		chain, hidden = chain+l.turns*p.exposed, hidden+l.turns*p.hidden
		for _, passage := range p.passages {
			if !slices.Contains(names, passage.Link) {
				names, loads = append(names, passage.Link), append(loads, 0)
			}
			loads[slices.Index(names, passage.Link)] += l.turns * passage.Seconds
		}
		return p
	})
	busiest := slices.Max(append(loads, 0))
	const unhidden = 0.2 // The first gather and the last reduction have nothing to run beside.
	e.floor, e.seconds = max(e.floor, busiest), max(chain, busiest)+unhidden*min(chain, hidden)

	changes := g.changes
	clear(changes)
	for _, h := range g.holdings {
		bytes := prices[h.link.index].bytes[h.part]
		changes[h.first] += bytes
		changes[h.last+1] -= bytes
	}
	held := 0.0
	for moment, change := range changes {
		if held += change; held > e.bytes {
			e.bytes, e.moment = held, moment
		}
	}
	return e
}
