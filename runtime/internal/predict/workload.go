package predict

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// This file describes a node to the hardware model: its arithmetic, its format and the bytes that it moves.

// kernelSeconds prices what the device at a position does for a node that reads some stored values.
func (s *simulation) kernelSeconds(model sim.Model, n *graph.Node, reads []*graph.Value, position int) float64 {
	cost := s.localCost(n, position)
	if o, ok := n.Op.(graph.Redundant); ok {
		cost.Flops *= o.WorkPerFlop()
		cost.Product.Depth *= int(o.WorkPerFlop())
	}
	k := sim.Kernel{
		Op:    n.Op.Name(),
		Cost:  cost,
		DType: computeDType(n, cost.Class),
		Bytes: max(memoryTraffic(n, cost.Class, reads, position)-cost.UnreadBytes, 0),
		Flash: s.Stack.Flash,

		Sustained: s.Stack.Sustained,
	}
	k.Bytes += s.Stack.IndexingCost * indexedBytes(n, position)
	if !cost.Precision.IsScaled() {
		return model.Compute(k)
	}
	format := model.Spec().Peaks.Nearest(k.Format())
	if !format.IsScaled() { // The chip has no such format, so nothing is rounded.
		return model.Compute(k)
	}
	return s.roundedProductSeconds(model, k, format, n, position)
}

// roundedProductSeconds prices a product that reads its factors in a scaled format. A kernel of its own rounds the
// first, unless the stack fuses that. The second is taken to be rounded beforehand, as frameworks round each weight
// once for all its uses.
func (s *simulation) roundedProductSeconds(
	model sim.Model, k sim.Kernel, format sim.Format, n *graph.Node, position int,
) float64 {
	roundingSeconds, storedBytes, savedBytes := 0.0, k.Bytes+k.UnreadBytes, 0.0
	for i, factor := range n.Args[:2] {
		stored := storedForm(factor).Block(position)
		isPacked := !stored.DType.IsFloat() // The codes of a quantised matrix are read as they are.
		wide, narrow := float64(stored.Bytes()), float64(stored.Shape.Size())*format.Bytes()
		if isPacked || narrow >= wide {
			continue
		}
		savedBytes += wide - narrow
		if i == 0 && !k.RoundedAlready && !s.Stack.FusedRounding {
			rounding := sim.Cost{Class: sim.Elementwise, Precision: format, Flops: float64(stored.Shape.Size())}
			convert := sim.Kernel{Op: "convert", Cost: rounding, DType: stored.DType, Bytes: wide + narrow}
			roundingSeconds = model.Compute(convert)
		}
	}
	if storedBytes > 0 {
		k.Bytes *= max(1-savedBytes/storedBytes, 0)
	}
	return roundingSeconds + model.Compute(k)
}

// widensBytes reports whether a node converts from a dtype of 8 bits. A matmul or an attention does that in its
// registers, and so reads a weight or a KV cache as it is stored.
func widensBytes(n *graph.Node) bool {
	return graph.Is[graph.Conversion](n.Op) && n.Args[0].DType.Size() == 1 && n.Args[0].DType != tensor.Bool
}

// storedForm looks through views for a value of 8 bits that a factor is widened from, and else returns the factor.
func storedForm(factor *graph.Value) *graph.Value {
	v := factor
	for v.Node != nil && v.Node.Cost().Class == sim.Reindexing {
		v = v.Node.Args[0]
	}
	if v.Node != nil && widensBytes(v.Node) {
		return v.Node.Args[0]
	}
	return factor
}

// computeDType is the [sim.Kernel.DType] of a node. Integers are widened before they are multiplied, but a matrix unit
// takes those of 8 bits as they are.
func computeDType(n *graph.Node, class sim.Class) tensor.DType {
	if !class.UsesMatrixUnits() || len(n.Args) == 0 {
		return n.Results[0].DType
	}
	d := n.Args[0].DType
	isWide := func(factor *graph.Value) bool { return storedForm(factor).DType.Size() > 1 }
	if d.IsInteger() && !slices.ContainsFunc(n.Args, isWide) {
		return tensor.I8
	}
	return d
}

// timeAtPeak is the least time of a node's arithmetic on the matrix units of one device.
func (s *simulation) timeAtPeak(model sim.Model, n *graph.Node, cost sim.Cost) float64 {
	asked := sim.Kernel{Cost: cost, DType: computeDType(n, cost.Class)}.Format()
	peaks := model.Spec().Peaks
	switch isLacking := peaks.Stated(asked) == 0; {
	case isLacking && asked.IsScaled():
		wider := peaks.Nearest(asked)
		s.notes[fmt.Sprintf("this chip has no %v, so such products are priced in %v", asked, wider)] = true
	case isLacking && asked == sim.F64:
		s.notes["this chip has no f64, so such products are priced as emulated in f32"] = true
	}
	return cost.Flops / peaks.Rate(asked)
}

// localCost is the arithmetic of the device at a position. Where the queries of a causal attention are split, the
// device with the last ones has most to do, and the others wait for it.
func (s *simulation) localCost(n *graph.Node, position int) sim.Cost {
	cost, attr := n.LocalCost(position), n.Results[0].Attr
	if cost.Scores.Queries == 0 || attr == nil || !graph.Is[graph.Shardable](n.Op) {
		return cost
	}
	const sequenceAxis = 2 // of [batch, heads, sequence, width]
	m, meshAxes := attr.Mesh(), n.Args[0].Attr.Dim(sequenceAxis)
	last := n.LocalCost(m.Move(position, meshAxes, m.Parts(meshAxes)-1))
	switch {
	case s.Stack.BalanceAttention:
		// A ring of devices takes the keys a block at a time, so the tiles of one step differ as those of one block do.
		spread := float64(cost.Scores.MostKeys) - cost.Scores.MeanKeys
		cost.Flops = (cost.Flops + last.Flops) / 2
		cost.Scores.MeanKeys = (cost.Scores.MeanKeys + last.Scores.MeanKeys) / 2
		cost.Scores.MostKeys = int(cost.Scores.MeanKeys + spread + 0.5)
	case last.Flops > cost.Flops:
		cost.Flops, cost.Scores = last.Flops, last.Scores
	}
	return cost
}

// memoryTraffic is the bytes that a kernel reads and writes on the device at a position.
func memoryTraffic(n *graph.Node, class sim.Class, reads []*graph.Value, position int) (bytes float64) {
	for _, v := range reads {
		bytes += float64(blockBytes(v, position))
	}
	for _, v := range n.Results {
		bytes += float64(blockBytes(v, position))
	}
	readsOnlyWhatItWrites := graph.Is[graph.Lookup](n.Op) || class == sim.Reindexing
	if readsOnlyWhatItWrites {
		return min(bytes, 2*float64(blockBytes(n.Results[0], position)))
	}
	return bytes
}

// indexedBytes is what a gather fetches by its indices, or what a scatter adds by them.
func indexedBytes(n *graph.Node, position int) float64 {
	switch n.Op.(type) {
	case graph.Lookup:
		return float64(blockBytes(n.Results[0], position))
	case op.ScatterAdd:
		return float64(blockBytes(n.Args[0], position))
	}
	return 0
}
