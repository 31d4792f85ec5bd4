package read

import (
	"cmp"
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

// Shardy's own collectives are changes of layout, so the partitioner finds them again.
func shardingOps() lowerings {
	to := func(name string) lowering {
		return single(1, func(s step) *value { return s.constrain(s.args[0], attribute[*mlir.Sharding](s, name, "a sharding")) })
	}
	table := lowerings{
		"sdy.sharding_constraint": to("sharding"),
		"sdy.reshard":             to("sharding"),
		"sdy.data_flow_edge":      single(1, func(s step) *value { return s.constrain(s.args[0], shardingAt(s.op.Attrs, "sharding")) }),
		"sdy.propagation_barrier": single(1, func(s step) *value { return s.args[0] }),
		"sdy.sharding_group":      {1, 0, func(step) []*value { return nil }},
		"sdy.manual_computation":  {variadic, 1, manualComputation},
	}
	for _, name := range []string{
		"all_gather", "all_slice", "all_to_all", "all_reduce", "reduce_scatter", "collective_permute", "sharded_to_unreduced", "replicated_to_unreduced",
	} {
		table["sdy."+name] = to("out_sharding")
	}
	return table
}

func shardingAt(attrs mlir.Dict, name string) *mlir.Sharding {
	s, _ := attrs.Get(name).(*mlir.Sharding)
	return s
}

// shardingIn returns that of a parameter or a result, or nil.
func shardingIn(attrs mlir.Dict) *mlir.Sharding {
	return cmp.Or(shardingAt(attrs, "sdy.sharding"), shardingAt(attrs, "mhlo.sharding"))
}

func shardingsIn(attrs mlir.Dict, name string) []*mlir.Sharding {
	items, _ := attrs.Get(name).([]any)
	return list.Map(items, func(item any) *mlir.Sharding {
		s, _ := item.(*mlir.Sharding)
		return s
	})
}

func resultShardings(o *mlir.Op) []*mlir.Sharding {
	if only := shardingIn(o.Attrs); only != nil {
		return []*mlir.Sharding{only}
	}
	return shardingsIn(o.Attrs, "sdy.sharding")
}

// annotate constrains the tensors of some values, for each of which there may be a sharding.
func (r *reader) annotate(tensors []*value, values []*mlir.Value, shardings []*mlir.Sharding) []*value {
	at := 0
	for i, v := range values[:min(len(values), len(shardings))] {
		if len(v.Type.Tensors) == 1 && shardings[i] != nil {
			tensors[at] = r.constrain(tensors[at], shardings[i])
		}
		at += len(v.Type.Tensors)
	}
	return tensors
}

// layout returns what a sharding asks of a tensor. Its Attr is nil if that is nothing.
func (r *reader) layout(s *mlir.Sharding, t tensor.Type) (o op.Constrain) {
	if s == nil {
		return o
	}
	m, written := r.meshes[s.Mesh], s.Dims
	if s.AnyRank {
		if m = r.mainMesh; written == nil {
			written = make([]mlir.Dim, t.Rank())
		}
	}
	if m == nil || m.grid == nil {
		return o
	}
	at := r.at
	if r.at = s.At; len(written) != t.Rank() {
		r.Fail("the sharding has %d axes, but the tensor is %v", len(written), t)
	}
	dims := list.Map(written, func(d mlir.Dim) []int { return r.axesOn(m, d.Axes) })
	o.Attr = r.attr(m.mesh, dims, r.axesOn(m, s.Unreduced))
	o.Open, o.Replicated = list.Map(written, func(d mlir.Dim) bool { return d.Open }), mesh.SetOf(r.axesOn(m, s.Replicated))
	r.at = at
	return o
}

// attr is a layout in which a sum may be pending.
func (r *reader) attr(m *mesh.Mesh, dims [][]int, pending []int) *mesh.Attr {
	attr, err := m.Attr(dims, pending, mesh.Sum)
	if err != nil {
		r.Fail("%w", err)
	}
	return attr
}

func (r *reader) constrain(x *value, s *mlir.Sharding) *value {
	o := r.layout(s, x.Type)
	switch {
	case o.Attr == nil:
		return x
	case r.manual != nil:
		return r.constrainBlock(x, o)
	case !slices.Contains(o.Open, true) || len(o.Attr.Partial()) > 0:
		return r.apply(op.Shard{Attr: o.Attr}, x)
	case saysNothing(o):
		return x
	}
	return r.apply(o, x)
}

func saysNothing(o op.Constrain) bool {
	return !slices.Contains(o.Open, false) && mesh.SetOf(o.Attr.Splits()...)|o.Replicated == 0
}

var unspecifiedAxes = regexp.MustCompile(`unspecified_dims=\[([\d,]*)\]`)

// oldConstraint opens the axes that @Sharding leaves unspecified. Its sharding is then applied as that of any op is.
func oldConstraint(s step) *value {
	config, _ := s.op.Attrs.Get("backend_config").(string)
	if sharding, listed := shardingIn(s.op.Attrs), unspecifiedAxes.FindStringSubmatch(config); sharding != nil && listed != nil {
		if sharding.AnyRank {
			sharding.Dims = make([]mlir.Dim, s.args[0].Rank())
		}
		for axis := range sharding.Dims {
			sharding.Dims[axis].Open = slices.Contains(strings.Split(listed[1], ","), strconv.Itoa(axis))
		}
	}
	return s.args[0]
}
