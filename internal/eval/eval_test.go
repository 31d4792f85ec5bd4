package eval

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

const elements = 1 << 18

func shaped(d tensor.DType, shape ...int) tensor.Type { return tensor.Type{DType: d, Shape: shape} }

// call is an op of the table on large arguments, which stand here as their types.
type call struct {
	name string
	args []any
	// bytesEach is the working memory that one of its kernels may take for each of the elements.
	bytesEach int
}

func largeCalls() []call {
	bytes, floats := shaped(tensor.U8, elements), shaped(tensor.F16, elements)
	indices, tall := shaped(tensor.I64, elements), shaped(tensor.F32, elements/4, 4)
	square, image := shaped(tensor.F32, 200, 200), shaped(tensor.F32, 1, 1, elements/512, 512)
	return []call{
		{"add", []any{bytes, bytes}, 0},
		{"cast", []any{floats, "i32"}, 0},
		{"where", []any{shaped(tensor.Bool, elements), bytes, bytes}, 0},
		{"max", []any{bytes}, 0},
		{"argmax", []any{bytes}, 0},
		{"cumsum", []any{floats, 0}, 0},
		{"cumprod", []any{tall, 0}, 0},
		{"topk", []any{bytes, 10}, 0},
		{"sort", []any{bytes}, 2 * 8}, // A radix sort moves keys and indices between two buffers.
		{"take", []any{bytes, indices, 0}, 0},
		{"index_add", []any{bytes, shaped(tensor.I32, 9), shaped(tensor.U8, 9), 0}, 2},
		{"transpose", []any{tall}, 0},
		{"pad", []any{bytes, []any{[]any{1, 1}}}, 0},
		{"arange", []any{elements}, 0},
		{"random.normal", []any{[]any{elements}}, 0},
		{"matmul", []any{tall, shaped(tensor.F32, 4, 2)}, 8},
		{"conv2d", []any{image, shaped(tensor.F32, 1, 1, 2, 2)}, 8},
		{"linalg.qr", []any{tall}, 4 * 8},
		{"linalg.svd", []any{tall}, 5 * 8},
		{"linalg.eigh", []any{square}, 6}, // Three matrices in f64, and the panels of the blocked routines.
		{"linalg.det", []any{square}, 2},
	}
}

// kernels returns the nodes of a call that have a large argument or result.
func (c call) kernels(t *testing.T) []*graph.Node {
	def, err := op.Lookup(c.name)
	if err != nil {
		t.Fatal(err)
	}
	b := graph.NewBuilder()
	args := list.Map(c.args, func(arg any) any {
		if typ, ok := arg.(tensor.Type); ok {
			return b.Param(typ, nil, "")
		}
		return arg
	})
	hasKernel := func(n *graph.Node) bool { return graph.Is[graph.Primitive](n.Op) }
	g := Expand(t.Context(), b.Build(def.Call(b, args...)...), hasKernel)
	isLarge := func(v *graph.Value) bool { return v.Shape.Size() >= 200*200 }
	nodes := list.Filter(g.Nodes, func(n *graph.Node) bool {
		if graph.Is[graph.Lookup](n.Op) { // It reads only as much as it writes.
			return isLarge(n.Results[0])
		}
		return slices.ContainsFunc(slices.Concat(n.Args, n.Results), isLarge)
	})
	if len(nodes) == 0 {
		t.Fatal("it has no large kernel")
	}
	return nodes
}

// blanks returns zeros, except that bools are true so that assertions hold.
func blanks(values []*graph.Value) []*tensor.Tensor {
	return list.Map(values, func(v *graph.Value) *tensor.Tensor {
		x := tensor.New(v.Type)
		if v.DType == tensor.Bool {
			x.SetInts(slices.Repeat([]int64{1}, v.Shape.Size()))
		}
		return x
	})
}

func TestEveryKindOfKernelStopsWithItsContext(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range largeCalls() {
		t.Run(c.name, func(t *testing.T) {
			for _, n := range c.kernels(t) {
				err := Node(cancelled, nil, n, blanks(n.Results), blanks(n.Args))
				if !errors.Is(err, context.Canceled) {
					t.Errorf("%s gives %v", n.Op.Name(), err)
				}
			}
		})
	}
}

// generous is an environment that grants and counts all working memory.
type generous struct {
	device.Env
	reserved int
}

func (*generous) Release(int) {}

func (g *generous) Reserve(bytes int) error {
	g.reserved += bytes
	return nil
}

func allocated() int {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.TotalAlloc)
}

func TestEveryKindOfKernelTakesLittleMemoryAndAsksForIt(t *testing.T) {
	const chunksAndRounding = 128 << 10
	for _, c := range largeCalls() {
		t.Run(c.name, func(t *testing.T) {
			for _, n := range c.kernels(t) {
				env, results, args := &generous{}, blanks(n.Results), blanks(n.Args)
				before := allocated()
				if err := Node(t.Context(), env, n, results, args); err != nil {
					t.Fatal(err)
				}
				taken := allocated() - before
				if taken > env.reserved+chunksAndRounding || env.reserved > c.bytesEach*elements {
					t.Errorf("%s asks for %d bytes and takes %d", n.Op.Name(), env.reserved, taken)
				}
			}
		})
	}
}
