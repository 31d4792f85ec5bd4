package client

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

// Rule is the sharding rule of a custom op.
type Rule struct {
	text     string
	factors  *factorSpec
	function RuleFunc
}

// RuleFunc is a rule in the manner of [Client.Infer]. It is given the op's arguments with abstract
// arrays, and returns the layout that each array must be brought to and that of each result.
type RuleFunc func(args []any) (needed, results []*mesh.Attr, err error)

func (r *Rule) String() string { return r.text }

// FuncRule makes a rule of a function.
func FuncRule(f RuleFunc) *Rule { return &Rule{text: "a function", function: f} }

// layouts asks a function rule, and checks its answer.
func (r *Rule) layouts(args []any, types, resultTypes []tensor.Type, attrs []*mesh.Attr) (needed, results []*mesh.Attr, err error) {
	if needed, results, err = r.function(substitute(args, abstracts(types, attrs))); err != nil {
		return nil, nil, err
	}
	if len(needed) != len(types) || len(results) != len(resultTypes) {
		return nil, nil, fmt.Errorf("its rule gives %d and %d dist-attrs for %d tensor arguments and %d results", len(needed), len(results), len(types), len(resultTypes))
	}
	all := slices.Concat(types, resultTypes)
	for i, attr := range slices.Concat(needed, results) {
		if !attr.Mesh().Equal(attrs[0].Mesh()) {
			return nil, nil, fmt.Errorf("its rule gives %v, which is not on the arguments' mesh %v", attr, attrs[0].Mesh())
		}
		if err := checkLayout(all[i], attr); err != nil {
			return nil, nil, fmt.Errorf("in its rule, %w", err)
		}
	}
	return needed, results, nil
}

func abstracts(types []tensor.Type, attrs []*mesh.Attr) []*Array {
	return list.Map(list.Range(0, len(types)), func(i int) *Array { return &Array{form: newForm(types[i], attrs[i], "", nil)} })
}

type factorSpec struct {
	text          string
	args, results [][]string
	whole         []string
	combiner      mesh.Combiner
}

const leading = "..."

// FactorRule reads a rule like "m k, k n -> m n", which names the axes of each array argument and each
// result; "..." is any leading axes. Axes of one name are split alike, unless the name is in whole.
// Splitting a name that a result lacks leaves the combiner's reduction pending on it.
func FactorRule(text string, whole []string, combiner mesh.Combiner) (*Rule, error) {
	sides := strings.Split(text, "->")
	if len(sides) != 2 {
		return nil, fmt.Errorf(`factors are written like "m k, k n -> m n", got %q`, text)
	}
	read := func(side string) [][]string { return list.Map(strings.Split(side, ","), strings.Fields) }
	spec := &factorSpec{text, read(sides[0]), read(sides[1]), slices.Clone(whole), combiner}
	operands := slices.Concat(spec.args, spec.results)
	for _, names := range operands {
		for i, name := range names {
			if slices.Contains(names[:i], name) || name == leading && i > 0 {
				return nil, fmt.Errorf("in factors %q, a name stands once in an operand, and ... only at its start", text)
			}
		}
	}
	for _, name := range whole {
		if known := slices.Concat(operands...); !slices.Contains(known, name) {
			return nil, spell.Unknown("factor", name, known)
		}
	}
	return &Rule{text: fmt.Sprintf("factors %q", text), factors: spec}, nil
}

// expand names each axis of some operands.
func (s *factorSpec) expand(what string, operands [][]string, types []tensor.Type) ([][]string, error) {
	if len(operands) != len(types) {
		return nil, fmt.Errorf("its factors %q have %d %ss, but the op has %d", s.text, len(operands), what, len(types))
	}
	expanded := slices.Clone(operands)
	for i, names := range operands {
		if len(names) > 0 && names[0] == leading {
			dots := list.Map(list.Range(len(names)-1-types[i].Rank(), 0), func(n int) string { return fmt.Sprint(leading, " ", n) })
			expanded[i] = append(dots, names[1:]...)
		}
		if len(expanded[i]) != types[i].Rank() {
			return nil, fmt.Errorf("its factors %q do not fit %s %d, which is %v; give each axis a name, with spaces between", s.text, what, i, types[i])
		}
	}
	return expanded, nil
}

func (s *factorSpec) rule(argTypes, resultTypes []tensor.Type) (r graph.Rule, err error) {
	args, err := s.expand("argument", s.args, argTypes)
	if err != nil {
		return r, err
	}
	results, err := s.expand("result", s.results, resultTypes)
	if err != nil {
		return r, err
	}
	// Only a factor of the arguments can be split: forward has no other way to learn of its block.
	sizes, factors := map[string]int{}, map[string]int{}
	for i, names := range args {
		for axis, name := range names {
			if size, seen := sizes[name]; !seen || size == 1 {
				sizes[name] = argTypes[i].Shape[axis]
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		if !slices.Contains(s.whole, strings.Fields(name)[0]) {
			factors[name] = r.Add(1, graph.Factor{Kind: graph.Reduced, Combiner: s.combiner})[0]
		}
	}
	types := slices.Concat(argTypes, resultTypes)
	for i, names := range slices.Concat(args, results) {
		axes := slices.Repeat([]int{graph.Whole}, len(names))
		for axis, name := range names {
			factor, free := factors[name]
			switch size := types[i].Shape[axis]; {
			case !free || size == 1 && sizes[name] != 1 && i < len(args): // It broadcasts.
			case size != sizes[name]:
				return r, fmt.Errorf("in its factors %q, %s is both %d and %d; rename one, or keep it whole", s.text, name, sizes[name], size)
			default:
				axes[axis] = factor
			}
		}
		r.Args = append(r.Args, axes)
	}
	r.Args, r.Results = r.Args[:len(args)], r.Args[len(args):]
	return r, nil
}
