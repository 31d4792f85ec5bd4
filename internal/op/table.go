// Package op holds every operation on tensors, one file to a family.
//
// Each family has two layers. The front, a row of the table, is what scripts call: it validates,
// promotes and broadcasts as NumPy does. It then adds strict [graph.Op] nodes, which carry their
// own shape rule, sharding rule, gradient and reference kernel. Those types are exported for
// devices, which match on them to choose faster kernels.
package op

import (
	"maps"
	"slices"
	"sync"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/spell"
)

type value = graph.Value

// Def is a row of the op table.
type Def struct {
	// Name is what follows "tl." in a script.
	Name string
	// Signature lists the arguments, like "x, axis?, {keepdims}". "?" marks one that may be left
	// out, "..." the rest, and braces the keys of a last table of options.
	Signature string
	Doc       string
	// List says that the results come as one list.
	List bool
	// Results names the results of an op that has several, like "q r".
	Results string
	// Samples are argument lists for tests, with a [Sample] in place of each tensor.
	Samples [][]any

	one  func(c *call) *value
	many func(c *call) []*value
	// counts marks the arithmetic that keeps the counter of a loop exact.
	counts bool
	// joined marks an op that joins a list of tensors, and returns their axes that it runs along.
	joined func(c *call, first *value) []int
}

var table = sync.OnceValue(func() map[string]*Def {
	defs := map[string]*Def{}
	for _, def := range slices.Concat(
		makers(), scalarDefs(), choices(), reductions(), cumulatives(), orderings(), reshapings(),
		moves(), indexings(), windows(), products(), convolutions(), poolings(), softmaxes(),
		norms(), attentions(), randoms(), annotations(), communications(), transfers(), linearAlgebra(),
	) {
		if defs[def.Name] != nil {
			panic("two ops are named " + def.Name)
		}
		defs[def.Name] = &def
	}
	return defs
})

// Names returns the names in the op table, sorted.
func Names() []string { return slices.Sorted(maps.Keys(table())) }

// Lookup returns a row of the op table. The caller must not change it.
func Lookup(name string) (*Def, error) {
	if def := table()[name]; def != nil {
		return def, nil
	}
	return nil, spell.Unknown("op", name, Names())
}

// Call adds the op to a builder, and fails as [graph.Builder.Fail] does. An argument is a
// [*graph.Value], a float64, int, bool or string, a []any or []int, a *mesh.Attr, nil, or a
// map[string]any of options.
func (d *Def) Call(b *graph.Builder, args ...any) []*graph.Value {
	if d.counts {
		if exact, ok := onCounters(args); ok {
			return []*value{counted(d.one(bind(b, d.Signature, exact)))}
		}
	}
	c := bind(b, d.Signature, args)
	if d.many != nil {
		return d.many(c)
	}
	result := d.one(c)
	if c.has("attr") && result.Attr == nil {
		result = shard(result, c.attr("attr"))
	}
	return []*value{result}
}

// apply adds an op that has one result.
func apply(op graph.Op, args ...*value) *value { return args[0].Builder().Apply(op, args...)[0] }

// formula is a [graph.Composite] of one argument and one result.
type formula func(x *value) *value

func (f formula) Decompose(_ *graph.Builder, args []*value) []*value { return []*value{f(args[0])} }

// formulas is a [graph.Composite] of at least one argument, and any number of results.
type formulas func(args []*value) []*value

func (f formulas) Decompose(_ *graph.Builder, args []*value) []*value { return f(args) }
