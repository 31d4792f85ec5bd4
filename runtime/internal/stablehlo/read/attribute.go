package read

import (
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
)

// attributes are those of an op, a parameter, a result or the module. Its methods refuse a value that does not fit.
// Each attribute must be read or ignored: see [reader.refuseUnread].
type attributes struct {
	*reader
	dict mlir.Dict
}

const (
	// maxSetting keeps sums and products of sizes, strides and paddings from overflowing.
	maxSetting = 1 << 40
	// maxItems bounds a list of numbers, which an alias or a repeated value could make far longer than its text.
	maxItems = 256
)

func (r *reader) attributes(dict mlir.Dict) attributes { return attributes{r, dict} }

// optional returns an attribute, or the zero value if it is left out. Kind describes T for an error.
func optional[T any](a attributes, name, kind string) T {
	given := a.dict.Get(name)
	v, ok := given.(T)
	if given != nil && !ok {
		a.Fail("the attribute %s must be %s", name, kind)
	}
	return v
}

func required[T any](a attributes, name, kind string) T {
	if !a.has(name) {
		a.Fail("it needs the attribute %s, %s", name, kind)
	}
	return optional[T](a, name, kind)
}

// ignore declares that some attributes cannot change the results here. Each call says why.
func (a attributes) ignore(names ...string) { a.dict.Ignore(names...) }

// within returns the entries of an attribute that is a dictionary. One that is left out has none.
func (a attributes) within(name string) attributes {
	return a.attributes(optional[mlir.Dict](a, name, "a dictionary"))
}

func (a attributes) has(name string) bool    { return a.dict.Get(name) != nil }
func (a attributes) flag(name string) bool   { return optional[bool](a, name, "true or false") }
func (a attributes) text(name string) string { return required[string](a, name, "a name") }

// keyword returns an attribute that is one of some words.
func (a attributes) keyword(name string, choices ...string) string {
	word := a.text(name)
	if !slices.Contains(choices, word) {
		a.Fail("%s must be one of %s, got %.40q", name, strings.Join(choices, ", "), word)
	}
	return word
}

// int returns a whole number in a range, both ends included.
func (a attributes) int(name string, least, most int) int {
	n := required[int](a, name, "a whole number")
	if n < least || n > most {
		a.Fail("%s must be from %d to %d, got %d", name, least, most, n)
	}
	return n
}

// intOr is int for an attribute that has a default.
func (a attributes) intOr(otherwise int, name string, least, most int) int {
	if !a.has(name) {
		return otherwise
	}
	return a.int(name, least, most)
}

// implied refuses an attribute that disagrees with what the types of the op say.
func (a attributes) implied(name string, want ...int) {
	if a.has(name) && !slices.Equal(a.ints(name), want) {
		a.Fail("%s is %v, but the types say %v", name, a.ints(name), want)
	}
}

// ints returns the numbers in a list, in nested lists or in a tensor. One that is left out has none.
func (a attributes) ints(name string) (numbers []int) {
	items := 0
	var add func(item any)
	add = func(item any) {
		items++
		if items > maxItems {
			a.Fail("%s has more than %d entries", name, maxItems)
		}
		switch item := item.(type) {
		case nil:
		case bool:
			numbers = append(numbers, map[bool]int{false: 0, true: 1}[item])
		case int:
			numbers = append(numbers, item)
		case []any:
			for _, inner := range item {
				add(inner)
			}
		case *mlir.Dense:
			numbers = append(numbers, a.denseInts(name, item)...)
		default:
			a.Fail("%s must hold whole numbers", name)
		}
	}
	add(a.dict.Get(name))
	if slices.ContainsFunc(numbers, func(n int) bool { return n < -maxSetting || n > maxSetting }) {
		a.Fail("%s holds a number beyond the limit of 2^40", name)
	}
	return numbers
}

func (a attributes) denseInts(name string, dense *mlir.Dense) []int {
	size, values := dense.Type.Tensors[0].Shape.Size(), dense.Values.Ints()
	isLongSplat := size > len(values) && size > maxItems
	if dense.Values.DType().IsFloat() || isLongSplat {
		a.Fail("%s must hold a few whole numbers, got %v", name, dense.Type)
	}
	return list.Map(list.Range(0, size), func(i int) int { return int(values[i%len(values)]) })
}

// sizes returns count numbers, none below least. Their default is least, or 0 if that is negative.
func (a attributes) sizes(name string, count, least int) []int {
	numbers := a.ints(name)
	if len(numbers) == 0 {
		return slices.Repeat([]int{max(least, 0)}, count)
	}
	if len(numbers) != count {
		a.Fail("%s needs %d numbers, got %d", name, count, len(numbers))
	}
	if slices.Min(numbers) < least {
		a.Fail("%s must be at least %d, got %v", name, least, numbers)
	}
	return numbers
}

// padding returns what is added before and after each of count axes.
func (a attributes) padding(count int) (before, after []int) {
	for pair := range slices.Chunk(a.sizes("padding", 2*count, -maxSetting), 2) {
		before, after = append(before, pair[0]), append(after, pair[1])
	}
	return before, after
}

func (a attributes) axis(name string, rank int) int { return a.int(name, 0, rank-1) }

// axes returns distinct axes of a tensor.
func (a attributes) axes(name string, rank int) []int { return a.distinct(name, rank, a.ints(name)) }

// distinct joins lists of axes of a tensor, and refuses an axis that is out of range or comes twice.
func (r *reader) distinct(what string, rank int, lists ...[]int) []int {
	axes := slices.Concat(lists...)
	if len(axes) > rank || len(otherAxes(rank, axes)) != rank-len(axes) {
		r.Fail("%s must be distinct axes below %d, got %v", what, rank, axes[:min(len(axes), 2*rank+2)])
	}
	return axes
}

// permutation is distinct for lists that name every axis between them.
func (r *reader) permutation(what string, rank int, lists ...[]int) []int {
	axes := r.distinct(what, rank, lists...)
	if len(axes) != rank {
		r.Fail("%s must list each of %d axes, got %v", what, rank, axes)
	}
	return axes
}
