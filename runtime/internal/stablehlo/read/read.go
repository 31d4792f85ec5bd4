// Package read lowers a parsed StableHLO module to a graph. A table maps the name of each op to its
// lowering, with a file for each family. Calls are inlined.
package read

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

type value = graph.Value

// Options say what to make of a module.
type Options struct {
	// Entry names the function. By default it is main, or the only public one.
	Entry string
	// Resize, unless nil, gives new sizes to the mesh axes that it names.
	Resize *mesh.Mesh
}

// Program is a function of a module.
type Program struct {
	Graph *graph.Graph
	// Donated holds the parameters whose memory the module gives up.
	Donated map[*graph.Value]bool
	// Parameters and Results hold what the program that was lowered calls each visible one, or else its number.
	Parameters, Results []string
}

// lowering is a row of the table of ops.
type lowering struct {
	// operands counts tensors, and may be variadic.
	operands, regions int
	lower             func(s step) []*value
}

const variadic = -1

type lowerings = map[string]lowering

// single is the row of an op with no regions and one result.
func single(operands int, lower func(s step) *value) lowering {
	return lowering{operands, 0, func(s step) []*value { return []*value{lower(s)} }}
}

// reader adds the ops of a module to a builder, and fails as that does.
type reader struct {
	*graph.Builder
	ctx    context.Context
	module *mlir.Module
	table  lowerings
	calls  uint32 // how many ops have been read
	funcs  map[string]*mlir.Func
	meshes map[*mlir.Mesh]*placedMesh
	// mainMesh is the first that has axes, or nil.
	mainMesh *placedMesh

	// values holds the tensors of each value so far. A tuple has many, and a token none.
	values map[*mlir.Value][]*value
	// at is the offset in the text that a failure is blamed on, and location the source of the op there.
	at         int
	location   mlir.Location
	lowered    int
	manual     *manual
	tableBytes int
}

// Module adds a function of m to an empty builder. A fault in the text is an [*mlir.Error].
func Module(ctx context.Context, b *graph.Builder, m *mlir.Module, o Options) (p Program, err error) {
	r := &reader{Builder: b, ctx: ctx, module: m, table: lowerings{}, funcs: map[string]*mlir.Func{}, values: map[*mlir.Value][]*value{}}
	for _, family := range []lowerings{
		elementwiseOps(), shapeOps(), indexOps(), reductionOps(), windowOps(), sortOps(), productOps(), matrixOps(),
		normOps(), randomOps(), controlOps(), callOps(), shardingOps(), collectiveOps(),
	} {
		maps.Copy(r.table, family)
	}
	for _, f := range m.Funcs {
		r.funcs[f.Name] = f
	}
	entry, err := r.entry(o.Entry)
	if err != nil {
		return p, fmt.Errorf("%s: %w", m.Name(), err)
	}
	defer func() {
		if failure, ok := err.(*graph.Error); ok {
			err = m.ErrorAt(r.at, &graph.Error{Origin: graph.Origin{Op: failure.Origin.Op}, Err: failure.Err})
		}
	}()
	defer graph.Catch(&err)
	r.measure(entry)
	if err := r.placeMeshes(o.Resize); err != nil {
		return p, fmt.Errorf("%s: %w", m.Name(), err)
	}
	return r.program(entry), nil
}

// blame attributes what comes next to an op: to the user's line if the op or a call around it has
// one, or else to its line in the module.
func (r *reader) blame(o *mlir.Op) {
	r.at, r.location, r.calls = o.At, o.Location.Or(r.location), r.calls+1
	r.Origin = graph.Origin{File: r.location.File, Line: r.location.Line, Op: o.Name[strings.IndexByte(o.Name, '.')+1:], Call: r.calls}
	if r.location.Gradient { // Not Origin.Backward, or the figures would depend on debug information.
		r.Origin.Op += " in the gradient"
	}
	if r.location.File == "" {
		r.Origin.File, r.Origin.Line = r.module.Name(), o.Line
	}
}

// block adds the ops of a region, and returns its results.
func (r *reader) block(region *mlir.Region, args []*value) []*value {
	if region.Return == nil {
		r.Fail("a region does not end with a return")
	}
	r.bind("the region takes", region.Params, args)
	at, location, origin := r.at, r.location, r.Origin
	for _, o := range region.Ops {
		r.blame(o)
		r.lower(o)
		r.at, r.location, r.Origin = at, location, origin
	}
	return r.lookup(region.Return.Operands)
}

func (r *reader) lower(o *mlir.Op) {
	// A loop on blocks may be read several times, so this can be more than was measured.
	if r.lowered++; r.lowered > maxOps {
		r.tooManyOps()
	}
	if err := r.ctx.Err(); err != nil {
		r.Fail("%w", err)
	}
	s := step{r, o, r.lookup(o.Operands), tensorsOf(o.Results)}
	row, ok := r.table[o.Name]
	if !ok {
		s.refuse()
	}
	results := s.run(row)
	results = r.annotate(r.checked("the text declares", o.Results, results), o.Results, resultShardings(o))
	r.bind("", o.Results, results)
}

func tensorsOf(values []*mlir.Value) (types []tensor.Type) {
	for _, v := range values {
		types = append(types, v.Type.Tensors...)
	}
	return types
}

func (r *reader) checked(claim string, declared []*mlir.Value, values []*value) []*value {
	if want := tensorsOf(declared); !slices.EqualFunc(want, values, func(t tensor.Type, v *value) bool { return t.Equal(v.Type) }) {
		r.Fail("%s %v, but the values are %v", claim, want, graph.Types(values))
	}
	return values
}

func (r *reader) bind(claim string, names []*mlir.Value, values []*value) {
	r.checked(claim, names, values)
	for _, name := range names {
		count := len(name.Type.Tensors)
		r.values[name], values = values[:count:count], values[count:]
	}
}

func (r *reader) lookup(names []*mlir.Value) (values []*value) {
	for _, name := range names {
		known, ok := r.values[name]
		if !ok {
			r.Fail("an operand is defined outside the function")
		}
		values = append(values, known...)
	}
	return values
}
