package predict

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
)

// Kernels is how a compiler groups the nodes of a graph. It is all that a measured run shares with a prediction.
type Kernels struct{ fusion }

// KernelsOf groups the nodes of a partitioned graph.
func KernelsOf(_ context.Context, g *graph.Graph) Kernels { return Kernels{fuse(g, false)} }

// Stores reports whether a value is ever in memory. If not, each kernel that needs it makes it on the fly.
func (k Kernels) Stores(v *graph.Value) bool { return !k.inlined[v] }

// Reusable lists the stored values whose memory a node may take, if nothing reads them later.
func (k Kernels) Reusable(n *graph.Node) []*graph.Value { return k.reusable(n) }

// reusable is, for a loop, the initial state that it reads in no other way; and for an elementwise kernel,
// what it reads that has the same blocks as its result.
func (f fusion) reusable(n *graph.Node) (values []*graph.Value) {
	for i, v := range n.Args[:carried(n)] {
		if !f.inlined[v] && !slices.Contains(f.reads(slices.Concat(n.Args[:i], n.Args[i+1:])), v) {
			values = append(values, v)
		}
	}
	if n.Cost().Class != hardware.Elementwise {
		return values
	}
	made := n.Results[0]
	return slices.DeleteFunc(f.reads(n.Args), func(v *graph.Value) bool {
		return !v.Equal(made.Type) || !v.Attr.Mesh().Equal(made.Attr.Mesh()) || !slices.EqualFunc(v.Attr.Splits(), made.Attr.Splits(), slices.Equal)
	})
}
