package predict

import (
	"context"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/units"
)

// An imported program may itself move values to the host's memory and back, as JAX's pinned_host does. They take none
// of a device's memory meanwhile, and travel over its host link.

// hostResidents marks the values that a program keeps in the host's memory.
type hostResidents map[*graph.Value]bool

func findHostResidents(ctx context.Context, g *graph.Graph) hostResidents {
	if !g.Holds(graph.Is[graph.MemoryMove]) {
		return nil
	}
	h := hostResidents{}
	h.add(ctx, g)
	return h
}

// add follows the values of a graph from each move to the host, through whatever only rearranges them.
func (h hostResidents) add(ctx context.Context, g *graph.Graph) {
	for _, n := range graph.Each(ctx, g.Nodes) {
		switch o := n.Op.(type) {
		case graph.MemoryMove:
			host, already := o.Space()
			h[n.Results[0]] = host
			for v := n.Args[0]; already; v = v.Node.Args[0] {
				h[v] = host
				if v.Node == nil || !isCopy(v.Node) {
					break
				}
			}
		case graph.ControlFlow:
			h.addRegions(ctx, n, o)
		case graph.Barrier:
			for i, v := range n.Results {
				h[v] = h[n.Args[i]]
			}
		default:
			onlyMoves := n.Cost().Flops == 0 && !mayHoldMatmul(n) || graph.Is[graph.Lookup](n.Op)
			if onlyMoves && anyMarked(h, n.Args) {
				mark(h, n.Results)
			}
		}
	}
}

func (h hostResidents) addRegions(ctx context.Context, n *graph.Node, flow graph.ControlFlow) {
	loop, _ := graph.LoopOf(n.Op)
	for i, region := range flow.Regions() {
		for k, operand := range flow.Operands(i) {
			h[region.Params[k]] = h[n.Args[operand]]
		}
		h.add(ctx, region)
		if region == loop.Test {
			continue
		}
		for k, v := range n.Results {
			h[v] = h[region.Results[k]]
		}
	}
}

// only returns the buffers that are in the host's memory, or else those that are not.
func (h hostResidents) only(inHost bool, buffers []*buffer) []*buffer {
	if h == nil && !inHost {
		return buffers
	}
	return slices.DeleteFunc(slices.Clone(buffers), func(b *buffer) bool { return h[b.value] != inHost })
}

// runMemoryMove times a copy over the host link, which carries both directions at once.
func (e *execution) runMemoryMove(n *graph.Node) {
	arg, result := n.Args[0], n.Results[0]
	if e.hostResidents[arg] == e.hostResidents[result] {
		e.runAlias(n)
		return
	}
	why, stream := "%v comes from the host's memory", ", fetching"
	if e.hostResidents[result] {
		why, stream = "%v goes to the host's memory", ", storing"
	}
	message := hardware.Traffic{Kind: "copy", Bytes: float64(blockBytes(result, 0))}
	time := e.backend.Model.Communicate(message)
	time.Link += stream
	c := e.newCommunication(n.Origin, message.Kind, message.Bytes, fmt.Sprintf(why, result.Block(0)), time)
	e.launches++
	for _, t := range e.timelines {
		if t.runs(n) {
			e.communicate(t, n, c, false)
		}
	}
}

// noteHostResidents says how much the host holds for a device. It is not checked that the host can.
func (s *simulation) noteHostResidents() {
	if s.hostResidents == nil {
		return
	}
	profile := NewProfile(len(s.program.Nodes) + 1)
	for _, b := range s.hostResidents.only(true, s.ownBuffers(s.program, s.Donated)) {
		profile.Add(b.Range, blockBytes(b.value, 0))
	}
	if peak, _ := profile.Peak(); peak > 0 {
		const note = "the program keeps up to %s in the host's memory for each device, which is taken to be there"
		s.notes[fmt.Sprintf(note, units.Bytes(float64(peak)))] = true
	}
}
