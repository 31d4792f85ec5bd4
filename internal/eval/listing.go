package eval

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/workers"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Graph is what a device is handed. The built-in ones look inside, and a host's own asks for a listing.
type Graph struct {
	*graph.Graph
	// Context is that of the call which compiles. A device must not keep it.
	Context context.Context
}

// List implements [device.Graph].
func (g Graph) List(composites ...string) (l device.Listing, err error) {
	defer graph.Catch(&err)
	flat := Expand(g.Context, g.Graph, func(n *graph.Node) bool { return slices.Contains(composites, n.Op.Name()) })
	l.Params = graph.Types(flat.Params)
	count := len(l.Params)
	l.Results = graph.Walk(flat, list.Range(0, count), func(n *graph.Node, args []int) []int {
		graph.CheckContext(g.Context)
		run := kernelOf(g.Context, n)
		l.Nodes = append(l.Nodes, device.Node{
			Op: n.Op.Name(), Settings: settings(n.Op), Args: args, Results: graph.Types(n.Results), Run: run,
			Eval: func(results, args []*tensor.Tensor) error {
				return run(context.Background(), unlimited{workers.Serial}, results, args)
			},
		})
		count += len(n.Results)
		return list.Range(count-len(n.Results), count)
	})
	return l, nil
}

// settings returns an op's exported fields. A combiner is left out, since it is part of the op's name. So is a zero
// in a field with the tag listing:"omitzero".
func settings(o graph.Op) map[string]any {
	fields := map[string]any{}
	if v := reflect.ValueOf(o); v.Kind() == reflect.Struct {
		for _, field := range reflect.VisibleFields(v.Type()) {
			isSetting := field.IsExported() && !field.Anonymous && field.Type != reflect.TypeFor[mesh.Combiner]()
			isUnused := field.Tag.Get("listing") == "omitzero" && v.FieldByIndex(field.Index).IsZero()
			if isSetting && !isUnused {
				fields[strings.ToLower(field.Name)] = v.FieldByIndex(field.Index).Interface()
			}
		}
	}
	return fields
}

// kernel is [device.Node.Run].
type kernel = func(ctx context.Context, env device.Env, results, args []*tensor.Tensor) error

// kernelOf returns the reference kernel of a node, which for a composite runs its formula.
func kernelOf(compiling context.Context, n *graph.Node) kernel {
	composite, ok := n.Op.(graph.Composite)
	if !ok {
		return func(ctx context.Context, env device.Env, results, args []*tensor.Tensor) error {
			return Node(ctx, env, n, results, args)
		}
	}
	formula := graph.Decomposition(composite, graph.Types(n.Args), n.Origin)
	flat := program{Expand(compiling, formula, nil)}
	return func(ctx context.Context, env device.Env, results, args []*tensor.Tensor) error {
		computed, err := flat.Run(ctx, env, args)
		for i, x := range computed {
			copy(tensor.Data[byte](results[i]), tensor.Data[byte](x))
			neededElsewhere := slices.Contains(args, x) || slices.Contains(computed[i+1:], x)
			if !neededElsewhere {
				env.Free(x)
			}
		}
		return err
	}
}

// unlimited is the [device.Env] of a kernel that is called outside any run.
type unlimited struct{ workers.Threads }

func (unlimited) New(t tensor.Type) *tensor.Tensor { return tensor.New(t) }
func (unlimited) Free(*tensor.Tensor)              {}
