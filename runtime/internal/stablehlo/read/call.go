package read

import (
	"maps"
	"slices"

	"github.com/tlua/tlua/internal/graph"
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
	// A tuple is the list of its tensors, and a token has none.
	identity := lowering{variadic, 0, func(s statement) []*value { return s.args }}
	return lowerings{
		"func.call":                      {variadic, 0, func(s statement) []*value { return s.inline("callee") }},
		"stablehlo.composite":            {variadic, 0, composite},
		"stablehlo.custom_call":          {variadic, 0, customCall},
		"sdy.named_computation":          {variadic, 1, namedComputation},
		"stablehlo.async_start":          {variadic, 1, asyncStart},
		"stablehlo.async_done":           identity,
		"mhlo.copy":                      identity,
		"stablehlo.tuple":                identity,
		"stablehlo.after_all":            identity,
		"stablehlo.create_token":         identity,
		"stablehlo.get_tuple_element":    {variadic, 0, tupleElement},
		"stablehlo.optimization_barrier": {variadic, 0, barrier},
	}
}

// composite is the op that tlua exported. Anyone else's means only its decomposition.
func composite(s statement) []*value {
	name, _ := s.dict.Get("name").(string)
	s.ignore("name", "version", "composite_attributes")
	var settings string
	if attributes, ok := s.dict.Get("composite_attributes").(mlir.Dict); ok {
		settings, _ = attributes.Get("settings").(string)
	}
	own, err := op.FromComposite(name, settings, graph.Types(s.args))
	s.require(err == nil, "%w", err)
	if own == nil {
		return s.inline("decomposition")
	}
	s.ignore("decomposition")
	return s.Apply(own, s.args...)
}

// asyncStart runs its region at once. A future is the tuple of what it holds.
func asyncStart(s statement) []*value { return s.block(s.op.Regions[0], s.args) }

func namedComputation(s statement) []*value {
	s.ignore("name") // It is for profiles.
	body := s.op.Regions[0]
	results := s.block(body, s.constrainAll(s.args, s.op.Operands, s.shardingList("in_shardings")))
	return s.constrainAll(results, body.Return.Operands, s.shardingList("out_shardings"))
}

func tupleElement(s statement) []*value {
	s.require(len(s.op.Operands) == 1 && len(s.op.Operands[0].Type.Elements) > 0, "it takes one tuple")
	elements := s.op.Operands[0].Type.Elements
	index := s.int("index", 0, len(elements)-1)
	start := 0
	for _, t := range elements[:index] {
		start += len(t.Tensors)
	}
	return s.args[start:][:len(elements[index].Tensors)]
}

func barrier(s statement) []*value {
	if len(s.args) == 0 {
		return nil
	}
	return s.Apply(op.Barrier{}, s.args...)
}

func (r *reader) function(name string) *mlir.Func {
	f := r.funcs[name]
	if f == nil {
		r.Fail("%w", spell.Unknown("function", name, slices.Sorted(maps.Keys(r.funcs))))
	}
	return f
}

// inline adds the ops of the function that an attribute names.
func (s statement) inline(attribute string) []*value {
	return s.callFunction(s.function(s.text(attribute)), s.args)
}

func (r *reader) callFunction(f *mlir.Func, args []*value) []*value {
	r.requireDeclared("@"+f.Name+" takes", f.Body.Params, args)
	results := r.block(f.Body, r.constrainEach(args, r.ports(f.Body.Params, f.ParamAttrs)))
	results = r.constrainEach(results, r.ports(f.Body.Return.Operands, f.ResultAttrs))
	r.refuseUnreadOf(f)
	return results
}

// callees returns the names of the functions that an op uses.
func callees(o *mlir.Op) (names []string) {
	var symbols []any
	switch o.Name {
	case "func.call":
		symbols = []any{o.Attrs.Get("callee")}
	case "stablehlo.composite":
		symbols = []any{o.Attrs.Get("decomposition")}
	case "stablehlo.custom_call":
		symbols, _ = o.Attrs.Get("called_computations").([]any)
	}
	for _, symbol := range symbols {
		if name, ok := symbol.(string); ok {
			names = append(names, name)
		}
	}
	return names
}

// inlinedSize is how many ops a region has, and how deep they go, once its calls are inlined.
type inlinedSize struct{ ops, depth int }

// checkInlinedSize refuses a function that would be too large to inline. It looks at each op once.
func (r *reader) checkInlinedSize(entry *mlir.Func) {
	sizes := map[*mlir.Region]*inlinedSize{} // A region's entry is nil while it is being measured.
	var measure func(region *mlir.Region, depth int) inlinedSize
	measure = func(region *mlir.Region, depth int) (size inlinedSize) {
		known, seen := sizes[region]
		switch {
		case seen && known == nil:
			r.Fail("the function calls itself, which StableHLO does not allow")
		case seen && depth+known.depth <= maxDepth:
			return *known
		case depth >= maxDepth:
			r.Fail("%w", limit.Errorf(limit.ErrExceeded, "calls and regions are nested more than %d deep", maxDepth))
		}
		sizes[region] = nil
		for _, o := range region.Ops {
			r.blame(o)
			size.ops++
			bodies := list.Map(callees(o), func(name string) *mlir.Region { return r.function(name).Body })
			for _, body := range append(bodies, o.Regions...) {
				inner := measure(body, depth+1)
				r.blame(o)
				size.ops = min(size.ops+inner.ops, maxOps+1)
				size.depth = max(size.depth, inner.depth+1)
			}
			if size.ops > maxOps {
				r.failTooManyOps()
			}
		}
		sizes[region] = &size
		return size
	}
	measure(entry.Body, 0)
	r.location = mlir.Location{}
}

func (r *reader) failTooManyOps() {
	const format = "with its calls inlined, the module has more than the limit of %d ops; use lax.scan for what repeats"
	r.Fail("%w", limit.Errorf(limit.ErrExceeded, format, maxOps))
}
