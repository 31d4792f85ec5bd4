package read

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
)

func (r *reader) entry(name string) (*mlir.Func, error) {
	public := list.Filter(r.module.Funcs, func(f *mlir.Func) bool { return f.Public })
	switch f := r.funcs[cmp.Or(name, "main")]; {
	case f != nil:
		return f, nil
	case len(r.funcs) == 0:
		return nil, errors.New("the module has no functions")
	case name == "" && len(public) == 1:
		return public[0], nil
	default:
		return nil, spell.Unknown("function", cmp.Or(name, "main"), slices.Sorted(maps.Keys(r.funcs)))
	}
}

func (r *reader) program(f *mlir.Func) Program {
	p := Program{Donated: map[*value]bool{}}
	r.blame(f.Op)
	args, aliases := r.parameters(f, &p)
	results := r.block(f.Body, args)
	r.blame(f.Body.Return)
	results = r.annotate(r.unpadResults(f, results), f.Body.Return.Operands, list.Map(f.ResultAttrs, shardingIn))
	p.Graph = r.Build(r.results(f, &p, results, aliases)...)
	p.Graph.Nodes = p.Graph.Needed(r.Context)
	return p
}

// parameters adds those of the program. It returns the arguments of f, and for some numbers of results
// the parameter that the result replaces.
func (r *reader) parameters(f *mlir.Func, p *Program) (args []*value, aliases map[int]*value) {
	aliases = map[int]*value{}
	for i, param := range f.Body.Params {
		attrs := f.ParamAttrs[i]
		result, aliased := attrs.Get("tf.aliasing_output").(int)
		for _, t := range param.Type.Tensors {
			if r.isStream(attrs, t) {
				args = append(args, r.Stream())
				continue
			}
			v, name := r.Param(r.unpadded(attrs, t), r.layout(shardingIn(attrs), t).Attr, ""), strconv.Itoa(len(p.Parameters))
			if param.Location != nil && len(param.Type.Tensors) == 1 {
				name = cmp.Or(param.Location.Name, name)
			}
			if aliased {
				aliases[result] = v
			}
			args, p.Parameters = append(args, r.refit(v, t.Shape)), append(p.Parameters, cmp.Or(exportedName(attrs), name))
			p.Donated[v] = aliased || attrs.Get("jax.buffer_donor") == true
		}
	}
	return args, aliases
}

// results names and returns those of the program, given all that f returns.
func (r *reader) results(f *mlir.Func, p *Program, returned []*value, aliases map[int]*value) (results []*value) {
	for i, v := range f.Body.Return.Operands {
		attrs := f.ResultAttrs[i]
		for _, t := range v.Type.Tensors {
			y := returned[0]
			if returned = returned[1:]; r.isStream(attrs, t) {
				r.SetStream(r.apply(op.Shard{}, y))
				continue
			}
			if old := aliases[i]; old != nil && old.Attr != nil && shardingIn(attrs) == nil && old.Equal(y.Type) {
				y = op.ShardedLike(y, old)
			}
			name, _ := attrs.Get("jax.result_info").(string)
			if name == "" || len(v.Type.Tensors) > 1 {
				name = strconv.Itoa(len(results))
			}
			results, p.Results = append(results, y), append(p.Results, cmp.Or(exportedName(attrs), name))
		}
	}
	return results
}
