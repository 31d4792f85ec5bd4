// Package op holds every operation on tensors, in a file or two for each family.
//
// A family has two layers. Its rows of the op table, each a [Def], are what scripts call: they validate, promote and
// broadcast as NumPy does. They then add strict [graph.Op] nodes, which carry their own shape rule, sharding rule,
// gradient and reference kernel.
//
// Passes ask those nodes through the interfaces of package graph. Their types are exported only for what builds
// nodes itself, such as the StableHLO reader, and for devices that have faster kernels.
package op

import (
	"maps"
	"slices"
	"strings"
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

	// build adds the nodes of a call. An op with several results has buildAll instead.
	build    func(c *call) *value
	buildAll func(c *call) []*value
	// counts marks the arithmetic that keeps the counter of a loop exact.
	counts bool
	// joinedAxes is set for an op that joins a list of tensors. It returns the axes of theirs that it joins along.
	joinedAxes func(c *call, first *value) []int
}

var table = sync.OnceValue(func() map[string]*Def {
	defs := map[string]*Def{}
	for _, def := range slices.Concat(
		makers(), scalarDefs(), choices(), reductions(), cumulatives(), orderings(), reshapings(),
		moves(), indexings(), dynamicSlices(), products(), convolutions(), poolings(), softmaxes(),
		norms(), attentions(), randoms(), annotations(), communications(), transfers(), linearAlgebra(),
		assertions(), groupedProducts(), quantizations(), activations(), losses(), channelNorms(), resizings(),
		searches(), fourierTransforms(),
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

// Prefix may come before the name of an op of the table, to tell it from a custom op of the same name.
const Prefix = "tl."

// Lookup returns a row of the op table. The caller must not change it.
func Lookup(name string) (*Def, error) {
	if def := table()[strings.TrimPrefix(name, Prefix)]; def != nil {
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
			return []*value{counted(d.build(bind(b, d.Signature, exact)))}
		}
	}
	c := bind(b, d.Signature, args)
	if d.buildAll != nil {
		return d.buildAll(c)
	}
	result := d.build(c)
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
