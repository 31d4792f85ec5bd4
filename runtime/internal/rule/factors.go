// Package rule makes the sharding rules of custom ops: from a text of factors, or from a built-in op.
package rule

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Factors is a sharding rule like "m k, k n -> m n", which names the axes of each argument and each result.
type Factors struct {
	text          string
	args, results [][]string
	whole         []string
	combiner      mesh.Combiner
}

// leading stands for any number of axes at the start of an operand.
const leading = "..."

// Parse reads a rule. The factors in whole are never split. Splitting one that a result lacks leaves the
// combiner's reduction pending on it.
func Parse(text string, whole []string, combiner mesh.Combiner) (*Factors, error) {
	sides := strings.Split(text, "->")
	if len(sides) != 2 {
		return nil, fmt.Errorf(`factors are written like "m k, k n -> m n", got %q`, text)
	}
	operandsOf := func(side string) [][]string { return list.Map(strings.Split(side, ","), strings.Fields) }
	f := &Factors{text, operandsOf(sides[0]), operandsOf(sides[1]), slices.Clone(whole), combiner}
	operands := slices.Concat(f.args, f.results)
	for _, names := range operands {
		for i, name := range names {
			if slices.Contains(names[:i], name) || name == leading && i > 0 {
				return nil, fmt.Errorf(
					"in factors %q, a name stands once in an operand, and ... only at its start", text)
			}
		}
	}
	known := slices.Concat(operands...)
	if unknown := list.Without(whole, known); len(unknown) > 0 {
		return nil, spell.Unknown("factor", unknown[0], known)
	}
	return f, nil
}

// For returns the rule for operands of some types.
func (f *Factors) For(argTypes, resultTypes []tensor.Type) (r graph.Rule, err error) {
	args, err := f.nameAxes("argument", f.args, argTypes)
	if err != nil {
		return r, err
	}
	results, err := f.nameAxes("result", f.results, resultTypes)
	if err != nil {
		return r, err
	}
	// Only a factor of the arguments can be split: the op's forward function has no other way to learn of its block.
	sizes, splittable := sizesOf(args, argTypes), map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		asWritten := strings.Fields(name)[0]
		if !slices.Contains(f.whole, asWritten) {
			splittable[name] = r.Add(1, graph.Factor{Kind: graph.Reduced, Combiner: f.combiner})[0]
		}
	}
	var operands [][]int
	types := slices.Concat(argTypes, resultTypes)
	for i, names := range slices.Concat(args, results) {
		factors := slices.Repeat([]int{graph.Whole}, len(names))
		for axis, name := range names {
			size := types[i].Shape[axis]
			factor, maySplit := splittable[name]
			broadcasts := i < len(args) && size == 1 && sizes[name] != 1
			if !maySplit || broadcasts {
				continue
			}
			if size != sizes[name] {
				return r, fmt.Errorf("in its factors %q, %s is both %d and %d; rename one, or keep it whole",
					f.text, name, sizes[name], size)
			}
			factors[axis] = factor
		}
		operands = append(operands, factors)
	}
	r.Args, r.Results = operands[:len(args)], operands[len(args):]
	return r, nil
}

// nameAxes gives each axis of some operands a name. Leading axes are numbered from the last, so that they line up
// as they do in broadcasting: for a rank of 3, "... n" becomes "... -2", "... -1", "n".
func (f *Factors) nameAxes(what string, operands [][]string, types []tensor.Type) ([][]string, error) {
	if len(operands) != len(types) {
		return nil, fmt.Errorf("its factors %q have %d %ss, but the op has %d", f.text, len(operands), what, len(types))
	}
	named := make([][]string, len(operands))
	for i, names := range operands {
		if len(names) > 0 && names[0] == leading {
			names = names[1:]
			for n := len(names) - types[i].Rank(); n < 0; n++ {
				named[i] = append(named[i], fmt.Sprint(leading, " ", n))
			}
		}
		named[i] = append(named[i], names...)
		if len(named[i]) != types[i].Rank() {
			return nil, fmt.Errorf("its factors %q do not fit %s %d, which is %v; give each axis a name, "+
				"with spaces between", f.text, what, i, types[i])
		}
	}
	return named, nil
}

// sizesOf returns the size of each factor: the first that is not 1, which may broadcast.
func sizesOf(args [][]string, types []tensor.Type) map[string]int {
	sizes := map[string]int{}
	for i, names := range args {
		for axis, name := range names {
			if size, seen := sizes[name]; !seen || size == 1 {
				sizes[name] = types[i].Shape[axis]
			}
		}
	}
	return sizes
}
