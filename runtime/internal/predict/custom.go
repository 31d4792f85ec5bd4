package predict

import (
	"cmp"
	"fmt"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
)

// runCustom times a custom op on the first device's blocks: as the kernel that it states, or else op by op.
func (e *execution) runCustom(n *graph.Node, o graph.UserDefined) {
	isOnMesh := n.Results[0].Attr != nil
	if isOnMesh && !o.HasRule() {
		e.notes[fmt.Sprintf("%s has no sharding rule, so it runs on replicated inputs", o.Name())] = true
	}
	_, blocks := n.Local(0)
	if o.HasCost() {
		e.runStatedKernel(n, o, o.StatedCost(blocks))
		return
	}
	local := e.executeAlone(spmd.Plain(e.ctx, o, blocks, n.Origin))
	whole := e.executeAlone(spmd.Plain(e.ctx, o, graph.Types(n.Args), n.Origin))
	runs := distinctRuns(n)
	local.flops, local.secondsAtPeak = runs*whole.flops, runs*whole.secondsAtPeak // These count the whole program.
	e.runRegions(n, repetition{local, 1})
}

func (e *execution) runStatedKernel(n *graph.Node, o graph.UserDefined, local graph.StatedCost) {
	_, model := n.Results[0].On(e.backend)
	e.countFlops(model, n, costOf(o.StatedCost(graph.Types(n.Args))))

	reads, cost := e.fusion.reads(n.Args), costOf(local)
	seconds := model.Compute(sim.Kernel{
		Op:    o.Name(),
		Cost:  cost,
		DType: computeDType(n, cost.Class),
		Bytes: cmp.Or(local.Bytes, memoryTraffic(n, cost.Class, reads, 0)),
	})
	e.launches++
	for _, t := range e.timelines {
		position, ok := t.position(n.Results[0])
		if !ok {
			continue
		}
		start := e.occupy(t, work{reads: reads, seconds: seconds, producer: byKernel, chunks: 1})
		t.countKernel(n.Origin, seconds)
		e.produce(t, n.Results, availability{byKernel, start, t.clock, 1})
		e.recordKernel(t, n, position, start)
	}
}

func costOf(stated graph.StatedCost) sim.Cost {
	if stated.Vector || stated.Flops == 0 {
		return sim.Cost{Class: sim.Streaming, Flops: stated.Flops}
	}
	return sim.Cost{Class: sim.Matrix, Flops: stated.Flops}
}
