package write

import (
	"fmt"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
)

// composite writes an op by its name, with its formula as a function of the module. It returns nil for an op that has
// no such name, and in a manual computation, whose body must be in one piece.
func (b *block) composite(n *graph.Node, f graph.Composite, args []value) []value {
	name, settings, isNamed := op.AsComposite(n.Op)
	if !isNamed || b.inManual {
		return nil
	}
	body, params := &block{module: b.module, indent: "    "}, list.Map(typesOf(args), b.fresh)
	results := body.formula(n, f, params)
	b.origin = n.Origin
	if body.canFail() { // A composite has no result for that.
		return nil
	}
	body.end("return", results)

	b.lastFunction++
	symbol := fmt.Sprint("@", n.Op.Name(), "_", b.lastFunction)
	fmt.Fprintf(&b.functions, "  func.func private %s(%s) -> (%s) {\n%v  }\n",
		symbol, declared(params), typesText(results), body)
	const format = "stablehlo.composite %s %s {composite_attributes = {settings = %s}, decomposition = %s} : %s"
	types := typesOf(results)
	return b.defineAll(types, format, quote(name), names(args), quote(settings), symbol, signature(args, types...))
}
