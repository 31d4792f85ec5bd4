package read

import (
	"maps"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
)

const (
	// maxOps bounds the ops of a module once each call is replaced by its function.
	maxOps = 4_000_000
	// maxDepth bounds calls and regions inside each other.
	maxDepth = 500
)

func callOps() lowerings {
	same := lowering{variadic, 0, func(s step) []*value { return s.args }}
	return lowerings{
		"func.call":             {variadic, 0, func(s step) []*value { return s.inline(s.function(s.text("callee"))) }},
		"stablehlo.composite":   {variadic, 0, func(s step) []*value { return s.inline(s.function(s.text("decomposition"))) }},
		"stablehlo.custom_call": {variadic, 0, customCall},
		"sdy.named_computation": {variadic, 1, func(s step) []*value {
			body := s.op.Regions[0]
			results := s.block(body, s.annotate(s.args, s.op.Operands, shardingsIn(s.op.Attrs, "in_shardings")))
			return s.annotate(results, body.Return.Operands, shardingsIn(s.op.Attrs, "out_shardings"))
		}},
		"stablehlo.async_start": {variadic, 1, func(s step) []*value { return s.block(s.op.Regions[0], s.args) }},
		"stablehlo.async_done":  same,
		"stablehlo.tuple":       same, "stablehlo.after_all": same, "stablehlo.create_token": same,
		"stablehlo.get_tuple_element": {variadic, 0, func(s step) []*value {
			s.require(len(s.op.Operands) == 1 && len(s.op.Operands[0].Type.Elements) > 0, "it takes one tuple")
			elements := s.op.Operands[0].Type.Elements
			index := s.int("index", 0, len(elements)-1)
			for _, t := range elements[:index] {
				s.args = s.args[len(t.Tensors):]
			}
			return s.args[:len(elements[index].Tensors)]
		}},
		"stablehlo.optimization_barrier": {variadic, 0, func(s step) []*value {
			if len(s.args) == 0 {
				return nil
			}
			return s.Apply(op.Barrier{}, s.args...)
		}},
	}
}

func (r *reader) function(name string) *mlir.Func {
	f := r.funcs[name]
	if f == nil {
		r.Fail("%w", spell.Unknown("function", name, slices.Sorted(maps.Keys(r.funcs))))
	}
	return f
}

func (s step) inline(f *mlir.Func) []*value {
	args := s.checked("@"+f.Name+" takes", f.Body.Params, s.args)
	results := s.block(f.Body, s.annotate(args, f.Body.Params, list.Map(f.ParamAttrs, shardingIn)))
	return s.annotate(results, f.Body.Return.Operands, list.Map(f.ResultAttrs, shardingIn))
}

// callees returns the names of the functions that an op uses.
func callees(o *mlir.Op) (names []string) {
	called, _ := o.Attrs.Get("called_computations").([]any)
	for _, symbol := range append(slices.Clip(called), o.Attrs.Get("callee"), o.Attrs.Get("decomposition")) {
		if name, ok := symbol.(string); ok {
			names = append(names, name)
		}
	}
	return names
}

// extent is how many ops a region has, and how deep they go, once its calls are inlined.
type extent struct{ ops, depth int }

// measure refuses a function that would be too large to inline. It looks at each op once.
func (r *reader) measure(entry *mlir.Func) {
	known := map[*mlir.Region]*extent{}
	var of func(region *mlir.Region, depth int) extent
	of = func(region *mlir.Region, depth int) (e extent) {
		before, seen := known[region]
		switch {
		case seen && before == nil:
			r.Fail("the function calls itself, which StableHLO does not allow")
		case seen && depth+before.depth <= maxDepth:
			return *before
		case depth >= maxDepth:
			r.Fail("%w", limit.Errorf(limit.ErrExceeded, "calls and regions are nested more than %d deep", maxDepth))
		}
		known[region] = nil
		for _, o := range region.Ops {
			r.blame(o)
			e.ops++
			bodies := list.Map(callees(o), func(name string) *mlir.Region { return r.function(name).Body })
			for _, body := range append(bodies, o.Regions...) {
				inner := of(body, depth+1)
				r.blame(o)
				e = extent{min(e.ops+inner.ops, maxOps+1), max(e.depth, inner.depth+1)}
			}
			if e.ops > maxOps {
				r.tooManyOps()
			}
		}
		known[region] = &e
		return e
	}
	of(entry.Body, 0)
	r.location = mlir.Location{}
}

func (r *reader) tooManyOps() {
	r.Fail("%w", limit.Errorf(limit.ErrExceeded, "with its calls inlined, the module has more than the limit of %d ops; use lax.scan for what repeats", maxOps))
}

// hints are the custom calls that return their operands, and only advise a compiler.
var hints = []string{"LayoutConstraint", "annotate_device_placement", "MoveToHost", "MoveToDevice"}

func customCall(s step) []*value {
	target := s.text("call_target_name")
	s.Origin.Op = strings.Replace(s.Origin.Op, "custom_call", "@"+target[:min(len(target), 80)], 1)
	dialect, name, _ := strings.Cut(target, ".")
	switch row, known := s.customCalls()[routineOf(target)]; {
	case known:
		return s.run(row)
	case slices.Contains(hints, target):
		return s.args
	case len(s.declared) == 0: // What it prints or checks is no part of the results.
		return nil
	case dialect == "mhlo" && s.table["chlo."+name].lower != nil:
		return s.run(s.table["chlo."+name])
	case strings.HasPrefix(target, "SPMD"):
		s.Fail("this is a shard_map for XLA's older partitioner; lower the program with Shardy (jax_use_shardy_partitioner)")
	}
	s.Fail("its code is not in the module; lower the program for a CPU, or without this kernel or callback")
	return nil
}

func (s step) customCalls() lowerings {
	table := lapackCalls()
	maps.Copy(table, lowerings{
		"mhlo.topk": {1, 0, topK}, "TopK": {1, 0, topK}, "stablehlo.dynamic_top_k": {2, 0, topK},
		"ApproxTopK":     {variadic, 0, approximateTopK},
		"Sharding":       single(1, oldConstraint),
		"AllocateBuffer": single(0, func(s step) *value { return op.Zeros(s.Builder, s.result()) }),
	})
	for _, name := range []string{"cu_threefry2x32", "cu_threefry2x32_ffi", "hip_threefry2x32_ffi"} {
		table[name] = lowering{4, 0, func(s step) []*value {
			s.require(s.args[0].DType.IsUnsigned() && s.args[0].DType.Size() == 4, "it takes ui32, got %v", s.args[0].Type)
			return s.threefry(s.args[:2], s.args[2:])
		}}
	}
	return table
}

// approximateTopK is exact.
func approximateTopK(s step) []*value {
	count, comparators := len(s.args)/2, callees(s.op)
	s.require(count > 0 && len(s.declared) == count && len(comparators) == 1, "it needs inputs, initial values and a comparator")
	axis := s.within("mhlo.backend_config").axis("reduction_dim", min(s.args[0].Rank(), s.declared[0].Rank()))
	k := min(s.declared[0].Shape[axis], s.args[0].Shape[axis])
	return s.sliceEach(s.sort(s.args[:count], axis, s.function(comparators[0]).Body), axis, 0, k, 1)
}
