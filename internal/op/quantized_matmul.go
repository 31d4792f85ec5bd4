package op

import (
	"math"
	"slices"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func quantizedMatmul(c *call) *value {
	x := c.float("x")
	codes, scales := c.quantized()
	isStack := codes.Rank() == 5 && codes.Shape[0] > 0
	fitsGroups := isStack && c.has("groups") || codes.Rank() == 4 && !c.has("groups")
	if !fitsGroups || codes.Shape[lastAxis(codes)] != panelOutputs {
		c.wrong("codes", "those of one matrix, or with groups of a stack of them", codes)
	}
	blocks, inputs := codes.Shape[codes.Rank()-3], lastAxis(x)
	if inputs < 0 || (x.Shape[inputs]+blockLength-1)/blockLength != blocks {
		const problem = "with codes %v, the last axis of x must have a size from %d to %d, got %v"
		c.Fail(problem, codes.Type, max(0, (blocks-1)*blockLength+1), blocks*blockLength, x.Type)
	}

	o := QuantizedMatmul{DType: partialSumDType(x.DType), Rounding: c.rounding()}
	args := []*value{inRuns(x, inputs, blockLength), codes, scales}
	if isStack {
		o.Count = codes.Shape[0]
		args = append(args, c.groupsOfRows(x, o.Count))
	}
	return cast(mergeAxes(apply(o, args...), inputs), x.DType)
}

// groupsOfRows reads the argument groups, [..., k], for the rows of x.
func (c *call) groupsOfRows(x *value, count int) *value {
	groups, rows := c.indices("groups", count, false), x.Shape[:lastAxis(x)]
	if groups.Rank() == 0 {
		c.wrong("groups", "[..., k]", groups)
	}
	shared := list.With(groups.Shape, lastAxis(groups), 1)
	if !slices.Equal(rows, groups.Shape) && !slices.Equal(rows, shared) {
		c.Fail("with groups %v, the rows of x must be %v or %v, got %v", groups.Shape, groups.Shape, shared, x.Type)
	}
	return groups
}

// QuantizedMatmul maps rows, [..., blocks, 32], and the codes and scales of a matrix to their product,
// [..., panels, 16]. It first rounds each block of a row to 8 bits, so that a kernel can multiply integers.
//
// With a Count of groups, the matrix is a stack, and the groups follow as they do for a [GroupedMatmul].
type QuantizedMatmul struct {
	Grouping
	DType tensor.DType
	Rounding
}

func (QuantizedMatmul) Name() string { return "quantized_matmul" }

func (o QuantizedMatmul) isGrouped() bool { return o.Count > 0 }

func (o QuantizedMatmul) rows(args []tensor.Type) tensor.Shape {
	if o.isGrouped() {
		return args[3].Shape
	}
	return args[0].Shape[:args[0].Rank()-2]
}

func (o QuantizedMatmul) Infer(args []tensor.Type) ([]tensor.Type, error) {
	panels := args[2].Shape[args[2].Rank()-3]
	shape := slices.Concat(o.rows(args), tensor.Shape{panels, panelOutputs})
	return oneResult(tensor.Type{DType: o.DType, Shape: shape})
}

// Rule splits only between blocks and between panels, so that every weight and activation keeps its scale.
func (o QuantizedMatmul) Rule(args []tensor.Type) graph.Rule {
	var r graph.Rule
	rows := r.Add(len(o.rows(args)), graph.Factor{})
	panel, block := r.Add(1, graph.Factor{}), r.Add(1, graph.Factor{Kind: graph.Reduced})
	x, matrix := slices.Concat(rows, block, wholeAxes(1)), slices.Concat(panel, block)
	if o.isGrouped() {
		matrix = slices.Concat(r.Add(1, graph.Factor{Kind: graph.Reduced}), matrix)
		if last := len(rows) - 1; args[0].Shape[last] != args[3].Shape[last] {
			x[last] = graph.Whole
		}
	}
	r.Args = [][]int{x, slices.Concat(matrix, wholeAxes(2)), slices.Concat(matrix, wholeAxes(1)), rows}[:len(args)]
	r.Results = [][]int{slices.Concat(rows, panel, wholeAxes(1))}
	return r
}

func (o QuantizedMatmul) Local(args, _ []mesh.Box) graph.Op {
	if o.isGrouped() {
		o.Start += args[1].Start[0]
	}
	return o
}

// Cost is that of the product in the dtype of the rows, as on a chip that widens the weights in its registers,
// unless it has a precision.
func (o QuantizedMatmul) Cost(args, _ []tensor.Type) sim.Cost {
	codes, scales := args[1], args[2]
	panelAxis := scales.Rank() - 3
	depth, columns := scales.Shape[panelAxis+1]*blockLength, scales.Shape[panelAxis]*panelOutputs
	if !o.isGrouped() {
		return o.applyTo(sim.Product{Batch: 1, Rows: o.rows(args).Size(), Depth: depth, Columns: columns}.Cost())
	}
	held := codes.Shape[0]
	rows, used, rowsEach := o.load(args[3], held)
	return o.applyTo(sim.Cost{
		Class:       sim.Matrix,
		Flops:       2 * rows * float64(depth) * float64(columns),
		Product:     sim.Product{Batch: used, Rows: rowsEach, Depth: depth, Columns: columns},
		UnreadBytes: float64(held-used) / float64(max(held, 1)) * float64(codes.Bytes()+scales.Bytes()),
	})
}

// Batch treats the batch axes as more rows. If each example has its own matrices, they all make one stack.
func (o QuantizedMatmul) BatchNode(batch graph.Batch, n *graph.Node, args []*value) []*value {
	batched := func(i int) *value { return WithBatchAxes(args[i], batch, n.Args[i].Shape) }
	x, codes, scales := batched(0), args[1], args[2]
	sharesMatrices := codes.Rank() == n.Args[1].Rank() && scales.Rank() == n.Args[2].Rank()
	if sharesMatrices && !o.isGrouped() {
		return []*value{apply(o, x, codes, scales)}
	}
	var groups *value
	if o.isGrouped() {
		groups = batched(3)
	} else {
		o.Count, groups = 1, full(x.Builder(), x.Shape[:x.Rank()-2], 0, tensor.I32)
	}
	if !sharesMatrices {
		o.Grouping, groups = o.perExample(batch, groups)
		stacked := func(all *value, matrixRank int) *value {
			return reshape(all, slices.Concat(tensor.Shape{o.Count}, all.Shape[all.Rank()-matrixRank:]))
		}
		codes, scales = stacked(batched(1), 4), stacked(batched(2), 3)
	}
	return []*value{apply(o, x, codes, scales, groups)}
}

// roundedToBytes rounds each run along the last axis to multiples of a 127th of its largest magnitude.
func roundedToBytes(x *value) *value {
	last := []int{lastAxis(x)}
	largest := reduce(mesh.Max, pointwise("abs", x), last)
	scale := broadcastBack(pointwise("maximum", div(largest, math.MaxInt8), smallestScale), x, last)
	return mul(pointwise("round", div(x, scale)), scale)
}

// denseProduct returns the op that multiplies rows by the dequantised matrices, and its arguments.
func (o QuantizedMatmul) denseProduct(rows *value, args []*value) (graph.Differentiable, []*value) {
	weights := unblocked(blockedWeights(args[1], args[2], rows.DType))
	rows = mergeAxes(rows, rows.Rank()-2)
	if o.isGrouped() {
		return GroupedMatmul{o.Grouping, true, rows.DType, o.Rounding}, []*value{rows, weights, args[3]}
	}
	dot := Dot{Contract: [2][]int{{lastAxis(rows)}, {1}}, DType: rows.DType, Rounding: o.Rounding}
	return dot, []*value{rows, weights}
}

func (o QuantizedMatmul) Decompose(_ *graph.Builder, args []*value) []*value {
	rows := widened(args[0])
	if rows.DType != tensor.F64 {
		rows = roundedToBytes(rows)
	}
	product, factors := o.denseProduct(rows, args)
	y := apply(product.(graph.Op), factors...)
	return []*value{cast(inRuns(y, lastAxis(y), panelOutputs), o.DType)}
}

// Gradient is that of the product with the dequantised weights, which exist only while it is computed.
func (o QuantizedMatmul) Gradient(n *graph.Node, dy []*value) []*value {
	x, codes, scales := widened(n.Args[0]), n.Args[1], n.Args[2]
	product, factors := o.denseProduct(x, n.Args)
	dz := mergeAxes(cast(dy[0], x.DType), dy[0].Rank()-2)
	gradients := product.Gradient(apply(product.(graph.Op), factors...).Node, []*value{dz})

	dw, outputs := gradients[1], gradients[1].Rank()-2
	blocked := permuteLast(inRuns(inRuns(dw, outputs+1, blockLength), outputs, panelOutputs), 0, 2, 3, 1)
	dscales := reduce(mesh.Sum, mul(blocked, signedCodes(codes, x.DType)), []int{blocked.Rank() - 2})
	return []*value{cast(reshape(gradients[0], x.Shape), n.Args[0].DType), nil, cast(dscales, scales.DType)}
}
