package read

import (
	"maps"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/tensor"
)

// step is one op being lowered. Its methods read the op's attributes, and refuse those that do not fit.
type step struct {
	*reader
	op   *mlir.Op
	args []*value
	// declared holds the types that the text gives the results.
	declared []tensor.Type
}

const (
	// maxSetting keeps sums and products of sizes, strides and paddings from overflowing.
	maxSetting = 1 << 40
	// maxItems bounds a list of numbers, which an alias or a repeated value could make far longer than its text.
	maxItems = 256
)

func (s step) run(row lowering) []*value {
	if row.operands != variadic && len(s.args) != row.operands {
		s.Fail("it takes %d operands, got %d", row.operands, len(s.args))
	}
	if row.regions != variadic && len(s.op.Regions) != row.regions {
		s.Fail("it has %d regions, got %d", row.regions, len(s.op.Regions))
	}
	return row.lower(s)
}

// refusals gives the reason for each op, or start of a name, that is left out on purpose.
var refusals = [][2]string{
	{"complex", "complex numbers are not supported"}, {"fft", "complex numbers are not supported"},
	{"uniform_", "quantised (quantized) types are not supported"},
	{"dynamic_", "dynamic shapes are not supported"}, {"real_dynamic_", "dynamic shapes are not supported"},
	{"set_dimension_size", "dynamic shapes are not supported"},
	{"infeed", talksToHost}, {"outfeed", talksToHost}, {"send", talksToHost}, {"recv", talksToHost},
}

const talksToHost = "a module cannot talk to its host; pass the data as arguments and results"

func (s step) refuse() {
	for _, refusal := range refusals {
		if strings.HasPrefix(s.Origin.Op, refusal[0]) {
			s.Fail("%s", refusal[1])
		}
	}
	s.Origin.Op = ""
	s.Fail("%w", spell.Unknown("op", s.op.Name, slices.Sorted(maps.Keys(s.table))))
}

func (s step) require(holds bool, format string, args ...any) {
	if !holds {
		s.Fail(format, args...)
	}
}

// result is the type of the only result.
func (s step) result() tensor.Type {
	if len(s.declared) != 1 {
		s.Fail("it has one result, got %d", len(s.declared))
	}
	return s.declared[0]
}

// first is the first operand of a variadic op.
func (s step) first() *value {
	s.require(len(s.args) > 0, "it needs an operand")
	return s.args[0]
}

// within returns the step with the entries of one of its attributes in place of them all.
func (s step) within(name string) step {
	inner := *s.op
	inner.Attrs = attribute[mlir.Dict](s, name, "a dictionary")
	s.op = &inner
	return s
}

func (s step) has(name string) bool  { return s.op.Attrs.Get(name) != nil }
func (s step) flag(name string) bool { return s.op.Attrs.Get(name) == true }

func attribute[T any](s step, name, kind string) T {
	v, ok := s.op.Attrs.Get(name).(T)
	if !ok {
		s.Fail("it needs the attribute %s, %s", name, kind)
	}
	return v
}

func (s step) text(name string) string { return attribute[string](s, name, "a name") }

// int returns a whole number in a range, both ends included.
func (s step) int(name string, least, most int) int {
	n := attribute[int](s, name, "a whole number")
	if n < least || n > most {
		s.Fail("%s must be from %d to %d, got %d", name, least, most, n)
	}
	return n
}

func (s step) axis(name string, rank int) int { return s.int(name, 0, rank-1) }

// ints returns the numbers in a list, in nested lists or in a tensor. One that is left out has none.
func (s step) ints(name string) []int {
	var numbers []int
	var add func(item any)
	items := 0
	add = func(item any) {
		if items++; items > maxItems {
			s.Fail("%s has more than %d entries", name, maxItems)
		}
		switch item := item.(type) {
		case nil:
		case bool:
			numbers = append(numbers, map[bool]int{true: 1}[item])
		case int:
			numbers = append(numbers, item)
		case []any:
			for _, inner := range item {
				add(inner)
			}
		case *mlir.Dense:
			size, values := item.Type.Tensors[0].Shape.Size(), item.Values.Ints()
			s.require(!item.Values.DType().IsFloat() && size <= max(len(values), maxItems), "%s must hold a few whole numbers, got %v", name, item.Type)
			for i := range size {
				numbers = append(numbers, int(values[i%len(values)]))
			}
		default:
			s.Fail("%s must hold whole numbers", name)
		}
	}
	add(s.op.Attrs.Get(name))
	if slices.ContainsFunc(numbers, func(n int) bool { return n < -maxSetting || n > maxSetting }) {
		s.Fail("%s holds a number beyond the limit of 2^40", name)
	}
	return numbers
}

// sizes returns count numbers that are at least least, which is also their default.
func (s step) sizes(name string, count, least int) []int {
	numbers := s.ints(name)
	if len(numbers) == 0 {
		return slices.Repeat([]int{max(least, 0)}, count)
	}
	if len(numbers) != count {
		s.Fail("%s needs %d numbers, got %d", name, count, len(numbers))
	}
	if slices.Min(numbers) < least {
		s.Fail("%s must be at least %d, got %v", name, least, numbers)
	}
	return numbers
}

// padding returns what is added before and after each of count axes.
func (s step) padding(count int) (before, after []int) {
	for pair := range slices.Chunk(s.sizes("padding", 2*count, -maxSetting), 2) {
		before, after = append(before, pair[0]), append(after, pair[1])
	}
	return before, after
}

// axes returns distinct axes of a tensor.
func (s step) axes(name string, rank int) []int { return s.distinct(name, rank, s.ints(name)) }

func (s step) distinct(what string, rank int, lists ...[]int) []int {
	axes := slices.Concat(lists...)
	if len(axes) > rank || len(list.Without(list.Range(0, rank), axes)) != rank-len(axes) {
		s.Fail("%s must be distinct axes below %d, got %v", what, rank, axes[:min(len(axes), 2*rank+2)])
	}
	return axes
}

// permutation is distinct for lists that name every axis between them.
func (s step) permutation(what string, rank int, lists ...[]int) []int {
	axes := s.distinct(what, rank, lists...)
	if len(axes) != rank {
		s.Fail("%s must list each of %d axes, got %v", what, rank, axes)
	}
	return axes
}

// sameShapes refuses values that differ in shape.
func (s step) sameShapes(values []*value) {
	for _, v := range values {
		if !slices.Equal(v.Shape, values[0].Shape) {
			s.Fail("the shapes of %v and %v differ", values[0].Type, v.Type)
		}
	}
}
