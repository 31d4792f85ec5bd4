package eval

import (
	"reflect"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Graph is what a device is handed. The built-in ones look inside, and a host's own asks for a listing.
type Graph struct{ *graph.Graph }

// List implements [device.Graph].
func (g Graph) List(composites ...string) (l device.Listing, err error) {
	defer graph.Catch(&err)
	flat := Expand(g.Graph, func(n *graph.Node) bool { return slices.Contains(composites, n.Op.Name()) })
	l.Params = graph.Types(flat.Params)
	count := len(l.Params)
	l.Results = graph.Walk(flat, list.Range(0, count), func(n *graph.Node, args []int) []int {
		l.Nodes = append(l.Nodes, device.Node{
			Op: n.Op.Name(), Settings: settings(n.Op), Args: args, Results: graph.Types(n.Results), Eval: kernelOf(n),
		})
		count += len(n.Results)
		return list.Range(count-len(n.Results), count)
	})
	return l, nil
}

// settings returns an op's exported fields. A combiner is left out, since it is part of the op's name.
func settings(o graph.Op) map[string]any {
	fields := map[string]any{}
	if v := reflect.ValueOf(o); v.Kind() == reflect.Struct {
		for _, field := range reflect.VisibleFields(v.Type()) {
			if field.IsExported() && !field.Anonymous && field.Type != reflect.TypeFor[mesh.Combiner]() {
				fields[strings.ToLower(field.Name)] = v.FieldByIndex(field.Index).Interface()
			}
		}
	}
	return fields
}

// kernelOf returns the reference kernel of a node, which for a composite runs its formula.
func kernelOf(n *graph.Node) func(results, args []*tensor.Tensor) error {
	composite, ok := n.Op.(graph.Composite)
	if !ok {
		return func(results, args []*tensor.Tensor) error { return Node(n, results, args) }
	}
	formula := Expand(graph.Decomposition(composite, graph.Types(n.Args), n.Origin), func(*graph.Node) bool { return false })
	return func(results, args []*tensor.Tensor) (err error) {
		defer graph.Catch(&err)
		computed := graph.Walk(formula, args, func(n *graph.Node, args []*tensor.Tensor) []*tensor.Tensor {
			results := list.Map(graph.Types(n.Results), tensor.New)
			if err := Node(n, results, args); err != nil {
				panic(err)
			}
			return results
		})
		for i, x := range computed {
			copy(tensor.Data[byte](results[i]), tensor.Data[byte](x))
		}
		return nil
	}
}
