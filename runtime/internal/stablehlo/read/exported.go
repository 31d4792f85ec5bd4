package read

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// The attributes that package write puts on parameters and results make a module the computation that
// it was written from.

// isRandomStream reports whether the port is the one that an export adds for the random stream.
func (p port) isRandomStream() bool {
	if !p.attrs.flag("tlua.random_stream") {
		return false
	}
	p.attrs.require(p.Equal(tensor.Type{DType: tensor.U64}), "the random stream must be a 0-d u64, got %v", p.Type)
	p.attrs.ignore("tlua.name") // The stream is hidden.
	return true
}

// raiseFailure takes out the result by which an export says that a check has failed, and makes that an error again.
// A program runs only what its results need, so the error comes with the smallest, which is usually a loss.
func (r *reader) raiseFailure(ports []port, results []*value) ([]port, []*value) {
	at := slices.IndexFunc(ports, func(p port) bool { return p.attrs.has("tlua.problems") })
	if at < 0 {
		return ports, results
	}
	attrs, code := ports[at].attrs, results[at]
	attrs.ignore("tlua.name") // It is hidden.
	r.require(isScalar(code, tensor.I32), "the failure code must be a 0-d i32, got %v", code.Type)
	ports, results = slices.Delete(ports, at, at+1), slices.Delete(results, at, at+1)

	size := func(i int) int { return results[i].Shape.Size() }
	canCarry := func(i int) bool { return size(i) > 0 && !ports[i].isRandomStream() }
	candidates := list.Filter(list.Range(0, len(ports)), canCarry)
	if len(candidates) == 0 {
		return ports, results
	}
	smallest := slices.MinFunc(candidates, func(i, j int) int { return size(i) - size(j) })
	problems := required[[]any](attrs, "tlua.problems", "a list of messages")
	defer func(origin graph.Origin) { r.Origin = origin }(r.Origin)
	r.Origin = graph.Origin{} // Each message has its own place in the script that was exported.
	for i, problem := range problems {
		passes := r.splat(r.pointwise("ne", code, i+1), results[smallest].Shape)
		results[smallest] = op.Assert(results[smallest], passes, fmt.Sprint(problem))
	}
	return ports, results
}

// unpadded returns the type of a port without the padding that an export adds to make its blocks equal.
func (p port) unpadded() tensor.Type {
	if !p.attrs.has("tlua.shape") {
		return p.Type
	}
	shape := p.attrs.ints("tlua.shape")
	fits := func(size, padded int) bool { return size >= 0 && size <= padded }
	p.attrs.require(slices.EqualFunc(shape, p.Shape, fits), "tlua.shape must be a shape that fits in %v", p.Type)
	return tensor.Type{DType: p.DType, Shape: shape}
}

// padOrCut changes the end of each axis of x, for a shape that is nowhere smaller or nowhere larger.
func (r *reader) padOrCut(x *value, shape tensor.Shape) *value {
	start, step := zeros(x.Rank()), ones(x.Rank())
	switch slices.Compare(x.Shape, shape) {
	case -1:
		return r.apply(op.Pad{Start: start, Step: step, Shape: shape}, x)
	case 1:
		return r.apply(op.Slice{Start: start, Step: step, Shape: shape}, x)
	}
	return x
}
