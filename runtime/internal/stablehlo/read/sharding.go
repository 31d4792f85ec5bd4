package read

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func shardingOps() lowerings {
	constraint := func(name string, ignored ...string) lowering {
		return single(1, func(s statement) *value {
			s.ignore(ignored...)
			return s.constrain(s.args[0], required[*mlir.Sharding](s.attributes, name, "a sharding"))
		})
	}
	// Shardy's own collectives are changes of layout, so the partitioner finds them again. Their axes follow from the
	// shardings on both sides.
	collective := func(axes ...string) lowering { return constraint("out_sharding", axes...) }
	return lowerings{
		"sdy.sharding_constraint": constraint("sharding"),
		"sdy.reshard":             constraint("sharding"),
		"sdy.manual_computation":  {variadic, 1, manualComputation},

		"sdy.all_gather":              collective("gathering_axes"),
		"sdy.all_slice":               collective("slicing_axes"),
		"sdy.all_to_all":              collective("params"),
		"sdy.all_reduce":              collective("reduction_axes"),
		"sdy.reduce_scatter":          collective("reduce_scatter_axes"),
		"sdy.collective_permute":      collective(),
		"sdy.sharded_to_unreduced":    collective("axes"),
		"sdy.replicated_to_unreduced": collective("axes"),

		"sdy.data_flow_edge": single(1, func(s statement) *value {
			return s.constrain(s.args[0], optional[*mlir.Sharding](s.attributes, "sharding", "a sharding"))
		}),
		"sdy.propagation_barrier": single(1, propagationBarrier),
		"sdy.sharding_group":      {1, 0, shardingGroup},
	}
}

// shardings returns those of the results of an op, or of a parameter or a result of a function.
// A module that has been through HLO says the same in two notations, of which Shardy's says more.
func (a attributes) shardings() []*mlir.Sharding {
	notations := [][]*mlir.Sharding{
		a.shardingList("sdy.sharding"),
		a.within(frontendAttributes).shardingList("xla.sdy.sharding"),
		a.shardingList("mhlo.sharding"),
	}
	for _, shardings := range notations {
		if len(shardings) > 0 {
			return shardings
		}
	}
	return nil
}

// shardingList returns an attribute that is one sharding or a list of them.
func (a attributes) shardingList(name string) []*mlir.Sharding {
	if only, ok := a.dict.Get(name).(*mlir.Sharding); ok {
		return []*mlir.Sharding{only}
	}
	return list.Map(optional[[]any](a, name, "shardings"), func(item any) *mlir.Sharding {
		s, ok := item.(*mlir.Sharding)
		a.require(ok, "the attribute %s must be shardings", name)
		return s
	})
}

// forEachTensor returns the sharding of each tensor in some values, or nil for each if there are no shardings.
// The text has one for each leaf of their types, tokens included, or one for them all.
func (r *reader) forEachTensor(values []*mlir.Value, shardings []*mlir.Sharding) []*mlir.Sharding {
	count := len(tensorsOf(values))
	if len(shardings) == 0 || count == 0 {
		return make([]*mlir.Sharding, count)
	}
	if len(shardings) == 1 {
		return slices.Repeat(shardings, count)
	}
	leaves := slices.Concat(list.Map(values, func(v *mlir.Value) []*mlir.Type { return v.Type.Leaves() })...)
	r.require(len(leaves) == len(shardings), "there are %d shardings for %d values", len(shardings), len(leaves))
	isTensor := func(i int) bool { return len(leaves[i].Tensors) > 0 }
	return list.Pick(shardings, list.Filter(list.Range(0, len(leaves)), isTensor))
}

// constrainAll constrains the tensors of some values, if they have shardings.
func (r *reader) constrainAll(tensors []*value, values []*mlir.Value, shardings []*mlir.Sharding) []*value {
	if len(shardings) == 0 {
		return tensors
	}
	shardings = r.forEachTensor(values, shardings)
	return list.Map(list.Range(0, len(tensors)), func(i int) *value { return r.constrain(tensors[i], shardings[i]) })
}

// layout returns what a sharding asks of a tensor. Its Attr is nil if that is nothing.
func (r *reader) layout(s *mlir.Sharding, t tensor.Type) op.Constrain {
	if s == nil {
		return op.Constrain{}
	}
	m, dims := r.meshes[s.Mesh], s.Dims
	if s.AnyRank {
		m = r.mainMesh
		if dims == nil {
			dims = make([]mlir.Dim, t.Rank())
		}
	}
	if m == nil || m.grid == nil {
		return op.Constrain{}
	}
	at := r.at
	r.at = s.At
	if len(dims) != t.Rank() {
		r.Fail("the sharding has %d axes, but the tensor is %v", len(dims), t)
	}
	splits := list.Map(dims, func(d mlir.Dim) []int { return r.axesOn(m, d.Axes) })
	layout := op.Constrain{
		Attr:       r.distAttr(m.mesh, splits, r.axesOn(m, s.Unreduced)),
		Open:       list.Map(dims, func(d mlir.Dim) bool { return d.Open }),
		Replicated: mesh.SetOf(r.axesOn(m, s.Replicated)),
	}
	r.at = at
	return layout
}

// distAttr is a layout in which a sum may be pending along the unreduced mesh axes.
func (r *reader) distAttr(m *mesh.Mesh, splits [][]int, unreduced []int) *mesh.Attr {
	attr, err := m.Attr(splits, unreduced, mesh.Sum)
	if err != nil {
		r.Fail("%w", err)
	}
	return attr
}

func (r *reader) constrain(x *value, s *mlir.Sharding) *value {
	return r.afterPriorities(r.constrainTo(r.afterPriorities(x, s), r.layout(s, x.Type)), s)
}

func (r *reader) constrainTo(x *value, layout op.Constrain) *value {
	switch isClosed := !slices.Contains(layout.Open, true); {
	case layout.Attr == nil:
		return x
	case r.inScalarRegion: // JAX's explicit axes constrain every value, even one element of a scatter.
		return x
	case r.manual != nil:
		return r.constrainFreeAxes(x, layout, r.manual.axes)
	case isClosed || len(layout.Attr.Partial()) > 0:
		return r.apply(op.Shard{Attr: layout.Attr}, x)
	case allowsAnything(layout):
		return x
	}
	return r.apply(layout, x)
}

func allowsAnything(layout op.Constrain) bool {
	namedAxes := mesh.SetOf(layout.Attr.Splits()...) | layout.Replicated
	return namedAxes == 0 && !slices.Contains(layout.Open, false)
}

var unspecifiedAxes = regexp.MustCompile(`^unspecified_dims=\[([\d,]*)\]$`)

// shardingCall opens the axes that @Sharding leaves unspecified. Its sharding is then applied as that of any op is.
func shardingCall(s statement) *value {
	x := s.args[0]
	config := optional[string](s.attributes, "backend_config", "a string")
	if config == "" {
		return x
	}
	listed := unspecifiedAxes.FindStringSubmatch(config)
	s.require(listed != nil, "the backend_config %.80q is not supported", config)
	for _, sharding := range s.shardingList("mhlo.sharding") {
		if sharding.AnyRank {
			sharding.Dims = make([]mlir.Dim, x.Rank())
		}
		for axis := range sharding.Dims {
			sharding.Dims[axis].Open = slices.Contains(strings.Split(listed[1], ","), strconv.Itoa(axis))
		}
	}
	return x
}
