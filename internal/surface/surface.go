// Package surface lists what programs written against tlua may rely on, a promise to a line, for api.txt.
package surface

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"

	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/reference"
	"github.com/tlua/tlua/runtime/tensor"
)

// Lua lists the names of tl, of its classes' members, and of the keys that its functions take in tables.
func Lua() (lines []string) {
	for _, name := range reference.Names() {
		lines = append(lines, "lua "+name)
	}
	for name, arguments := range reference.Arguments() {
		for _, key := range keyPattern.FindAllStringSubmatch(strings.Join(arguments, "\n"), -1) {
			lines = append(lines, fmt.Sprintf("lua %s key %s", name, key[1]))
		}
	}
	return lines
}

// keyPattern finds the keys in a LuaLS type such as { eps: number?, axis?: integer }.
var keyPattern = regexp.MustCompile(`[{,] (\w+)\??: `)

// Ops lists the names and settings of the ops that the samples of the op table lead to. A host's device reads
// them in a listing, and a stored plan names them.
func Ops() (lines []string, err error) {
	for _, name := range op.Names() {
		def, _ := op.Lookup(name)
		for _, sample := range def.Samples {
			b, r := graph.NewBuilder(), rand.New(rand.NewPCG(1, 1))
			args := op.Fill(sample, func(s op.Sample) *graph.Value {
				return b.Param(s.Tensor(r, tensor.F32).Type(), nil, "")
			})
			g := eval.Graph{Graph: b.Build(def.Call(b, args...)...), Context: context.Background()}
			// A device may ask for composites as their formulas, or whole.
			for _, composites := range [][]string{nil, op.Names()} {
				listing, err := g.List(composites...)
				if err != nil {
					return nil, err
				}
				for _, n := range listing.Nodes {
					lines = append(lines, "op "+n.Op)
					for key, value := range n.Settings {
						lines = append(lines, fmt.Sprintf("op %s setting %s %T", n.Op, key, value))
					}
				}
			}
		}
	}
	return lines, nil
}
