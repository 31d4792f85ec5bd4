package cpu

import (
	"context"
	"reflect"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// A lowerer adds the steps that compute a node, and returns its results.
type lowerer func(c *compiler, n *graph.Node, args []*value) []*value

// A fastPath lowers the nodes of one op that it accepts. None of their arguments is empty.
type fastPath struct {
	accepts func(n *graph.Node) bool
	lower   lowerer
}

var fastPaths = map[reflect.Type]fastPath{
	reflect.TypeFor[op.Constant]():  {always, lowerConstant},
	reflect.TypeFor[op.Iota]():      {always, lowerIota},
	reflect.TypeFor[op.Reshape]():   {always, lowerReshape},
	reflect.TypeFor[op.Transpose](): {always, lowerTranspose},
	reflect.TypeFor[op.Broadcast](): {always, lowerBroadcast},
	reflect.TypeFor[op.Slice]():     {always, lowerSlice},
	reflect.TypeFor[op.Pad]():       {always, lowerMover},
	reflect.TypeFor[op.Reverse]():   {always, lowerMover},
	reflect.TypeFor[op.Roll]():      {always, lowerMover},
	reflect.TypeFor[op.Concat]():    {always, lowerMover},
	reflect.TypeFor[op.Extend]():    {extendsPlanes, lowerExtend},

	reflect.TypeFor[op.Pointwise]():  {always, lowerElementwise},
	reflect.TypeFor[op.Select]():     {always, lowerElementwise},
	reflect.TypeFor[op.Convert]():    {always, lowerElementwise},
	reflect.TypeFor[op.Random]():     {hasRandomKernels, lowerRandom},
	reflect.TypeFor[op.Reduce]():     {always, lowerReduce},
	reflect.TypeFor[op.ArgExtreme](): {hasExtremeKernel, lowerArgExtreme},

	reflect.TypeFor[op.CumSum]():     {hasNumbers, lowerCumulative},
	reflect.TypeFor[op.CumProd]():    {hasNumbers, lowerCumulative},
	reflect.TypeFor[op.Assertion]():  {always, lowerAssertion},
	reflect.TypeFor[op.CheckIndex](): {hasIndexCheckKernel, lowerIndexCheck},
	reflect.TypeFor[gather]():        {always, lowerGather},
	reflect.TypeFor[scatterAdd]():    {always, lowerScatterAdd},
	reflect.TypeFor[scatterSet]():    {always, lowerScatterSet},

	reflect.TypeFor[op.Dot]():      {always, lowerDot},
	reflect.TypeFor[matmulAdd]():   {always, lowerMatmulAdd},
	reflect.TypeFor[op.Conv]():     {hasSpace, lowerConv},
	reflect.TypeFor[op.MatrixOp](): {always, lowerMatrixOp},
	reflect.TypeFor[op.FFT]():      {hasFFTKernel, lowerFFT},

	reflect.TypeFor[op.GroupedMatmul](): {hasGroupedKernel, lowerGroupedMatmul},
	reflect.TypeFor[op.GroupedOuter]():  {hasGroupedKernel, lowerGroupedOuter},

	reflect.TypeFor[op.Quantize]():        {fitsF32, lowerQuantize},
	reflect.TypeFor[op.QuantizedMatmul](): {hasQuantizedKernel, lowerQuantizedMatmul},

	reflect.TypeFor[op.Softmax]():          {isAlongRows, lowerSoftmax},
	reflect.TypeFor[op.CrossEntropy]():     {suitsRowKernel, lowerCrossEntropy},
	reflect.TypeFor[op.CrossEntropyGrad](): {suitsRowKernel, lowerCrossEntropyGrad},
	reflect.TypeFor[op.EuclideanNorm]():    {isF32, lowerEuclideanNorm},
	reflect.TypeFor[op.Norm]():             {hasShortRows, lowerNorm},
	reflect.TypeFor[op.NormGrad]():         {hasShortRows, lowerNormGrad},
	reflect.TypeFor[op.GroupNorm]():        {suitsGroupKernel, lowerGroupNorm},
	reflect.TypeFor[op.GroupNormGrad]():    {suitsGroupKernel, lowerGroupNorm},
	reflect.TypeFor[op.Attention]():        {fitsF32, lowerAttention},
	reflect.TypeFor[op.AttentionGrad]():    {fitsF32, lowerAttentionGrad},
}

func always(*graph.Node) bool { return true }

// fitsF32 reports whether the first argument is F16, BF16 or F32.
func fitsF32(n *graph.Node) bool { return n.Args[0].DType.IsFloat() && n.Args[0].DType != tensor.F64 }

// longAxis is a length from which one row is too much for one task: it could neither be shared nor stopped.
const longAxis = 1 << 22

// hasShortRows reports whether a kernel that takes a row at a time suits the first argument.
func hasShortRows(n *graph.Node) bool {
	x := n.Args[0]
	return fitsF32(n) && x.Shape[x.Rank()-1] <= longAxis
}

// hasManyTinyRows reports whether a kernel would spend most of its time on starting each row. A formula is then
// faster, since its loops take many rows at once.
func hasManyTinyRows(x *graph.Value) bool {
	const tinyRow, manyElements = 32, 4096
	return x.Shape[x.Rank()-1] < tinyRow && x.Shape.Size() >= manyElements
}

func isEmpty(v *graph.Value) bool { return v.Shape.Size() == 0 }

// lowererOf returns nil for a node that has no fast path.
func lowererOf(n *graph.Node) lowerer {
	path, ok := fastPaths[reflect.TypeOf(n.Op)]
	hasEmpty := slices.ContainsFunc(n.Args, isEmpty) || slices.ContainsFunc(n.Results, isEmpty)
	if !ok || hasEmpty || !path.accepts(n) {
		return nil
	}
	return path.lower
}

// compiler holds a program while it is made.
type compiler struct {
	buffers []buffer
	steps   []step
	// lowering holds the one node that steps are being made for.
	lowering []*graph.Node
	// open lists the groups of elementwise ops that are not yet steps.
	open []*group
	// orders holds, for a value that is transposed next, the order of axes that makes that free.
	orders  map[*graph.Value][]int
	uses    map[*graph.Value]int
	results []*graph.Value
}

// streamedBytes is a size that, with the inputs of its step, is more than a core's share of the last-level cache.
const streamedBytes = 8 << 20

// streams reports whether v is best written with non-temporal stores. A large result of the program goes to
// memory that no cache holds, whereas other values reuse a warm buffer, and are soon read.
func (c *compiler) streams(v *graph.Value) bool {
	return v.Bytes() >= streamedBytes && v.DType.Size() >= 4 && c.uses[v] == 1 && slices.Contains(c.results, v)
}

func lower(ctx context.Context, g *graph.Graph) *program {
	c := &compiler{orders: transposedOrders(g), uses: g.Uses(ctx), results: g.Results}
	params := make([]*value, len(g.Params))
	for i, p := range graph.Each(ctx, g.Params) {
		params[i] = c.newValue(p.Type, buffer{borrowed: true}, nil)
	}
	results := graph.Walk(g, params, func(n *graph.Node, args []*value) []*value {
		graph.CheckContext(ctx)
		c.lowering = []*graph.Node{n}
		lower := lowererOf(n)
		if lower == nil {
			lower = lowerReference
		}
		results := lower(c, n, args)
		for i, v := range results {
			v.uses += c.uses[n.Results[i]] - 1 // A new value starts with one.
		}
		return results
	})
	c.closeAll()
	for i, v := range g.Results {
		if v.Node != nil {
			c.lowering = []*graph.Node{v.Node}
		}
		results[i] = c.whole(results[i])
	}
	return planMemory(c.buffers, c.steps, results)
}

// transposedOrders returns the permutation of the first transpose that reads each value.
func transposedOrders(g *graph.Graph) map[*graph.Value][]int {
	var orders map[*graph.Value][]int
	for _, n := range slices.Backward(g.Nodes) {
		if o, ok := n.Op.(op.Transpose); ok {
			if orders == nil {
				orders = map[*graph.Value][]int{}
			}
			orders[n.Args[0]] = o.Perm
		}
	}
	return orders
}

// emit adds a step that is not a loop. The open groups go first: left open, they would keep their
// inputs alive while this step takes more memory.
func (c *compiler) emit(s step) {
	c.closeAll()
	c.steps = append(c.steps, s)
}
