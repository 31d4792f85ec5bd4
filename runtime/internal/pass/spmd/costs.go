package spmd

import (
	"encoding/binary"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// costs remembers routes between layouts, since a program asks for few different ones. It keeps one
// pointer for each layout, so that the sweeps can compare them with ==.
type costs struct {
	attrs  map[*mesh.Mesh]map[string]*mesh.Attr
	meshes map[string]*mesh.Mesh
	routes map[[2]*mesh.Attr]map[string]collective.Route
	rules  map[*graph.Node]graph.Rule
	key    []byte
	// authors, unless nil, holds what made each distributed graph.
	authors map[*graph.Graph]*partitioner
	// pipelines saves partitioning their parts again in each sweep.
	pipelines map[*graph.Node]regionChoice
}

func newCosts() *costs {
	return &costs{
		attrs: map[*mesh.Mesh]map[string]*mesh.Attr{}, meshes: map[string]*mesh.Mesh{},
		routes: map[[2]*mesh.Attr]map[string]collective.Route{}, rules: map[*graph.Node]graph.Rule{}, pipelines: map[*graph.Node]regionChoice{},
	}
}

func (c *costs) intern(attr *mesh.Attr) *mesh.Attr {
	if attr == nil {
		return nil
	}
	m := attr.Mesh()
	if c.attrs[m] == nil {
		if c.meshes[m.String()] == nil {
			c.meshes[m.String()], c.attrs[m] = m, map[string]*mesh.Attr{}
		}
		m = c.meshes[m.String()]
	}
	return c.attr(m, attr.Splits(), attr.Partial(), attr.Combiner())
}

// attr returns a layout that uses no axis twice, on the mesh of an interned one.
func (c *costs) attr(m *mesh.Mesh, dims [][]int, partial []int, combiner mesh.Combiner) *mesh.Attr {
	c.key = c.key[:0]
	for _, axes := range dims {
		for _, axis := range axes {
			c.key = append(c.key, byte(axis))
		}
		c.key = append(c.key, ',')
	}
	if len(partial) > 0 {
		c.key = append(binary.BigEndian.AppendUint16(c.key, uint16(mesh.SetOf(partial))), byte(combiner), '!')
	}
	attr := c.attrs[m][string(c.key)]
	if attr == nil {
		var err error
		if attr, err = m.Attr(dims, partial, combiner); err != nil {
			panic(err)
		}
		c.attrs[m][string(c.key)] = attr
	}
	return attr
}

func (c *costs) rule(n *graph.Node) graph.Rule {
	rule, ok := c.rules[n]
	if !ok {
		rule = ruleOf(n)
		c.rules[n] = rule
	}
	return rule
}

func (c *costs) route(t tensor.Type, from, to *mesh.Attr) collective.Route {
	if from == to {
		return collective.Route{}
	}
	c.key = append(c.key[:0], byte(t.DType))
	for _, size := range t.Shape {
		c.key = binary.AppendUvarint(c.key, uint64(size))
	}
	ends := [2]*mesh.Attr{from, to}
	route, ok := c.routes[ends][string(c.key)]
	if !ok {
		if c.routes[ends] == nil {
			c.routes[ends] = map[string]collective.Route{}
		}
		route = collective.Reshard(t, from, to)
		c.routes[ends][string(c.key)] = route
	}
	return route
}

// traffic adds up what the busiest device receives in each collective of a distributed graph.
func traffic(g *graph.Graph) (bytes float64) {
	for _, n := range g.Nodes {
		switch o := n.Op.(type) {
		case collective.Op:
			bytes += collective.Worst(o)
		case op.Scan:
			bytes += float64(o.Length) * traffic(o.Body)
		case graph.Nested:
			bytes += slices.Max(list.Map(o.Regions(), traffic))
		}
	}
	return bytes
}
