package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// A module that XLA has partitioned is the program of one device: its tensors are blocks, and its collectives are in no
// manual computation. It is read as one manual computation over all devices.

// eachOp visits the ops of a region, and of those inside it.
func eachOp(region *mlir.Region, visit func(o *mlir.Op)) {
	for _, o := range region.Ops {
		visit(o)
		for _, inner := range o.Regions {
			eachOp(inner, visit)
		}
	}
}

// partitionedMeshes returns nil unless the module is partitioned. Otherwise it returns shardings that cut its devices
// into the mesh axes along which its groups lie, since it need have no mesh of its own.
func (r *reader) partitionedMeshes() (shardings []*mlir.Sharding) {
	devices, _ := r.module.Declarations[0].Attrs.Peek("mhlo.num_partitions").(int)
	for _, s := range r.module.Shardings {
		devices = max(devices, tensor.Shape(s.Mesh.Sizes).Size())
	}
	var communicates, hasManualParts bool
	axes := []mlir.Axis{{Name: "d"}}
	for _, f := range r.module.Funcs {
		eachOp(f.Body, func(o *mlir.Op) {
			target, _ := o.Attrs.Peek("call_target_name").(string)
			isManual := o.Name == "sdy.manual_computation" || target != "" && olderManualComputation.MatchString(target)
			hasManualParts = hasManualParts || isManual
			communicates = communicates || o.Name == "stablehlo.partition_id" || o.Attrs.Peek("channel_handle") != nil
			if groups, ok := o.Attrs.Peek("replica_groups").(*mlir.Dense); ok && !hasManualParts {
				axes = append(axes, list.Without(subAxesOf(groups, devices), axes)...)
			}
		})
	}
	if devices <= 1 || !communicates || hasManualParts {
		return nil
	}
	return list.Map(axes, func(axis mlir.Axis) *mlir.Sharding {
		all := &mlir.Mesh{Names: []string{axis.Name}, Sizes: []int{devices}, FromTiles: true}
		return &mlir.Sharding{Mesh: all, Replicated: []mlir.Axis{axis}}
	})
}

// subAxesOf returns the factors of the devices along which the first of some groups steps.
// Of 8 devices, the group [0 1 4 5] steps along d:(4)2 and d:(1)2.
func subAxesOf(groups *mlir.Dense, devices int) (axes []mlir.Axis) {
	shape, ids := groups.Type.Tensors[0].Shape, groups.Values.Ints()
	if len(shape) != 2 || len(ids) < shape[1] {
		return nil
	}
	offset := func(member int) int { return int(ids[member] - ids[0]) }
	for covered := 1; covered < shape[1]; {
		stride, size := offset(covered), 2
		for size*covered < shape[1] && offset(size*covered) == size*stride {
			size++
		}
		if stride <= 0 || stride > devices || devices%(stride*size) != 0 {
			return nil
		}
		axes = append(axes, mlir.Axis{Name: "d", Before: devices / (stride * size), Size: size})
		covered *= size
	}
	return axes
}

// wholePorts returns the tensors of which some ports are each device's block. Where the module gives no sharding, the
// blocks are joined along their first axis.
func (r *reader) wholePorts(blocks []port) []port {
	return list.Map(blocks, func(p port) port {
		if r.layout(p.sharding, p.Type).Attr.Mesh() != r.mainMesh.mesh {
			p.sharding = &mlir.Sharding{Mesh: r.mainMesh.first, Dims: make([]mlir.Dim, p.Rank())}
			if p.Rank() > 0 {
				named := func(name string) mlir.Axis { return mlir.Axis{Name: name} }
				p.sharding.Dims[0].Axes = list.Map(r.mainMesh.first.Names, named)
			}
		}
		whole, err := op.FromBlocks{Attr: r.layout(p.sharding, p.Type).Attr}.Infer([]tensor.Type{p.Type})
		if err != nil {
			r.Fail("%w", err)
		}
		p.Type = whole[0]
		return p
	})
}

// onEachDevice adds a partitioned function, given its whole arguments and the ports of those and of its results.
func (r *reader) onEachDevice(f *mlir.Func, args []*value, in, out []port) (results []*value) {
	g := r.mainMesh.grid
	r.require(g.mesh == g.written, "a module that is partitioned already cannot be resized")
	all := mesh.SetOf(list.Range(0, g.mesh.Rank()))
	op.ShardMap(r.Builder, g.mesh, nil, nil, func([]*value) ([]*value, []*mesh.Attr) {
		r.manual = &manual{grid: g, axes: all, tables: map[*value]*tensor.Tensor{}}
		blocks := slices.Clone(args)
		for i, p := range in {
			blocks[i] = r.enter(args[i], r.layout(p.sharding, p.Type), all)
		}
		results = r.block(f.Body, blocks)
		for i, p := range out {
			results[i] = r.leave(results[i], r.layout(p.sharding, p.Type), all)
		}
		r.manual = nil
		return nil, nil
	})
	return results
}
