package read

import (
	"maps"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/tensor"
)

// lowering is a row of the table of ops.
type lowering struct {
	// operands counts tensors. Either count may be variadic.
	operands, regions int
	lower             func(s statement) []*value
}

const variadic = -1

type lowerings = map[string]lowering

func opTable() lowerings {
	table := counterpartOps()
	maps.Copy(table, elementwiseOps())
	addBroadcastingForms(table)
	addDynamicForms(table)
	for _, family := range []lowerings{
		shapeOps(), indexOps(), reductionOps(), windowOps(), sortOps(), productOps(), matrixOps(),
		normOps(), randomOps(), controlOps(), callOps(), shardingOps(), collectiveOps(),
	} {
		maps.Copy(table, family)
	}
	// In a module that has been through XLA, CHLO's ops are in XLA's own dialect.
	for name, row := range maps.Clone(table) {
		if withoutDialect, ok := strings.CutPrefix(name, "chlo."); ok {
			table["mhlo."+withoutDialect] = row
		}
	}
	return table
}

// single is the row of an op with no regions and one result.
func single(operands int, lower func(s statement) *value) lowering {
	return lowering{operands, 0, func(s statement) []*value { return []*value{lower(s)} }}
}

// statement is one op of the text, while it is lowered.
type statement struct {
	attributes
	op   *mlir.Op
	args []*value
	// declared holds the types that the text gives the results.
	declared []tensor.Type
}

func (s statement) run(row lowering) []*value {
	if row.operands != variadic && len(s.args) != row.operands {
		s.Fail("it takes %d operands, got %d", row.operands, len(s.args))
	}
	if row.regions != variadic && len(s.op.Regions) != row.regions {
		s.Fail("it has %d regions, got %d", row.regions, len(s.op.Regions))
	}
	return row.lower(s)
}

// refusals lists the ops that are left out on purpose, by how their names start.
var refusals = []struct {
	prefixes []string
	reason   string
}{
	{[]string{"complex", "fft"}, "complex numbers are not supported"},
	{[]string{"uniform_"}, "quantised (quantized) types are not supported"},
	{[]string{"dynamic_", "real_dynamic_", "set_dimension_size"}, "dynamic shapes are not supported"},
	{
		[]string{"infeed", "outfeed", "send", "recv"},
		"a module cannot talk to its host; pass the data as arguments and results",
	},
}

// refuse says why the op is not in the table.
func (s statement) refuse() {
	startsName := func(prefix string) bool { return strings.HasPrefix(s.Origin.Op, prefix) }
	for _, refusal := range refusals {
		if slices.ContainsFunc(refusal.prefixes, startsName) {
			s.Fail("%s", refusal.reason)
		}
	}
	s.Origin.Op = ""
	s.Fail("%w", spell.Unknown("op", s.op.Name, slices.Sorted(maps.Keys(s.table))))
}

// result is the type of the only result.
func (s statement) result() tensor.Type {
	if len(s.declared) != 1 {
		s.Fail("it has one result, got %d", len(s.declared))
	}
	return s.declared[0]
}

// first is the first operand of a variadic op.
func (s statement) first() *value {
	s.require(len(s.args) > 0, "it needs an operand")
	return s.args[0]
}

func (r *reader) requireOneShape(values []*value) {
	for _, v := range values {
		if !slices.Equal(v.Shape, values[0].Shape) {
			r.Fail("the shapes of %v and %v differ", values[0].Type, v.Type)
		}
	}
}

func (r *reader) requireSameTypes(what string, xs, ys []*value) {
	if !slices.EqualFunc(graph.Types(xs), graph.Types(ys), tensor.Type.Equal) {
		r.Fail("%s differ in type: %v and %v", what, graph.Types(xs), graph.Types(ys))
	}
}
