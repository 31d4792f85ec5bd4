// Package read lowers a parsed StableHLO module to a graph. A table maps the name of each op to its
// lowering, with a file for each family. Calls are inlined.
package read

import (
	"context"
	"fmt"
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
	// Name is that of the module, if it has one, and of its text.
	Name  string
	Graph *graph.Graph
	// Donated holds the parameters whose memory the module gives up.
	Donated map[*graph.Value]bool
	// Parameters and Results hold what the program that was lowered calls each visible one, or else its number.
	Parameters, Results []string
}

// reader adds the ops of a module to a builder, and fails as that does.
type reader struct {
	*graph.Builder
	ctx    context.Context
	module *mlir.Module
	table  lowerings
	funcs  map[string]*mlir.Func

	meshes map[*mlir.Mesh]*placedMesh
	// mainMesh is the first that has axes, or nil.
	mainMesh *placedMesh
	// partitions is the number of devices that the module is for.
	partitions int
	// isPartitioned says that the module is the program of each one of them.
	isPartitioned bool
	// usesHostMemory says that some value so far is there.
	usesHostMemory bool

	// values holds the tensors of each value so far. A tuple has many, and a token none.
	values map[*mlir.Value][]*value
	// lastOfGroup holds the latest member of each sharding group.
	lastOfGroup map[int]*mlir.Value
	// at is the offset in the text that a failure is blamed on, and location the source of the op there.
	at       int
	location mlir.Location
	// manual is nil except inside a manual computation.
	manual *manual
	// inScalarRegion is true inside the region of a reduction, a sort or a scatter.
	inScalarRegion bool

	// lastCall numbers the origins. The other two counts are held to limits.
	lastCall               uint32
	loweredOps, tableBytes int
}

// Module adds a function of m to an empty builder. A fault in the text is an [*mlir.Error].
func Module(ctx context.Context, b *graph.Builder, m *mlir.Module, o Options) (p Program, err error) {
	r := &reader{
		Builder: b,
		ctx:     ctx,
		module:  m,
		table:   opTable(),
		funcs:   map[string]*mlir.Func{},
		meshes:  map[*mlir.Mesh]*placedMesh{},
		values:  map[*mlir.Value][]*value{},

		lastOfGroup: map[int]*mlir.Value{},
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
	r.checkInlinedSize(entry)
	ofGroups := r.partitionedMeshes()
	r.isPartitioned = ofGroups != nil
	if err := r.placeMeshes(slices.Concat(m.Shardings, ofGroups), o.Resize); err != nil {
		return p, fmt.Errorf("%s: %w", m.Name(), err)
	}
	r.declarations()
	return r.program(entry), nil
}

// declarations reads the attributes of the module and of its meshes.
func (r *reader) declarations() {
	module := r.module.Declarations[0]
	r.blame(module)
	a := r.attributes(module.Attrs)
	replicas := a.intOr(1, "mhlo.num_replicas", 1, maxSetting)
	r.require(replicas == 1, "mhlo.num_replicas is %d, and only 1 is supported; use shard_map for pmap", replicas)
	r.partitions = a.intOr(1, "mhlo.num_partitions", 1, maxSetting)
	if r.mainMesh != nil {
		r.partitions = max(r.partitions, r.mainMesh.written.Size())
	}
	for _, o := range r.module.Declarations {
		r.blame(o)
		r.refuseUnread(o.Attrs)
	}
	r.location = mlir.Location{}
}

// blame attributes what comes next to an op: to the user's line if the op or a call around it has
// one, or else to its line in the module.
func (r *reader) blame(o *mlir.Op) {
	r.at = o.At
	r.location = o.Location.Or(r.location)
	r.lastCall++
	withoutDialect := o.Name[strings.IndexByte(o.Name, '.')+1:]
	r.Origin = graph.Origin{File: r.location.File, Line: r.location.Line, Op: withoutDialect, Call: r.lastCall}
	r.Origin.Transposed = r.location.Gradient
	if r.location.File == "" {
		r.Origin.File, r.Origin.Line = r.module.Name(), o.Line
	}
}

// blaming blames an op for what work does, and then goes back to what had the blame before.
func (r *reader) blaming(o *mlir.Op, work func()) {
	at, location, origin := r.at, r.location, r.Origin
	r.blame(o)
	work()
	r.at, r.location, r.Origin = at, location, origin
}

func (r *reader) require(holds bool, format string, args ...any) {
	if !holds {
		r.Fail(format, args...)
	}
}

// block adds the ops of a region, and returns its results.
func (r *reader) block(region *mlir.Region, args []*value) []*value {
	r.require(region.Return != nil, "a region does not end with a return")
	r.requireDeclared("the region takes", region.Params, args)
	r.bind(region.Params, args)
	for _, o := range region.Ops {
		r.blaming(o, func() { r.lower(o) })
	}
	r.blaming(region.Return, func() { r.refuseUnread(region.Return.Attrs) })
	return r.lookup(region.Return.Operands)
}

func (r *reader) lower(o *mlir.Op) {
	r.loweredOps++
	if r.loweredOps > maxOps { // A loop on blocks may be read several times, which the first count missed.
		r.failTooManyOps()
	}
	if err := r.ctx.Err(); err != nil {
		r.Fail("%w", err)
	}
	s := statement{attributes: r.attributes(o.Attrs), op: o, args: r.lookup(o.Operands), declared: tensorsOf(o.Results)}
	row, ok := r.table[o.Name]
	if !ok {
		s.refuse()
	}
	results := s.run(row)
	r.requireDeclared("the text declares", o.Results, results)
	r.bind(o.Results, r.constrainAll(results, o.Results, s.shardings()))
	r.refuseUnread(o.Attrs)
}

func tensorsOf(values []*mlir.Value) (types []tensor.Type) {
	for _, v := range values {
		types = append(types, v.Type.Tensors...)
	}
	return types
}

// requireDeclared refuses tensors that lack the types of some values of the text. The error starts with the claim.
func (r *reader) requireDeclared(claim string, declared []*mlir.Value, tensors []*value) {
	want := tensorsOf(declared)
	if !slices.EqualFunc(want, tensors, func(t tensor.Type, v *value) bool { return t.Equal(v.Type) }) {
		r.Fail("%s %v, but the values are %v", claim, want, graph.Types(tensors))
	}
}

// bind gives each value of the text its share of some tensors.
func (r *reader) bind(values []*mlir.Value, tensors []*value) {
	for _, v := range values {
		count := len(v.Type.Tensors)
		r.values[v] = slices.Clip(tensors[:count])
		tensors = tensors[count:]
	}
}

// lookup returns the tensors of some values, in one list.
func (r *reader) lookup(values []*mlir.Value) (tensors []*value) {
	for _, v := range values {
		bound, ok := r.values[v]
		r.require(ok, "an operand is defined outside the function")
		tensors = append(tensors, bound...)
	}
	return tensors
}
