package read

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/batch"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// kernel is a region on scalars, such as the body of a reduction.
type kernel struct {
	graph.Region
	reader *reader
}

func (r *reader) kernel(region *mlir.Region, params, results int) kernel {
	like := list.Map(tensorsOf(region.Params), func(t tensor.Type) *value { return &value{Type: t} })
	traced := r.Region(like, func(params []*value) []*value { return r.block(region, params) })
	traced.Nodes = traced.Needed(r.Context)
	hasAxes := func(v *value) bool { return v.Rank() > 0 }
	if len(like) != params || len(traced.Results) != results || traced.Draws || slices.ContainsFunc(slices.Concat(like, traced.Results), hasAxes) {
		r.Fail("its region must map %d scalars to %d, got %v to %v", params, results, graph.Types(like), graph.Types(traced.Results))
	}
	return kernel{traced, r}
}

// reducer is a kernel that combines two lists of count scalars into a third of the same types.
func (r *reader) reducer(region *mlir.Region, count int) kernel {
	k := r.kernel(region, 2*count, count)
	r.requireTypes("the parameters and the results of its region", k.Params[:2*count], slices.Concat(k.Results, k.Results))
	return k
}

// on applies the kernel at each index of some tensors, which have one shape or are 0-d.
func (k kernel) on(lists ...[]*value) []*value {
	args := k.widen(slices.Concat(lists...))
	shape := slices.MaxFunc(args, func(x, y *value) int { return x.Rank() - y.Rank() }).Shape
	return batch.Inline(k.reader.Builder, k.Graph, slices.Concat(args, k.Captured), shape)
}

// widen casts values to the dtypes of the first parameters.
func (k kernel) widen(values []*value) []*value {
	return list.Map(list.Range(0, len(values)), func(i int) *value { return k.reader.cast(values[i], k.Params[i].DType) })
}

// maxFormula bounds the text of a formula, which repeats each shared part.
const maxFormula = 2000

// formula writes out how a value of the kernel is computed, like "add(0,1)", with each parameter
// as name gives it. It returns "" for one that is long or not elementwise.
func (k kernel) formula(v *value, name func(param int) string) string {
	var text strings.Builder
	var write func(v *value) bool
	write = func(v *value) bool {
		switch o := v.Producer().(type) {
		case nil:
			text.WriteString(name(slices.Index(k.Params, v)))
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
		for i, arg := range v.Node.Args {
			if text.WriteByte("(,"[min(i, 1)]); text.Len() > maxFormula || !write(arg) {
				return false
			}
		}
		text.WriteByte(')')
		return true
	}
	if !write(v) {
		return ""
	}
	return text.String()
}

// String is the formulas of the results, with the parameters numbered.
func (k kernel) String() string {
	number := func(param int) string { return fmt.Sprint(param) }
	return strings.Join(list.Map(k.Results, func(v *value) string { return k.formula(v, number) }), " ")
}

// combiner returns the reduction that the kernel is, if it is one that devices can share.
func (k kernel) combiner() (c mesh.Combiner, ok bool) {
	name, operands, _ := strings.Cut(k.String(), "(")
	if k.Results[0].DType == tensor.Bool {
		name = strings.NewReplacer("bitwise_or", "maximum", "add", "maximum", "bitwise_and", "minimum", "mul", "minimum").Replace(name)
	}
	c, ok = map[string]mesh.Combiner{"add": mesh.Sum, "mul": mesh.Prod, "maximum": mesh.Max, "minimum": mesh.Min}[name]
	return c, ok && (operands == "0,1)" || operands == "1,0)")
}

// startingFrom combines the initial values of a reduction with its results, unless that changes nothing.
func (k kernel) startingFrom(initial, results []*value) []*value {
	if c, ok := k.combiner(); ok && holds(k.widen(initial)[0], op.Identity(c, k.Results[0].DType)) {
		return results
	}
	return k.on(initial, results)
}
