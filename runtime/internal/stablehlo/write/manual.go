package write

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// manual is an sdy.manual_computation over all the axes of a mesh.
type manual struct {
	parent, body   *block
	mesh           *mesh.Mesh
	name, location string

	// args and results are whole tensors, and params and returned their blocks in the body.
	args, params, returned, results []value
	inShardings, outShardings       []string
	// entered holds the parameter for each argument and sharding.
	entered map[string]value
}

// manualOn returns the open manual computation, after beginning one if there is none on the mesh.
func (b *block) manualOn(m *mesh.Mesh) *manual {
	if b.inManual {
		b.fail("shard_map inside an op that shard_map calls cannot be written as StableHLO")
	}
	if b.open != nil && b.open.mesh.Equal(m) {
		return b.open
	}
	b.open.close()
	b.open = &manual{
		parent: b, body: b.inner(), mesh: m, name: b.freshName(), location: b.location(), entered: map[string]value{},
	}
	b.open.body.inManual = true
	return b.open
}

// close gives the computation its place in its block. From then on it takes no more arguments.
func (c *manual) close() {
	if c != nil && c.parent.open == c {
		c.parent.lines = append(c.parent.lines, c)
		c.parent.open = nil
	}
}

// enter returns each device's block of a whole tensor.
func (c *manual) enter(whole value, layout *mesh.Attr) value {
	sharding := c.body.sharding(whole.Type, layout)
	if param, ok := c.entered[whole.name+sharding]; ok {
		return param
	}
	param := c.body.fresh(withShape(whole.Type, layout.Block(whole.Shape, 0).Shape))
	c.entered[whole.name+sharding] = param
	c.args = append(c.args, whole)
	c.params = append(c.params, param)
	c.inShardings = append(c.inShardings, sharding)
	return param
}

// leave returns the whole tensor of the devices' blocks.
func (c *manual) leave(own value, layout *mesh.Attr) value {
	c.close()
	shape := slices.Clone(own.Shape)
	for axis, meshAxes := range layout.Splits() {
		shape[axis] *= c.mesh.Parts(meshAxes)
	}
	whole := value{fmt.Sprint(c.name, "#", len(c.results)), withShape(own.Type, shape)}
	c.returned = append(c.returned, own)
	c.results = append(c.results, whole)
	c.outShardings = append(c.outShardings, c.body.sharding(whole.Type, layout))
	return whole
}

// leaveStacked returns the devices' own values along a new first axis.
func (c *manual) leaveStacked(own value, varying *mesh.Attr) value {
	return c.leave(c.body.reshape(own, append(tensor.Shape{1}, own.Shape...)), stackLayout(own.Rank()+1, varying))
}

// String is called once, when the parent block ends.
func (c *manual) String() string {
	if len(c.results) == 0 {
		return ""
	}
	c.body.end("sdy.return", c.returned)
	var text strings.Builder
	fmt.Fprintf(&text, "%s%s:%d = sdy.manual_computation(%s)", c.parent.indent, c.name, len(c.results), names(c.args))
	fmt.Fprintf(&text, " in_shardings=[%s]", strings.Join(c.inShardings, ", "))
	fmt.Fprintf(&text, " out_shardings=[%s]", strings.Join(c.outShardings, ", "))
	fmt.Fprintf(&text, " manual_axes=%s (%s) {\n%v", axisSet(c.mesh, allAxes(c.mesh)), declared(c.params), c.body)
	fmt.Fprintf(&text, "%s} : %s%s", c.parent.indent, signature(c.args, typesOf(c.results)...), c.location)
	return text.String()
}
