package exec

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// delivery is how one block of a collective's result is made.
type delivery struct {
	block tensor.Type
	// transfers make the first term. With a reduction, combine joins it with the others.
	transfers []collective.Transfer
	combine   device.Program
	// fill, unless nil, is the value of whatever the transfers leave.
	fill *tensor.Tensor
}

func compileCollective(ctx context.Context, n *graph.Node, o collective.Op, backend *hardware.Backend) *step {
	if exchange, ok := o.(collective.Exchange); ok {
		return compileExchange(ctx, n, exchange, backend)
	}
	return compileAllReduce(ctx, n, o.Axes(), backend)
}

// compileExchange makes each block once, for all the replicas that are to hold it.
func compileExchange(ctx context.Context, n *graph.Node, exchange collective.Exchange, backend *hardware.Backend) *step {
	result := n.Results[0]
	from, reduced, terms := exchange.From[0], exchange.Reduced(), 1
	if len(reduced) > 0 {
		terms = from.Mesh().Parts(reduced)
	}
	positions, followed := teamOf(result).leaders()
	deliveries := make([]delivery, len(positions))
	for i, transfers := range exchange.Transfers(positions) {
		d := delivery{block: result.Block(positions[i]), transfers: transfers}
		switch {
		case exchange.Blank(positions[i]):
			d.transfers, d.fill = nil, op.Identity(result.Attr.Combiner(), result.DType)
		case exchange.InPlace() && covered(transfers) < d.block.Shape.Size():
			d.fill = op.Identity(result.Attr.Combiner(), result.DType)
		case covered(transfers) < d.block.Shape.Size():
			d.fill = tensor.New(tensor.Type{DType: result.DType})
		case terms > 1 && i > 0 && deliveries[i-1].block.Equal(d.block):
			d.combine = deliveries[i-1].combine
		case terms > 1:
			d.combine = compileLocal(ctx, combination(d.block, terms, from.Combiner()), result, backend)
		}
		deliveries[i] = d
	}
	return nodeStep(n, func(r *run, args []Blocks) ([]Blocks, error) {
		made := make(Blocks, len(positions))
		err := r.eachDevice(len(positions), func(i int) (err error) {
			made[i], err = deliveries[i].run(r, terms, func(t collective.Transfer, term int) *tensor.Tensor {
				if len(reduced) > 0 {
					t.Source = from.Mesh().Move(t.Source, reduced, term)
				}
				for position := 0; r.account != nil && position < len(followed); position++ {
					if followed[position] == i && !exchange.Holds(position, t) {
						r.account.receive(result.Attr.Mesh().ID(position), t.Shape().Size()*result.DType.Size())
					}
				}
				return args[t.Arg][t.Source]
			})
			return err
		})
		if err != nil {
			return nil, err
		}
		blocks := list.Pick(made, followed)
		r.hold(blocks)
		return []Blocks{blocks}, nil
	})
}

func covered(transfers []collective.Transfer) (elements int) {
	for _, t := range transfers {
		elements += t.Shape().Size()
	}
	return elements
}

// combination is the graph that reduces terms of one type. Narrow floats add up in F32.
func combination(t tensor.Type, terms int, c mesh.Combiner) *graph.Graph {
	b := graph.NewBuilder()
	convert := func(x *graph.Value, d tensor.DType) *graph.Value {
		if x.DType == d || !d.IsFloat() || !x.DType.IsFloat() {
			return x
		}
		return b.Apply(op.Convert{To: d}, x)[0]
	}
	total := convert(b.Param(t, nil, ""), t.DType.Accumulator())
	for range terms - 1 {
		total = b.Apply(op.Combining(c), total, convert(b.Param(t, nil, ""), total.DType))[0]
	}
	return b.Build(convert(total, t.DType))
}

func (d delivery) run(r *run, terms int, source func(t collective.Transfer, term int) *tensor.Tensor) (*tensor.Tensor, error) {
	var copies []*tensor.Tensor
	fetch := func(term int) *tensor.Tensor {
		sources := list.Map(d.transfers, func(t collective.Transfer) *tensor.Tensor { return source(t, term) })
		if len(sources) == 1 && d.fill == nil && isWhole(d.transfers[0], sources[0]) {
			return sources[0]
		}
		block := r.New(d.block)
		if d.fill != nil {
			strided.Fill(nil, block, d.fill)
		}
		for i, t := range d.transfers {
			t.Copy(nil, block, sources[i])
		}
		copies = append(copies, block)
		return block
	}
	if d.combine == nil {
		return fetch(0), nil
	}
	results, err := d.combine.Run(r.ctx, r, list.Map(list.Range(0, terms), fetch))
	if err != nil {
		return nil, err
	}
	for _, block := range copies {
		r.Free(block)
	}
	return results[0], nil
}

// isWhole reports whether a transfer takes all of a block as it is, so that its buffer can be shared.
func isWhole(t collective.Transfer, block *tensor.Tensor) bool {
	return slices.EqualFunc(t.Spans, block.Shape(), func(s graph.Span, size int) bool { return s == graph.WholeSpan(size) })
}
