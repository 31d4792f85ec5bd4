package plan

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/internal/predict"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/report"
)

// meshSearch is the search on one mesh. Its cost model prices each variable and each edge of the cost graph on its
// own, so that the sum can be minimised far faster than programs can be simulated.
type meshSearch struct {
	*search
	*strategyTable

	// These save working anything out twice.
	kernelTimes map[kernelTimeKey]float64
	edgeCosts   map[*edgeTraits]map[[2]*mesh.Attr]*edgeCost
	routes      map[routeKey][]routeStep
}

type kernelTimeKey struct {
	strategy *strategy
	kernel   *kernel
}

type routeKey struct {
	typeText string
	from, to *mesh.Attr
}

// routeStep is one collective of a resharding.
type routeStep struct {
	predict.CollectivePrice
	reduces bool
}

// assignment holds the strategy of each variable.
type assignment []*strategy

// times splits some seconds by how well the simulator can be expected to hide them.
type times struct {
	kernels float64
	// exposed is what kernels wait for certain.
	exposed float64
	// prefetched and deferred are the gathers and the reductions that can run beside kernels.
	prefetched, deferred float64
}

// edgeCost is the cost of one run of an edge. Its kernels are what fusion gains or loses.
type edgeCost struct {
	times
	collectives []hardware.TrafficCost
	bytes       [bufferKinds]int64
}

func (s *search) newMeshSearch(m *mesh.Mesh) *meshSearch {
	table := newStrategyTable(s.ctx, m)
	table.Exhaustive = s.isTiny() && m.Rank() <= 2
	return &meshSearch{
		search:        s,
		strategyTable: table,
		kernelTimes:   map[kernelTimeKey]float64{},
		edgeCosts:     map[*edgeTraits]map[[2]*mesh.Attr]*edgeCost{},
		routes:        map[routeKey][]routeStep{},
	}
}

// variableSeconds is the time of all the kernels of a variable, under a strategy.
func (m *meshSearch) variableSeconds(v *variable, s *strategy) (total float64) {
	for i, k := range v.kernels {
		seconds, known := m.kernelTimes[kernelTimeKey{s, k}]
		if !known {
			seconds = m.kernelSeconds(k, s)
			m.kernelTimes[kernelTimeKey{s, k}] = seconds
		}
		total += v.runs[i] * seconds
	}
	return total
}

func (m *meshSearch) kernelSeconds(k *kernel, s *strategy) float64 {
	sig := s.signature
	if graph.Is[graph.UserDefined](sig.Op) || m.Communicates(sig.Node, s.Strategy) {
		return m.simulateOp(s)
	}
	n := &graph.Node{Op: sig.Op, Args: withLayouts(sig.Args, s.Args), Results: withLayouts(sig.Results, s.Results)}
	reads := list.Pick(n.Args, k.reads)
	if k.launches {
		return m.pricer.Kernel(n, reads)
	}
	// A fused op adds only its reads to the kernel of its user.
	bytes := 0
	for _, v := range reads {
		bytes += v.Block(0).Bytes()
	}
	return m.pricer.MemoryBound(float64(bytes)) - m.pricer.MemoryBound(0)
}

// withLayouts returns stand-ins for some values, in no graph.
func withLayouts(values []*graph.Value, attrs []*mesh.Attr) []*graph.Value {
	laidOut := make([]*graph.Value, len(values))
	for i, v := range values {
		laidOut[i] = &graph.Value{Type: v.Type, Attr: attrs[i]}
	}
	return laidOut
}

// simulateOp times an op that is more than one kernel, as a program of its own.
func (m *meshSearch) simulateOp(s *strategy) float64 {
	b := graph.NewBuilder()
	b.Origin = s.signature.Origin
	params := make([]*graph.Value, len(s.Args))
	for i, arg := range s.signature.Args {
		params[i] = b.Param(arg.Type, s.Args[i], "")
	}
	results := b.Apply(s.signature.Op, params...)
	for i, v := range results {
		results[i] = b.Apply(op.Shard{Attr: s.Results[i]}, v)[0]
	}
	partitioned := m.Partition(b.Build(results...))
	const workPerNode = 50
	m.spend(workPerNode * len(partitioned.Nodes))
	return m.predict(partitioned, nil).StepSeconds
}

func (s *search) predict(partitioned *graph.Graph, donated []bool) *report.Prediction {
	o := predict.Options{Stack: hardware.Compiled(), Donated: donated, Brief: true}
	return predict.Run(s.ctx, partitioned, s.backend, o)
}

// edgeCoster returns a function that gives the cost of an edge, for the strategies at its ends.
func (m *meshSearch) edgeCoster(e *edge) func(from, to *strategy) *edgeCost {
	known := m.edgeCosts[e.traits]
	if known == nil {
		known = map[[2]*mesh.Attr]*edgeCost{}
		m.edgeCosts[e.traits] = known
	}
	return func(from, to *strategy) *edgeCost {
		layouts := [2]*mesh.Attr{from.Results[e.result], to.Args[e.arg]}
		cost := known[layouts]
		if cost == nil {
			computed := m.stackIf(e.traits.fromStacked, layouts[0])
			needed := m.layoutBefore(e.traits.via, m.stackIf(e.traits.toStacked, layouts[1]))
			cost = m.reshardingCost(e.traits, computed, needed)
			known[layouts] = cost
		}
		return cost
	}
}

// reshardingCost is the cost of an edge whose value is computed in one layout, and needed in another or the same.
func (m *meshSearch) reshardingCost(t *edgeTraits, from, to *mesh.Attr) *edgeCost {
	blockBytes := func(attr *mesh.Attr) int64 {
		return int64(attr.Block(t.typ.Shape, 0).Shape.Size()) * int64(t.typ.DType.Size())
	}
	writeAndRead := 2 * float64(blockBytes(from))
	cost := &edgeCost{}
	if from == to {
		cost.bytes[valueBuffer] = blockBytes(from)
		if t.hasEpilogue {
			cost.kernels = -m.pricer.MemoryBound(writeAndRead)
		}
		return cost
	}
	if isPending(from) {
		cost.bytes[unreducedBuffer], cost.bytes[valueBuffer] = blockBytes(from), blockBytes(to)
	} else {
		cost.bytes[valueBuffer], cost.bytes[reshardedBuffer] = blockBytes(from), blockBytes(to)
	}
	if t.fused {
		cost.kernels = m.pricer.MemoryBound(writeAndRead)
	}
	for _, step := range m.route(t, from, to) {
		isPrefetched, isDeferred := step.Kind == "all_gather" && t.canPrefetch, step.reduces && t.canDefer
		time := step.Alone
		if t.inLoop && (isPrefetched || isDeferred) {
			time = step.Bucketed
		}
		cost.collectives = append(cost.collectives, time)
		cost.exposed += time.Drag * time.Seconds // Even a hidden collective slows the kernels beside it.
		switch rest := (1 - time.Drag) * time.Seconds; {
		case isPrefetched:
			cost.prefetched += rest
		case isDeferred:
			cost.deferred += rest
		default:
			cost.exposed += rest
		}
	}
	return cost
}

func (m *meshSearch) route(t *edgeTraits, from, to *mesh.Attr) []routeStep {
	key := routeKey{t.typeText, from, to}
	if m.routes[key] == nil {
		steps := collective.Reshard(m.ctx, t.typ, from, to).Steps
		m.routes[key] = list.Map(steps, func(step collective.Op) routeStep {
			before, _ := step.Layouts()
			return routeStep{m.pricer.Collective(step), isPending(before)}
		})
		const workPerRoute, workPerStep = 4, 8
		m.spend(workPerRoute + workPerStep*len(m.routes[key]))
	}
	return m.routes[key]
}
