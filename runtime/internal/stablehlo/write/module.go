// Package write prints a graph as a StableHLO module with Shardy shardings, in the forms that JAX prints.
//
// It writes the program on whole tensors, with the layouts of its arguments, its results, its constraints and its
// products, and leaves the partitioning to XLA. It fails as [graph.Builder.Fail] does.
package write

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/simplify"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Port is a parameter or a result of a module.
type Port struct {
	Name string
	// Donated lets XLA reuse the memory of a parameter.
	Donated bool

	// mark, unless empty, is the attribute that tells a port that the export adds from the user's.
	mark string
}

// module is what all the blocks of a module share.
type module struct {
	ctx     context.Context
	reserve func(bytes int64) error

	layouts map[*graph.Value]*mesh.Attr
	meshes  []*mesh.Mesh
	// unreduced marks the values that are written with their sums pending.
	unreduced map[*graph.Value]bool
	// functions is the text of those that main calls.
	functions strings.Builder
	// origin is the call that the ops being written come from.
	origin graph.Origin
	// locationAliases is the text that defines the locations so far, and locations what refers to each.
	locationAliases strings.Builder
	locations       map[graph.Origin]string
	// problems lists the errors that the program can end in, and problemCodes numbers them from 1.
	problems     []string
	problemCodes map[string]int

	lastName, lastFunction, lastChannel, constantBytes int
}

// Module returns the text of a program. The ports leave out those that it adds after them: a result that says whether
// a check has failed, and the random stream. Reserve may refuse the memory that the text takes.
func Module(ctx context.Context, g *graph.Graph, params, results []Port, reserve func(bytes int64) error) string {
	g = simplify.Graph(ctx, withoutPipelines(ctx, g))
	visibleResults := len(results)
	if g.Draws {
		stream := Port{Name: "random", mark: "tlua.random_stream = true"}
		params, results = append(slices.Clip(params), stream), append(slices.Clip(results), stream)
		// The stream comes first in a graph, and last in a module.
		g.Params = append(g.Params[1:], g.Params[0])
		g.Results = append(g.Results[1:], g.Results[0])
	}
	m := &module{
		ctx: ctx, reserve: reserve,
		unreduced: map[*graph.Value]bool{}, locations: map[graph.Origin]string{}, problemCodes: map[string]int{},
	}
	var layouts []*mesh.Attr
	m.layouts, layouts = spmd.Layouts(ctx, g)
	m.declareMeshes(g)
	m.findUnreduced(g)

	main := &block{module: m, indent: "    "}
	inputs, arguments := main.parameters(g.Params, params)
	outputs := main.wholes(main.graph(g, inputs))
	m.origin = graph.Origin{}
	if main.canFail() {
		outputs = slices.Insert(outputs, visibleResults, main.failure())
		results = slices.Insert(slices.Clone(results), visibleResults, m.failurePort())
		layouts = slices.Insert(layouts, visibleResults, nil)
	}
	returns := main.returnPadded(outputs, results, layouts)

	var text strings.Builder
	text.WriteString(m.locationAliases.String())
	const header = "module @tlua attributes {mhlo.num_partitions = %d : i32, mhlo.num_replicas = 1 : i32} {\n"
	fmt.Fprintf(&text, header, m.devices())
	for _, own := range m.meshes {
		fmt.Fprintf(&text, "  sdy.mesh %s = %s\n", m.meshName(own), meshText(own))
	}
	fmt.Fprintf(&text, "  func.func public @main(%s) -> (%s) {\n%v  }\n", arguments, returns, main)
	text.WriteString(m.functions.String() + "}\n")
	return text.String()
}

// parameters returns the arguments of main without their padding, and the text that declares them.
func (b *block) parameters(params []*graph.Value, ports []Port) (inputs []*operand, text string) {
	var declarations []string
	for i, p := range params {
		arg := value{fmt.Sprint("%arg", i), padded(p.Type, p.Attr)}
		declarations = append(declarations, arg.name+": "+b.port(ports[i], p.Type, p.Attr))
		if !arg.Equal(p.Type) {
			arg = b.constrain(b.truncate(arg, p.Shape), p.Attr)
		}
		inputs = append(inputs, &operand{outside: arg})
	}
	return inputs, strings.Join(declarations, ", ")
}

// returnPadded ends main, and returns the text that declares its results.
func (b *block) returnPadded(outputs []value, ports []Port, layouts []*mesh.Attr) string {
	var declarations []string
	for i, y := range outputs {
		declarations = append(declarations, b.port(ports[i], y.Type, layouts[i]))
		even := padded(y.Type, layouts[i])
		if !even.Equal(y.Type) {
			outputs[i] = b.pad(b.constrain(y, layouts[i]), zeros(y.Rank()), ones(y.Rank()), even.Shape)
		}
	}
	b.end("return", outputs)
	return strings.Join(declarations, ", ")
}

// padded is the type in which a tensor enters or leaves a module, where XLA refuses uneven blocks.
// Every block is as long as the first, so each element is on the device that holds it in tlua: 5 on 3 devices is 6.
func padded(t tensor.Type, attr *mesh.Attr) tensor.Type {
	if attr == nil {
		return t
	}
	return withShape(t, list.Map(list.Range(0, t.Rank()), func(axis int) int {
		_, length := attr.Span(axis, t.Shape[axis], 0)
		return length * attr.Mesh().Parts(attr.Dim(axis))
	}))
}

// port writes the type and the attributes of a parameter or a result.
func (m *module) port(p Port, t tensor.Type, attr *mesh.Attr) string {
	var attributes []string
	if p.Donated {
		attributes = append(attributes, "jax.buffer_donor = true")
	}
	if len(m.meshes) > 0 {
		attributes = append(attributes, "sdy.sharding = #sdy.sharding"+m.sharding(t, attr))
	}
	attributes = append(attributes, "tlua.name = "+quote(p.Name))
	if p.mark != "" {
		attributes = append(attributes, p.mark)
	}
	even := padded(t, attr)
	if !even.Equal(t) {
		attributes = append(attributes, "tlua.shape = "+array(t.Shape))
	}
	return typeText(even) + " {" + strings.Join(attributes, ", ") + "}"
}

// location returns what follows an op to say where it came from.
func (m *module) location() string {
	if m.origin.File == "" {
		return ""
	}
	place := m.origin
	place.Call, place.Repeated = 0, false // A location shows neither.
	if m.locations[place] == "" {
		alias, name := fmt.Sprint("#loc", len(m.locations)), place.Op
		if place.Backward {
			name = "transpose(jvp())/" + name // As JAX says it, for the tools that read its profiles.
		}
		fmt.Fprintf(&m.locationAliases, "%s = loc(%s(%s:%d:0))\n", alias, quote(name), quote(place.File), place.Line)
		m.locations[place] = " loc(" + alias + ")"
	}
	return m.locations[place]
}

func (m *module) fail(format string, args ...any) {
	panic(&graph.Error{Origin: m.origin, Err: fmt.Errorf(format, args...)})
}

func (m *module) must(err error) {
	if err != nil {
		m.fail("%w", err)
	}
}
