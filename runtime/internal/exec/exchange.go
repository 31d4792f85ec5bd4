package exec

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// exchange is a compiled [collective.Exchange]. It makes each block once, for all the replicas that are to hold it.
type exchange struct {
	routing   *collective.Routing
	placement placement
	sets      replicaSets
	// targets has an entry for each set of replicas.
	targets []target
	// A reduce-scatter finds its terms along the reduced axes of the argument's mesh. Any other exchange has one term.
	from    *mesh.Mesh
	reduced []int
	terms   int
}

// target is how one block of an exchange's result is made.
type target struct {
	block tensor.Type
	// background, unless nil, is the value of whatever the transfers leave.
	background *tensor.Tensor
	// combine, unless nil, reduces the terms.
	combine device.Program
}

func (c compiler) exchange(n *graph.Node, o collective.Exchange) *step {
	result := n.Results[0]
	e := &exchange{routing: o.Routing(), from: o.From[0].Mesh(), reduced: o.Reduced(), terms: o.Terms()}
	e.placement = placementOf(result)
	e.sets = e.placement.replicaSets()
	e.targets = make([]target, len(e.sets.leaders))
	for set, position := range graph.Each(c.ctx, e.sets.leaders) {
		t := &e.targets[set]
		t.block = result.Block(position)
		switch background, hasGaps := e.routing.Background(position); {
		case hasGaps:
			t.background = op.Identity(background, result.DType)
		case e.terms == 1:
		case set > 0 && e.targets[set-1].combine != nil && e.targets[set-1].block.Equal(t.block):
			t.combine = e.targets[set-1].combine
		default:
			t.combine = c.onDevice(c.reduction(t.block, e.terms, o.From[0].Combiner()), result)
		}
	}
	return nodeStep(n, e.run)
}

func (e *exchange) run(r *run, args []Blocks) ([]Blocks, error) {
	made := make([]*tensor.Tensor, len(e.targets))
	err := r.eachDevice(len(made), func(set int) error {
		return limit.Run(r.ctx, r, func(guard *limit.Guard) (err error) {
			made[set], err = e.block(r, guard, args, set)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	result := e.sets.blocks(func(set int) *tensor.Tensor { return made[set] })
	r.hold(result)
	return []Blocks{result}, nil
}

// block makes the block of one set of replicas.
func (e *exchange) block(r *run, guard *limit.Guard, args []Blocks, set int) (*tensor.Tensor, error) {
	combine := e.targets[set].combine
	if combine == nil {
		block, _ := e.fetch(r, guard, args, set, 0)
		return block, nil
	}
	terms := make([]*tensor.Tensor, e.terms)
	var copies []*tensor.Tensor
	for term := range terms {
		var copied bool
		terms[term], copied = e.fetch(r, guard, args, set, term)
		if copied {
			copies = append(copies, terms[term])
		}
	}
	reduced, err := combine.Run(r.ctx, r, terms)
	if err != nil {
		return nil, err
	}
	for _, block := range copies {
		r.Free(block)
	}
	return reduced[0], nil
}

// fetch gathers one term of a block. If that is all of some device's block, it shares the buffer and copies nothing.
func (e *exchange) fetch(
	r *run, guard *limit.Guard, args []Blocks, set, term int,
) (block *tensor.Tensor, copied bool) {
	to, position := e.targets[set], e.sets.leaders[set]
	if to.background != nil {
		block = r.New(to.block)
		strided.Fill(guard, block, to.background)
	}
	for t := range e.routing.Transfers(position) {
		t.Source = e.from.Move(t.Source, e.reduced, term)
		if r.account != nil {
			e.countReceived(r.account, position, t, to.block.DType)
		}
		source := args[t.Arg][t.Source]
		if block == nil {
			if isWhole(t, source) && source.Type().Equal(to.block) {
				return source, false
			}
			block = r.New(to.block)
		}
		t.Copy(guard, block, source)
	}
	if block == nil { // It has no elements.
		block = r.New(to.block)
	}
	return block, true
}

// countReceived charges a transfer to each replica that does not hold its source.
func (e *exchange) countReceived(a *account, leader int, t collective.Transfer, d tensor.DType) {
	if e.placement.mesh == nil {
		return
	}
	for _, position := range e.placement.replicasOf(leader) {
		if !e.routing.Holds(position, t) {
			a.receive(e.placement.mesh.ID(position), t.Shape().Size()*d.Size())
		}
	}
}

// isWhole reports whether a transfer takes all of a block as it is.
func isWhole(t collective.Transfer, block *tensor.Tensor) bool {
	whole := func(s graph.Span, size int) bool { return s == graph.WholeSpan(size) }
	return slices.EqualFunc(t.Spans, block.Shape(), whole)
}
