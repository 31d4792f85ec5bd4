// Package write prints a graph as a StableHLO module with Shardy shardings, in the forms that JAX prints.
//
// It writes the program on whole tensors, with the layouts of its arguments, its results and its
// constraints, and leaves the partitioning to XLA. It fails as [graph.Builder.Fail] does.
package write

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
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

	stream bool
}

// module is what all the blocks of a module share.
type module struct {
	ctx     context.Context
	reserve func(bytes int64) error

	layouts map[*graph.Value]*mesh.Attr
	meshes  []*mesh.Mesh
	// origin is the call that the ops being written come from. Locations lists those so far.
	origin    graph.Origin
	locations strings.Builder
	located   map[graph.Origin]string

	names, channels, constantBytes int
}

// Module returns the text of a program. The ports leave out the random stream, which goes last.
// Reserve may refuse the memory that the text takes.
func Module(ctx context.Context, g *graph.Graph, params, results []Port, reserve func(bytes int64) error) string {
	g = simplify.Graph(ctx, g)
	if g.Draws {
		stream := Port{Name: "random", stream: true}
		params, results = append(slices.Clip(params), stream), append(slices.Clip(results), stream)
		g.Params, g.Results = append(g.Params[1:], g.Params[0]), append(g.Results[1:], g.Results[0])
	}
	m := &module{ctx: ctx, reserve: reserve, located: map[graph.Origin]string{}}
	m.eachNode(g, func(n *graph.Node) { // First, or the meshes of its stages would get the blame.
		if _, ok := n.Op.(op.Pipeline); ok {
			m.fail("a pipeline cannot be exported, since XLA runs one program on every device; export the model without its stages")
		}
	})
	var resultLayouts []*mesh.Attr
	m.layouts, resultLayouts = spmd.Layouts(ctx, g)
	m.declareMeshes(g)

	main := &block{module: m, indent: "    "}
	var arguments, returns []string
	var inputs []*operand
	for i, p := range g.Params {
		arg := value{fmt.Sprint("%arg", i), padded(p.Type, p.Attr)}
		arguments = append(arguments, arg.name+": "+m.port(params[i], p.Type, p.Attr))
		if !arg.Equal(p.Type) {
			arg = main.constrain(main.cut(arg, p.Shape), p.Attr)
		}
		inputs = append(inputs, &operand{outside: arg})
	}
	outputs := main.wholes(main.graph(g, inputs))
	m.origin = graph.Origin{}
	for i, y := range outputs {
		returns = append(returns, m.port(results[i], y.Type, resultLayouts[i]))
		if even := padded(y.Type, resultLayouts[i]); !even.Equal(y.Type) {
			outputs[i] = main.pad(main.constrain(y, resultLayouts[i]), make([]int, y.Rank()), ones(y.Rank()), even.Shape)
		}
	}
	main.end("return", outputs)

	var text strings.Builder
	text.WriteString(m.locations.String())
	fmt.Fprintf(&text, "module @tlua attributes {mhlo.num_partitions = %d : i32, mhlo.num_replicas = 1 : i32} {\n", m.devices())
	for _, own := range m.meshes {
		fmt.Fprintf(&text, "  sdy.mesh %s = %s\n", m.meshName(own), meshText(own))
	}
	fmt.Fprintf(&text, "  func.func public @main(%s) -> (%s) {\n%v  }\n}\n", strings.Join(arguments, ", "), strings.Join(returns, ", "), main)
	return text.String()
}

// eachNode visits the nodes of g and of the graphs inside it, each as the origin of any failure.
func (m *module) eachNode(g *graph.Graph, visit func(n *graph.Node)) {
	for _, n := range g.Nodes {
		m.origin = n.Origin
		visit(n)
		if nested, ok := n.Op.(graph.Nested); ok {
			for _, region := range nested.Regions() {
				m.eachNode(region, visit)
			}
		}
	}
	m.origin = graph.Origin{}
}

// padded is the type in which a tensor enters or leaves a module, where XLA refuses uneven blocks.
// Every block is as long as the first, so each element is on the device that holds it in tlua.
func padded(t tensor.Type, attr *mesh.Attr) tensor.Type {
	if attr == nil {
		return t
	}
	return shaped(t, list.Map(list.Range(0, t.Rank()), func(axis int) int {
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
	if p.stream {
		attributes = append(attributes, "tlua.random_stream = true")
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
	if m.located[place] == "" {
		alias, name := fmt.Sprint("#loc", len(m.located)), m.origin.Op
		if m.origin.Backward {
			name = "transpose(jvp())/" + name // As JAX says it, for the tools that read its profiles.
		}
		fmt.Fprintf(&m.locations, "%s = loc(%s(%s:%d:0))\n", alias, quote(name), quote(m.origin.File), m.origin.Line)
		m.located[place] = " loc(" + alias + ")"
	}
	return m.located[place]
}

func (m *module) fail(format string, args ...any) {
	panic(&graph.Error{Origin: m.origin, Err: fmt.Errorf(format, args...)})
}

func (m *module) must(err error) {
	if err != nil {
		m.fail("%w", err)
	}
}
