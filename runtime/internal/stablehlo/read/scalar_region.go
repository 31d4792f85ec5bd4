package read

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/batch"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// scalarRegion is a region that maps scalars to scalars, such as the body of a reduction or the comparator of a sort.
type scalarRegion struct {
	graph.Region
	reader *reader
}

func (r *reader) scalarRegion(region *mlir.Region, params, results int) scalarRegion {
	like := list.Map(tensorsOf(region.Params), func(t tensor.Type) *value { return &value{Type: t} })
	outer := r.inScalarRegion
	r.inScalarRegion = true
	traced := r.Region(like, func(params []*value) []*value { return r.block(region, params) })
	r.inScalarRegion = outer
	traced.Nodes = traced.Needed(r.Context)

	hasAxes := slices.ContainsFunc(slices.Concat(like, traced.Results), func(v *value) bool { return v.Rank() > 0 })
	if len(like) != params || len(traced.Results) != results || hasAxes || traced.Draws {
		r.Fail("its region must map %d scalars to %d, got %v to %v",
			params, results, graph.Types(like), graph.Types(traced.Results))
	}
	return scalarRegion{traced, r}
}

// reducer is a region that combines two lists of count scalars into a third of the same types.
func (r *reader) reducer(region *mlir.Region, count int) scalarRegion {
	f := r.scalarRegion(region, 2*count, count)
	twice := slices.Concat(f.Results, f.Results)
	r.requireSameTypes("the parameters and the results of its region", f.Params[:2*count], twice)
	return f
}

// on applies the region at each index of some tensors, which have one shape or are 0-d.
func (f scalarRegion) on(lists ...[]*value) []*value {
	args := f.promote(slices.Concat(lists...))
	shape := slices.MaxFunc(args, func(x, y *value) int { return x.Rank() - y.Rank() }).Shape
	return batch.Inline(f.reader.Builder, f.Graph, slices.Concat(args, f.Captured), graph.Batch(shape))
}

// promote casts values to the dtypes of the first parameters, which StableHLO lets be wider.
func (f scalarRegion) promote(values []*value) []*value {
	promoted := make([]*value, len(values))
	for i, x := range values {
		promoted[i] = f.reader.cast(x, f.Params[i].DType)
	}
	return promoted
}

// maxFormula bounds the text of a formula, which repeats each shared part.
const maxFormula = 2000

// formula writes out how a value of the region is computed, like "add(0,1)", with each parameter
// as name gives it. It returns "" for one that is long or not elementwise. Regions are recognised by this text.
func (f scalarRegion) formula(v *value, name func(param int) string) string {
	var text strings.Builder
	var write func(v *value) bool
	write = func(v *value) bool {
		switch o := v.Producer().(type) {
		case nil:
			text.WriteString(name(slices.Index(f.Params, v)))
			return true
		case op.Constant:
			fmt.Fprintf(&text, "%v#%x", v.Type, tensor.Data[byte](o.Value))
			return true
		case op.Convert, op.Bitcast:
			text.WriteString(o.Name() + "_" + v.DType.String())
		case op.Pointwise, op.Select:
			text.WriteString(o.Name())
		default:
			return false
		}
		separator := "("
		for _, arg := range v.Node.Args {
			text.WriteString(separator)
			separator = ","
			if text.Len() > maxFormula || !write(arg) {
				return false
			}
		}
		text.WriteString(")")
		return true
	}
	if !write(v) {
		return ""
	}
	return text.String()
}

// String is the formulas of the results, with the parameters numbered.
func (f scalarRegion) String() string {
	return strings.Join(list.Map(f.Results, func(v *value) string { return f.formula(v, strconv.Itoa) }), " ")
}

var (
	combiners = map[string]mesh.Combiner{
		"add": mesh.Sum, "mul": mesh.Prod, "maximum": mesh.Max, "minimum": mesh.Min,
	}
	boolCombiners = map[string]mesh.Combiner{
		"bitwise_or": mesh.Max, "add": mesh.Max, "maximum": mesh.Max,
		"bitwise_and": mesh.Min, "mul": mesh.Min, "minimum": mesh.Min,
	}
)

// combiner returns the reduction that the region is, if it is one that devices can share.
func (f scalarRegion) combiner() (c mesh.Combiner, ok bool) {
	name, operands, _ := strings.Cut(f.String(), "(")
	if f.Results[0].DType == tensor.Bool {
		c, ok = boolCombiners[name]
	} else {
		c, ok = combiners[name]
	}
	return c, ok && (operands == "0,1)" || operands == "1,0)")
}

// startingFrom combines the initial values of a reduction with its results, unless that changes nothing.
func (f scalarRegion) startingFrom(initial, results []*value) []*value {
	if c, ok := f.combiner(); ok && isSplatOf(f.promote(initial)[0], op.Identity(c, f.Results[0].DType)) {
		return results
	}
	return f.on(initial, results)
}
