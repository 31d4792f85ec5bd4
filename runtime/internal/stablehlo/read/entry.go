package read

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/tensor"
)

// port is one tensor of a parameter or of a result of a function.
type port struct {
	tensor.Type
	// value is the parameter or the returned value, which is number index of the function's.
	value *mlir.Value
	index int
	attrs attributes
	// sharding may be nil.
	sharding *mlir.Sharding
}

func (r *reader) ports(values []*mlir.Value, dicts []mlir.Dict) (ports []port) {
	for i, v := range values {
		attrs := r.attributes(dicts[i])
		shardings := r.forEachTensor(values[i:i+1], attrs.shardings())
		for j, t := range v.Type.Tensors {
			ports = append(ports, port{Type: t, value: v, index: i, attrs: attrs, sharding: shardings[j]})
		}
	}
	return ports
}

func (r *reader) constrainEach(tensors []*value, ports []port) []*value {
	return list.Map(list.Range(0, len(ports)), func(i int) *value { return r.constrain(tensors[i], ports[i].sharding) })
}

// name returns what tlua's export calls the port, or else what JAX does, or else its number.
func (p port) name(inJAX string, number int) string {
	if len(p.value.Type.Tensors) > 1 { // That is the name of the whole tuple.
		inJAX = ""
	}
	return cmp.Or(optional[string](p.attrs, "tlua.name", "a string"), inJAX, strconv.Itoa(number))
}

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
	p := Program{Name: r.module.Name(), Donated: map[*value]bool{}}
	if name, ok := r.module.Declarations[0].Attrs.Get("sym_name").(string); ok {
		p.Name = fmt.Sprintf("%.80s in %s", name, p.Name)
	}
	r.blame(f.Op)
	in, out := r.ports(f.Body.Params, f.ParamAttrs), r.ports(f.Body.Return.Operands, f.ResultAttrs)
	if r.isPartitioned {
		in, out = r.wholePorts(in), r.wholePorts(out)
	}
	args, replaced := r.parameters(in, &p)
	var returned []*value
	if r.isPartitioned {
		returned = r.onEachDevice(f, args, in, out)
	} else {
		returned = r.block(f.Body, args)
	}
	r.blame(f.Body.Return)
	p.Graph = r.Build(r.results(out, &p, returned, replaced)...)
	p.Graph.Nodes = p.Graph.Needed(r.Context)
	markRecomputed(r.Context, p.Graph)
	r.refuseUnreadOf(f)
	return p
}

// parameters adds those of the program. It returns the arguments of the function, and for some numbers of results
// the donated parameter that the result replaces.
func (r *reader) parameters(ports []port, p *Program) (args []*value, replaced map[int]*value) {
	replaced = map[int]*value{}
	for _, port := range ports {
		if port.isRandomStream() {
			args = append(args, r.Stream())
			continue
		}
		param := r.Param(port.unpadded(), r.layout(port.sharding, port.Type).Attr, "")
		arg := param
		if port.isInHostMemory() {
			arg = r.inMemory(param, op.InMemory{Host: true, Already: true})
		}
		args = append(args, r.afterPriorities(r.padOrCut(arg, port.Shape), port.sharding))

		location := cmp.Or(port.value.Location, &mlir.Location{})
		p.Parameters = append(p.Parameters, port.name(location.Name, len(p.Parameters)))
		p.Donated[param] = port.attrs.flag("jax.buffer_donor")
		if port.attrs.has("tf.aliasing_output") {
			replaced[port.attrs.int("tf.aliasing_output", 0, maxSetting)] = param
			p.Donated[param] = true
		}
	}
	return args, replaced
}

// results names and returns those of the program, given all that the function returns.
func (r *reader) results(ports []port, p *Program, returned []*value, replaced map[int]*value) (results []*value) {
	for i, port := range ports {
		returned[i] = r.padOrCut(returned[i], port.unpadded().Shape)
		if port.isInHostMemory() {
			returned[i] = r.inMemory(returned[i], op.InMemory{Host: true})
		}
	}
	ports, returned = r.raiseFailure(ports, returned)
	for i, port := range ports {
		y := r.constrain(returned[i], port.sharding)
		if port.isRandomStream() {
			r.SetStream(r.apply(op.Shard{}, y))
			continue
		}
		donor := replaced[port.index]
		takesDonorsLayout := port.sharding == nil && donor != nil && donor.Attr != nil && donor.Equal(y.Type)
		if takesDonorsLayout {
			y = op.ShardedLike(y, donor)
		}
		inJAX := optional[string](port.attrs, "jax.result_info", "a string")
		p.Results = append(p.Results, port.name(inJAX, len(results)))
		results = append(results, y)
	}
	return results
}
