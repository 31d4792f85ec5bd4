package exec

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/tensor"
)

// effect is the step of a [graph.Effect].
func effect(n *graph.Node) *step {
	token := tensor.New(n.Results[0].Type)
	return nodeStep(n, func(r *run, args []Blocks) (results []Blocks, err error) {
		if r.OnEffect != nil {
			err = r.OnEffect(n, args)
		}
		return []Blocks{plain(token)}, err
	})
}
