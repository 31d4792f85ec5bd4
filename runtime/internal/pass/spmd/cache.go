package spmd

import (
	"context"
	"encoding/binary"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// cache is what the partitioners of a program, and of the graphs inside it, share.
//
// It interns meshes and layouts: it has one pointer for each, so that they can be compared with ==.
type cache struct {
	ctx context.Context
	// meshes finds the interned mesh by its text, and attrs the interned layouts on it by their key.
	meshes map[string]*mesh.Mesh
	attrs  map[*mesh.Mesh]map[string]*mesh.Attr
	// routes holds the collectives from one layout to another, by the key of the tensor's type.
	routes map[[2]*mesh.Attr]map[string]collective.Route
	// key is a buffer for those keys.
	key []byte

	// keepsGathered makes the whole program one phase.
	keepsGathered bool

	rules     map[*graph.Node]graph.Rule
	pipelines map[*graph.Node]savedLowering
	// partitioners, unless nil, records which one made each distributed graph.
	partitioners map[*graph.Graph]*partitioner
}

func newCache(ctx context.Context) *cache {
	return &cache{
		ctx:       ctx,
		meshes:    map[string]*mesh.Mesh{},
		attrs:     map[*mesh.Mesh]map[string]*mesh.Attr{},
		routes:    map[[2]*mesh.Attr]map[string]collective.Route{},
		rules:     map[*graph.Node]graph.Rule{},
		pipelines: map[*graph.Node]savedLowering{},
	}
}

func (c *cache) internMesh(m *mesh.Mesh) *mesh.Mesh {
	if c.attrs[m] != nil {
		return m
	}
	if known := c.meshes[m.String()]; known != nil {
		return known
	}
	c.meshes[m.String()] = m
	c.attrs[m] = map[string]*mesh.Attr{}
	return m
}

// intern returns the one pointer for a layout. Nil stays nil.
func (c *cache) intern(attr *mesh.Attr) *mesh.Attr {
	if attr == nil {
		return nil
	}
	return c.attr(c.internMesh(attr.Mesh()), attr.Splits(), attr.Partial(), attr.Combiner())
}

// attr returns an interned layout. The mesh must be interned, and none of its axes may be used twice.
func (c *cache) attr(m *mesh.Mesh, splits [][]int, pending []int, combiner mesh.Combiner) *mesh.Attr {
	c.key = c.key[:0]
	for _, meshAxes := range splits {
		for _, meshAxis := range meshAxes {
			c.key = append(c.key, byte(meshAxis))
		}
		c.key = append(c.key, ',')
	}
	if len(pending) > 0 {
		c.key = binary.BigEndian.AppendUint16(c.key, uint16(mesh.SetOf(pending)))
		c.key = append(c.key, byte(combiner), '!')
	}
	if known := c.attrs[m][string(c.key)]; known != nil {
		return known
	}
	attr := mustAttr(m, splits, pending, combiner)
	c.attrs[m][string(c.key)] = attr
	return attr
}

// mustAttr returns a layout that is known to use no mesh axis twice.
func mustAttr(m *mesh.Mesh, splits [][]int, pending []int, combiner mesh.Combiner) *mesh.Attr {
	attr, err := m.Attr(splits, pending, combiner)
	if err != nil {
		panic(err)
	}
	return attr
}

func (c *cache) rule(n *graph.Node) graph.Rule {
	rule, known := c.rules[n]
	if !known {
		rule = RuleOf(n)
		c.rules[n] = rule
	}
	return rule
}

// route returns the collectives that take a tensor from one interned layout to another.
func (c *cache) route(t tensor.Type, from, to *mesh.Attr) collective.Route {
	if from == to {
		return collective.Route{}
	}
	c.key = append(c.key[:0], byte(t.DType))
	for _, size := range t.Shape {
		c.key = binary.AppendUvarint(c.key, uint64(size))
	}
	layouts := [2]*mesh.Attr{from, to}
	if route, known := c.routes[layouts][string(c.key)]; known {
		return route
	}
	route := collective.Reshard(c.ctx, t, from, to)
	if c.routes[layouts] == nil {
		c.routes[layouts] = map[string]collective.Route{}
	}
	c.routes[layouts][string(c.key)] = route
	return route
}
