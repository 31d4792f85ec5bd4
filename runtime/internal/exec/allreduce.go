package exec

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// share is the run of a block's elements that one device of a group reduces.
type share struct {
	leader, member int
	typ            tensor.Type
	offset         int // in bytes
	combine        device.Program
}

// compileAllReduce has each device reduce its share of the block, and then gathers the shares into
// the one buffer that the group holds.
func compileAllReduce(ctx context.Context, n *graph.Node, axes []int, backend *hardware.Backend) *step {
	result, combiner := n.Results[0], n.Args[0].Attr.Combiner()
	m, size := result.Attr.Mesh(), result.DType.Size()
	terms := m.Parts(axes)
	positions, followed := teamOf(result).leaders()
	var shares []share
	programs := map[int]device.Program{}
	for leader, position := range positions {
		elements := result.Block(position).Shape.Size()
		longest := (elements + terms - 1) / terms
		for member := 0; member*longest < elements; member++ {
			length := min(longest, elements-member*longest)
			t := tensor.Type{DType: result.DType, Shape: tensor.Shape{length}}
			if programs[length] == nil {
				programs[length] = compileLocal(ctx, combination(t, terms, combiner), result, backend)
			}
			shares = append(shares, share{leader, member, t, member * longest * size, programs[length]})
		}
	}
	return nodeStep(n, func(r *run, args []Blocks) ([]Blocks, error) {
		if terms == 1 {
			same := slices.Clone(args[0])
			r.hold(same)
			return []Blocks{same}, nil
		}
		blocks := r.allocate(result)
		return []Blocks{blocks}, r.eachDevice(len(shares), func(i int) error {
			s, position := shares[i], positions[shares[i].leader]
			reduced, err := s.combine.Run(r.ctx, r, list.Map(list.Range(0, terms), func(term int) *tensor.Tensor {
				return args[0][m.Move(position, axes, term)].View(s.typ, s.offset)
			}))
			if err != nil {
				return err
			}
			bytes := copy(tensor.Data[byte](blocks[position])[s.offset:], tensor.Data[byte](reduced[0]))
			r.Free(reduced[0])
			for p := 0; r.account != nil && p < len(followed); p++ {
				if followed[p] == s.leader && m.Index(p, axes) == s.member {
					r.account.receive(m.ID(p), (terms-1)*bytes)
				} else if followed[p] == s.leader {
					r.account.receive(m.ID(p), bytes)
				}
			}
			return nil
		})
	})
}
