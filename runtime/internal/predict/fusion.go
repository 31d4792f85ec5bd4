package predict

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
)

// maxFusedInputs is how many stored values one kernel reads, at most.
const maxFusedInputs = 16

// Kernels is how a compiler fuses the nodes of a graph into kernels. A fused value is never stored: each kernel that
// needs it computes it on the fly. Such are views, casts to a wider dtype, and elementwise results that only one
// kernel reads.
//
// In tanh(a*b + 1), the product and the sum are fused. One kernel reads a and b, and stores the tanh.
//
// This is all that a measured run shares with a prediction.
type Kernels struct {
	// eager fuses only the ops of one call in the script.
	eager bool
	fused map[*graph.Value]bool
	// inputs holds, for each fused value, the stored ones that it is computed from.
	inputs  map[*graph.Value][]*graph.Value
	readers map[*graph.Value]readers
}

// readers is the kernels that read a value.
type readers struct {
	// only is the node of the kernel, or nil if there are several.
	only *graph.Node
	// needMemory says that one of them cannot compute its input on the fly, as a matmul cannot. needWide says
	// that it cannot even widen one of 8 bits, which a matmul can.
	needMemory, needWide bool
}

// KernelsOf fuses the nodes of a partitioned graph as a compiler would. It fails as [graph.CheckContext] does.
func KernelsOf(ctx context.Context, g *graph.Graph) Kernels { return fuse(ctx, g, false) }

func (s *simulation) kernelsOf(g *graph.Graph) Kernels {
	k, known := s.kernels[g]
	if !known {
		k = fuse(s.ctx, g, s.Stack.Eager)
		s.kernels[g] = k
	}
	return k
}

func fuse(ctx context.Context, g *graph.Graph, eager bool) Kernels {
	k := Kernels{
		eager:   eager,
		fused:   make(map[*graph.Value]bool, len(g.Nodes)),
		inputs:  map[*graph.Value][]*graph.Value{},
		readers: map[*graph.Value]readers{},
	}
	isResult := map[*graph.Value]bool{}
	for _, v := range g.Results {
		isResult[v] = true
		k.readers[v] = readers{needMemory: true, needWide: true}
	}
	// Going backward, all the readers of a value are known before it is reached.
	for _, n := range graph.EachBackward(ctx, g.Nodes) {
		v, class := n.Results[0], n.Cost().Class
		ofArgs := k.readers[v]
		if !isResult[v] && k.canFuse(n, class) {
			k.fused[v] = true
		} else {
			isOneKernel := graph.Is[graph.Costed](n.Op)
			ofArgs = readers{only: n, needMemory: !isOneKernel || isMatmulClass(class), needWide: !isOneKernel}
		}
		for _, arg := range n.Args {
			k.addReaders(arg, ofArgs)
		}
	}
	for _, n := range graph.Each(ctx, g.Nodes) {
		if v := n.Results[0]; k.fused[v] {
			k.inputs[v] = k.reads(n.Args)
			k.fused[v] = len(k.inputs[v]) <= maxFusedInputs
		}
	}
	return k
}

// canFuse reports whether the kernels that read the result of a node can compute it themselves.
func (k Kernels) canFuse(n *graph.Node, class hardware.Class) bool {
	v := n.Results[0]
	isScalarConstant := v.IsCheap() && v.Rank() == 0
	if class == hardware.Reindexing || isScalarConstant {
		return true
	}
	by := k.readers[v]
	if by.needMemory {
		return !by.needWide && widensBytes(n)
	}
	widens := graph.Is[graph.Conversion](n.Op) && v.DType.Size() >= n.Args[0].DType.Size()
	worthRepeating := v.IsCheap() || widens && !k.eager
	hasOneReader := by.only != nil && (!k.eager || by.only.Origin.SameWork(n.Origin))
	return worthRepeating || class == hardware.Elementwise && hasOneReader
}

func (k Kernels) addReaders(v *graph.Value, more readers) {
	if known, ok := k.readers[v]; ok {
		more.needMemory = more.needMemory || known.needMemory
		more.needWide = more.needWide || known.needWide
		if more.only != known.only {
			more.only = nil
		}
	}
	k.readers[v] = more
}

// Stores reports whether a value is ever in memory.
func (k Kernels) Stores(v *graph.Value) bool { return !k.fused[v] }

// HasOneReader reports whether a single kernel reads a value.
func (k Kernels) HasOneReader(v *graph.Value) bool { return k.readers[v].only != nil }

// reads returns the stored values that a kernel reads to get some arguments.
func (k Kernels) reads(args []*graph.Value) (stored []*graph.Value) {
	for i, arg := range args {
		inputs := args[i : i+1]
		if k.fused[arg] {
			inputs = k.inputs[arg]
		}
		for _, v := range inputs {
			// Past the limit there is no search for repeats, which would be quadratic in a long concatenation.
			if len(stored) > maxFusedInputs || !slices.Contains(stored, v) {
				stored = append(stored, v)
			}
		}
	}
	return stored
}

// epilogueOf returns the result of the matmul whose epilogue an elementwise kernel can be, or nil. The kernel must be
// the only one to read it. Without a compiler, only a bias is added that way.
func (k Kernels) epilogueOf(n *graph.Node, reads []*graph.Value) *graph.Value {
	if n.Cost().Class != hardware.Elementwise {
		return nil
	}
	size := n.Results[0].Shape.Size()
	fullSize := list.Filter(reads, func(v *graph.Value) bool { return v.Shape.Size() >= size })
	addsBias := len(fullSize) <= 1 && len(reads) > 1
	if k.eager && !addsBias {
		return nil
	}
	for _, v := range fullSize {
		if v.Node != nil && k.readers[v].only == n && v.Node.Cost().Class == hardware.Matrix {
			return v
		}
	}
	return nil
}

// Reusable lists the stored values whose memory a node may overwrite, if nothing reads them later. For a loop, that is
// the initial state that it reads in no other way. For an elementwise kernel, it is each input with the same blocks
// as its result. Without a compiler, a backward pass overwrites nothing.
func (k Kernels) Reusable(n *graph.Node) (values []*graph.Value) {
	if n.Cost().Class == hardware.Elementwise {
		if k.eager && n.Origin.Backward {
			return nil
		}
		result := n.Results[0]
		return list.Filter(k.reads(n.Args), func(v *graph.Value) bool { return sameBlocks(v, result) })
	}
	loop, _ := graph.LoopOf(n.Op)
	if loop.Carried == 0 {
		return nil
	}
	readings := map[*graph.Value]int{}
	for i := range n.Args {
		for _, v := range k.reads(n.Args[i : i+1]) {
			readings[v]++
		}
	}
	return list.Filter(n.Args[:loop.Carried], func(v *graph.Value) bool { return k.Stores(v) && readings[v] == 1 })
}

func sameBlocks(a, b *graph.Value) bool {
	sameSplits := slices.EqualFunc(a.Attr.Splits(), b.Attr.Splits(), slices.Equal)
	return a.Equal(b.Type) && a.Attr.Mesh().Equal(b.Attr.Mesh()) && sameSplits
}

// isMatmulClass reports whether a class of kernel runs on the matrix units.
func isMatmulClass(class hardware.Class) bool {
	return class == hardware.Matrix || class == hardware.Attention
}
