package exec

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// allReduce is a compiled [collective.AllReduce]. Each device of a group reduces one chunk of the block, as in a
// reduce-scatter, and writes it to the one buffer that the group holds.
type allReduce struct {
	result    *graph.Value
	placement placement
	// axes are those of a group, which has a device for each term, or partial result.
	axes   []int
	terms  int
	chunks []chunk
}

// chunk is the run of a block's elements that one device of a group reduces.
type chunk struct {
	// leader is the first position that holds the block, and member the device's index in its group.
	leader, member int
	typ            tensor.Type
	offset         int // in bytes
	combine        device.Program
}

func (c compiler) allReduce(n *graph.Node, o collective.AllReduce) *step {
	result := n.Results[0]
	a := &allReduce{result: result, placement: placementOf(result), axes: o.Axes()}
	a.terms = a.placement.mesh.Parts(a.axes)
	byLength := map[int]device.Program{}
	for _, leader := range graph.Each(c.ctx, a.placement.replicaSets().leaders) {
		elements := result.Block(leader).Shape.Size()
		longest := (elements + a.terms - 1) / a.terms
		for member := 0; member*longest < elements; member++ {
			start := member * longest
			length := min(longest, elements-start)
			t := tensor.Type{DType: result.DType, Shape: tensor.Shape{length}}
			if byLength[length] == nil {
				byLength[length] = c.onDevice(c.reduction(t, a.terms, o.From.Combiner()), result)
			}
			a.chunks = append(a.chunks, chunk{leader, member, t, start * result.DType.Size(), byLength[length]})
		}
	}
	return nodeStep(n, a.run)
}

func (a *allReduce) run(r *run, args []Blocks) ([]Blocks, error) {
	if a.terms == 1 {
		same := slices.Clone(args[0])
		r.hold(same)
		return []Blocks{same}, nil
	}
	result := r.allocate(a.result)
	err := r.eachDevice(len(a.chunks), func(i int) error { return a.reduceChunk(r, a.chunks[i], args[0], result) })
	return []Blocks{result}, err
}

func (a *allReduce) reduceChunk(r *run, c chunk, arg, result Blocks) error {
	terms := make([]*tensor.Tensor, a.terms)
	for term := range terms {
		terms[term] = arg[a.placement.mesh.Move(c.leader, a.axes, term)].View(c.typ, c.offset)
	}
	reduced, err := c.combine.Run(r.ctx, r, terms)
	if err != nil {
		return err
	}
	defer r.Free(reduced[0])
	if r.account != nil {
		a.countReceived(r.account, c)
	}
	return r.copyBlocks(plain(result[c.leader].View(c.typ, c.offset)), reduced[:1])
}

// countReceived charges the other terms of a chunk to the device that reduces it, and the total to all the others.
func (a *allReduce) countReceived(account *account, c chunk) {
	m := a.placement.mesh
	for _, position := range a.placement.replicasOf(c.leader) {
		bytes := c.typ.Bytes()
		if m.Index(position, a.axes) == c.member {
			bytes *= a.terms - 1
		}
		account.receive(m.ID(position), bytes)
	}
}

// reduction is the graph that combines terms of one type. Narrow floats add up in their accumulator.
func (c compiler) reduction(t tensor.Type, terms int, by mesh.Combiner) *graph.Graph {
	b := graph.NewBuilder()
	defer b.Within(c.ctx)()
	convert := func(x *graph.Value, d tensor.DType) *graph.Value {
		if x.DType == d || !t.DType.IsFloat() {
			return x
		}
		return b.Apply(op.Convert{To: d}, x)[0]
	}
	nextTerm := func() *graph.Value { return convert(b.Param(t, nil, ""), t.DType.Accumulator()) }
	total := nextTerm()
	for range terms - 1 {
		total = b.Apply(op.Combining(by), total, nextTerm())[0]
	}
	return b.Build(convert(total, t.DType))
}
