package simulate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/graph"
	"github.com/tlua/tlua/runtime/report"
)

// listed is how many of the largest values a peak names.
const listed = 5

// HighWater is the moment at which the fullest device holds most.
type HighWater struct {
	Bytes, Capacity int64
	Memory          report.Memory
	Largest         []report.Value
	// Origin is the node that runs at that moment.
	Origin graph.Origin
}

// life is the nodes between which a stored value exists, both included.
type life struct {
	value       *graph.Value
	bytes       int64
	first, last int
	category    *int64
}

// Peak finds the high-water mark from the lifetimes of the stored values. It counts the host's memory
// only if the program uses no other device.
func Peak(g *graph.Graph, backend *device.Backend, donated []bool) HighWater {
	var h HighWater
	lives := lifetimes(g, donated, &h.Memory)
	onHost := func(l *life) bool { return l.value.Attr == nil && l.value.Device == device.HostName }
	if h.Capacity = backend.HostModel.Memory(); slices.ContainsFunc(lives, func(l *life) bool { return !onHost(l) }) {
		h.Capacity = backend.Model.Memory()
		lives = slices.DeleteFunc(lives, func(l *life) bool { return backend.Kind != "cpu" && onHost(l) })
	}
	changes := make([]int64, len(g.Nodes)+2)
	for _, l := range lives {
		changes[l.first] += l.bytes
		changes[l.last+1] -= l.bytes
	}
	var held int64
	moment := 0
	for i, change := range changes[:len(g.Nodes)+1] {
		held += change
		var inside int64
		if i < len(g.Nodes) {
			inside = workingMemory(g.Nodes[i], backend)
		}
		if held+inside > h.Bytes {
			h.Bytes, h.Memory.Temporaries, moment = held+inside, inside, i
		}
	}
	if len(g.Nodes) > 0 {
		h.Origin = g.Nodes[min(moment, len(g.Nodes)-1)].Origin
	}
	lives = slices.DeleteFunc(lives, func(l *life) bool { return moment < l.first || moment > l.last })
	slices.SortStableFunc(lives, func(a, b *life) int { return cmp.Compare(b.bytes, a.bytes) })
	for i, l := range lives {
		if *l.category += l.bytes; i < listed {
			h.Largest = append(h.Largest, describe(l))
		}
	}
	return h
}

// HostPeak bounds the memory that a run takes of the machine that it really runs on, where every
// device's blocks are and replicas share one. The arguments are not counted.
func HostPeak(g *graph.Graph) (peak int64) {
	changes := make([]int64, len(g.Nodes)+2)
	for _, l := range lifetimes(g, nil, &report.Memory{})[len(g.Params):] {
		bytes := l.bytes
		if attr := l.value.Attr; attr != nil {
			bytes *= int64(attr.Blocks() / attr.Mesh().Parts(attr.Replicas()))
		}
		changes[l.first] += bytes
		changes[l.last+1] -= bytes
	}
	var held int64
	for i, change := range changes {
		held += change
		if peak = max(peak, held); i >= len(g.Nodes) {
			continue
		}
		if nested, ok := g.Nodes[i].Op.(graph.Nested); ok {
			peak = max(peak, held+slices.Max(list.Map(nested.Regions(), HostPeak)))
		}
	}
	return peak
}

// workingMemory is what the graphs inside a node hold beyond their parameters.
func workingMemory(n *graph.Node, backend *device.Backend) (bytes int64) {
	if nested, ok := n.Op.(graph.Nested); ok {
		for _, region := range nested.Regions() {
			peak := Peak(region, backend, nil)
			bytes = max(bytes, peak.Bytes-peak.Memory.Arguments)
		}
	}
	return bytes
}

func lifetimes(g *graph.Graph, donated []bool, m *report.Memory) []*life {
	f, end := fuse(g), len(g.Nodes)
	var lives []*life
	byValue := make(map[*graph.Value]*life, len(g.Nodes))
	begin := func(v *graph.Value, at int, category *int64) {
		byValue[v] = &life{v, int64(v.Block(0).Bytes()), at, at, category}
		lives = append(lives, byValue[v])
	}
	for _, v := range g.Params {
		begin(v, 0, &m.Arguments)
	}
	for i, n := range g.Nodes {
		if f.inlined[n.Results[0]] {
			continue
		}
		for _, v := range f.reads(n.Args) {
			l := byValue[v]
			if l.last = i; n.Origin.Backward && v.Node != nil && !v.Node.Origin.Backward {
				l.category = &m.Activations
			}
		}
		for _, v := range n.Results {
			begin(v, i, &m.Temporaries)
		}
	}
	for _, v := range g.Results {
		if byValue[v].last = end; v.Node != nil {
			byValue[v].category = &m.Results
		}
	}
	for i, v := range g.Params {
		if i >= len(donated) || !donated[i] {
			byValue[v].last = end
		}
	}
	for i, n := range g.Nodes { // An elementwise result overwrites an argument that dies there.
		if v := n.Results[0]; !f.inlined[v] && n.Cost().Class == graph.Elementwise {
			reads := f.reads(n.Args)
			if k := slices.IndexFunc(reads, func(r *graph.Value) bool { return byValue[r].last == i && r.Block(0).Equal(v.Block(0)) }); k >= 0 {
				byValue[v].first++
			}
		}
	}
	return lives
}

func describe(l *life) report.Value {
	v := l.value
	if v.Node == nil {
		return report.Value{What: fmt.Sprintf("an argument, %v", v.Block(0)), Bytes: l.bytes}
	}
	return report.Value{What: fmt.Sprintf("%v from %s", v.Block(0), v.Node.Origin.Op), Where: v.Node.Origin.Where(), Bytes: l.bytes}
}
