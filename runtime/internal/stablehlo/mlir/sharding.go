package mlir

// Mesh is a grid of devices. IDs is nil where they are in order.
type Mesh struct {
	Names []string
	Sizes []int
	IDs   []int
	// FromTiles marks the mesh of an HLO sharding, whose axes have no names in the text.
	FromTiles bool
	// At is its offset in the text.
	At int
}

// Sharding is a layout in Shardy's terms.
type Sharding struct {
	Mesh                  *Mesh
	Dims                  []Dim
	Replicated, Unreduced []Axis
	// AnyRank marks one with no Dims that replicates a tensor of any rank.
	AnyRank bool
	At      int

	meshName string
}

// Dim lists the axes that split one axis of a tensor, the first one major. If it is open, more may.
type Dim struct {
	Axes []Axis
	Open bool
	// Priority orders Shardy's propagation, 0 first.
	Priority int
}

// Axis is an axis of a mesh or, unless Size is 0, a sub-axis: the factor of it that comes after a factor of Before.
// Of an axis x of 8 devices, "x":(2)4 has Before 2 and Size 4, and is the minor factor in 2 x 4.
type Axis struct {
	Name         string
	Before, Size int
}

// mesh reads <["x"=2, "y"=4], device_ids=[...]>.
func (p *parser) mesh() *Mesh {
	m := &Mesh{At: p.inFile(p.here())}
	p.expect("<")
	p.list("[", "]", func() {
		m.Names = append(m.Names, p.quoted())
		p.expect("=")
		m.Sizes = append(m.Sizes, p.integer())
	})
	if p.accept(",") {
		p.expect("device_ids", "=")
		m.IDs = listOf(p, "[", "]", p.integer)
	}
	p.expect(">")
	return m
}

// sharding reads <@mesh, [{"x"}, {?}], replicated={...}, unreduced={...}>.
func (p *parser) sharding() *Sharding {
	s := &Sharding{At: p.inFile(p.here())}
	p.expect("<")
	if p.accept("mesh") {
		s.Mesh = p.mesh()
	} else {
		s.meshName = p.named("@")
	}
	p.expect(",")
	s.Dims = listOf(p, "[", "]", p.dim)
	for p.accept(",") {
		axes := &s.Replicated
		if p.accept("unreduced") {
			axes = &s.Unreduced
		} else {
			p.expect("replicated")
		}
		p.expect("=")
		*axes = listOf(p, "{", "}", p.axis)
	}
	p.expect(">")
	p.Shardings = append(p.Shardings, s)
	return s
}

func (p *parser) shardings() []any { return listOf(p, "[", "]", func() any { return p.sharding() }) }
func (p *parser) axisNames() []any { return listOf(p, "{", "}", func() any { return p.quoted() }) }

func (p *parser) dim() (d Dim) {
	p.list("{", "}", func() {
		if p.accept("?") {
			d.Open = true
		} else {
			d.Axes = append(d.Axes, p.axis())
		}
	})
	if p.peek() == 'p' {
		p.at++
		d.Priority = p.integer()
	}
	return d
}

func (p *parser) axis() Axis {
	a := Axis{Name: p.quoted()}
	if p.accept(":") {
		a.Before, a.Size = p.subAxis()
	}
	return a
}

// groupAxes reads <mesh = @mesh, axes = [#stablehlo.axis_ref<name = "x">, ...]>, the axes along which the groups of a
// collective lie, as the sharding of a vector by those.
func (p *parser) groupAxes() *Sharding {
	s := &Sharding{At: p.inFile(p.here())}
	p.expect("<", "mesh", "=")
	s.meshName = p.named("@")
	p.expect(",", "axes", "=")
	s.Dims = []Dim{{Axes: listOf(p, "[", "]", p.axisReference)}}
	p.expect(">")
	p.Shardings = append(p.Shardings, s)
	return s
}

// axisReference reads one of those axes, which may end with ", sub_axis_info = (2)4".
func (p *parser) axisReference() Axis {
	p.expect("#stablehlo.axis_ref", "<", "name", "=")
	a := Axis{Name: p.quoted()}
	if p.accept(",") {
		p.expect("sub_axis_info", "=")
		a.Before, a.Size = p.subAxis()
	}
	p.expect(">")
	return a
}

// subAxis reads "(2)4".
func (p *parser) subAxis() (before, size int) {
	start := p.here()
	p.expect("(")
	before = p.integer()
	p.expect(")")
	size = p.integer()
	if before < 1 || size < 1 {
		p.failAt(start, "the sizes of a sub-axis are at least 1")
	}
	return before, size
}
