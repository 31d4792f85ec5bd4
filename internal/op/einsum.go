package op

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func products() []Def {
	return []Def{{
		Name:      "matmul",
		Signature: "x, y, {dtype, precision}",
		build:     matmul,
		Doc: "The matrix product over the last two axes, broadcast over the others. " +
			"A vector stands for a row on the left or a column on the right." + precisionDoc,
		Samples: samples{
			{floats(5, 4), floats(4, 7)},
			{floats(4), floats(3, 4, 2)},
			{floats(2, 1, 5, 4), floats(3, 4, 2)},
			{floats(3, 0), floats(0, 2)},
			{ints(-9, 9, 5, 4), ints(-9, 9, 4)},
			{floats(3, 4), floats(4, 3), options{"dtype": "f64"}},
			{floats(3, 4), floats(4, 3), options{"precision": "fp8"}},
		},
	}, {
		Name:      "einsum",
		Signature: "spec, operands..., {dtype, precision}",
		build:     einsum,
		Doc:       "A sum of products in NumPy's notation, contracted from left to right. precision is as for matmul.",
		Samples: samples{
			{"bij,bkj->kbi", floats(3, 4, 5), floats(3, 2, 5)},
			{"ij,jk,kl", floats(5, 4), floats(4, 3), floats(3, 2)},
			{"ii->i", floats(5, 5)},
			{"...j,...j->...", floats(3, 1, 5), floats(4, 5)},
			{"ij,k->k", floats(3, 2), floats(4)},
		},
	}}
}

// term is an operand of an einsum, with a label for each axis. The axes that "..." stands for are
// labelled -1, -2, ... from the right.
type term struct {
	*value
	labels []int
}

func (t term) axis(label int) int { return slices.Index(t.labels, label) }

func (t term) arranged(labels []int) *value { return transpose(t.value, list.Map(labels, t.axis)) }

// without drops the axes with the given labels, by summing over them.
func (t term) without(labels []int) term {
	axes := slices.Sorted(slices.Values(list.Map(labels, t.axis)))
	rest := list.Without(t.labels, labels)
	if list.Pick(t.Shape, axes).Size() == 1 {
		return term{squeeze(t.value, axes), rest}
	}
	return term{reduce(mesh.Sum, t.value, axes), rest}
}

// diagonal leaves one axis for each label, as "ii->i" does.
func (t term) diagonal() term {
	for axis, label := range slices.Backward(t.labels) {
		if first := t.axis(label); first < axis {
			table := slices.Insert(list.Range(0, t.Rank()-1), axis, -1)
			at := Indexing{Axis: axis, TableAxes: table, IndexAxes: []int{first}}
			indices := indicesAlong(t.Builder(), t.Shape[axis:axis+1], 0)
			t = term{apply(Gather{at}, t.value, indices), slices.Concat(t.labels[:axis], t.labels[axis+1:])}
		}
	}
	return t
}

// contract multiplies two terms, and sums over the labels that both have and that are not kept.
func contract(x, y term, keep []int, d tensor.DType, rounding Rounding) term {
	onlyX, onlyY := list.Without(x.labels, y.labels), list.Without(y.labels, x.labels)
	shared := list.Without(x.labels, onlyX)
	summed := list.Without(shared, keep)
	batch := list.Without(shared, summed)
	dot := Dot{
		Batch:    [2][]int{list.Map(batch, x.axis), list.Map(batch, y.axis)},
		Contract: [2][]int{list.Map(summed, x.axis), list.Map(summed, y.axis)},
		DType:    partialSumDType(d),
		Rounding: rounding,
	}
	return term{cast(apply(dot, x.value, y.value), d), slices.Concat(batch, onlyX, onlyY)}
}

// maxTerms bounds the operands of an einsum, since ordering them takes quadratic time.
const maxTerms = 1000

// sumOfProducts computes an einsum in the dtype that the call asks for, or else by the one common to its operands.
// Axes of size 1 broadcast.
func (c *call) sumOfProducts(terms []term, output []int, common tensor.DType) *value {
	if len(terms) > maxTerms {
		c.Fail("it takes at most %d tensors, got %d", maxTerms, len(terms))
	}
	sizes, summands := sizesOfLabels(terms), 1.0
	for label, size := range sizes {
		if !slices.Contains(output, label) {
			summands *= float64(size)
		}
	}
	d := c.dtype(sumDType(common, summands, len(terms)))
	// Floats are multiplied as they are, and accumulate in d. Anything else is widened first.
	from := terms[0].DType
	wide := tensor.Promote(from, d)
	oneProduct := isOneProduct(terms, output)
	if !oneProduct { // What passes between the steps must not overflow.
		wide = rangeSafeDType(wide)
	}
	for i, t := range terms {
		if !from.IsFloat() || !oneProduct {
			t.value = cast(t.value, wide)
		}
		t = t.diagonal()
		broadcasts := func(label int) bool { return t.Shape[t.axis(label)] != sizes[label] }
		terms[i] = t.without(list.Filter(t.labels, broadcasts))
	}
	product, rounding := terms[0], c.rounding()
	for i, next := range terms[1:] {
		keep := slices.Clone(output)
		for _, later := range terms[i+2:] {
			keep = append(keep, later.labels...)
		}
		product = product.without(list.Without(product.labels, slices.Concat(keep, next.labels)))
		next = next.without(list.Without(next.labels, slices.Concat(keep, product.labels)))
		product = contract(product, next, keep, wide, rounding)
	}
	return cast(product.without(list.Without(product.labels, output)).arranged(output), d)
}

// sizesOfLabels returns the size of each label, once axes of size 1 are broadcast.
func sizesOfLabels(terms []term) map[int]int {
	sizes := map[int]int{}
	for _, t := range terms {
		for axis, label := range t.labels {
			own := t.Shape[axis]
			size, seen := sizes[label]
			unevenDiagonal := own != t.Shape[t.axis(label)]
			clashes := seen && size != own && size != 1 && own != 1
			if unevenDiagonal || clashes {
				operands := list.Map(terms, func(t term) *value { return t.value })
				t.Builder().Fail("the sizes %d and %d should match in %s", size, own, typeList(operands))
			}
			if !seen || size == 1 {
				sizes[label] = own
			}
		}
	}
	return sizes
}

// isOneProduct reports whether an einsum has two terms, and sums neither on its own first, as "ij,k->k" does.
func isOneProduct(terms []term, output []int) bool {
	if len(terms) != 2 {
		return false
	}
	x, y := terms[0].labels, terms[1].labels
	unshared := slices.Concat(list.Without(x, y), list.Without(y, x))
	return len(list.Without(unshared, output)) == 0
}

func matmul(c *call) *value {
	const row, inner, column = 0, 1, 2
	xs, common := factors(c.tensor("x"), c.tensor("y"))
	x, y := xs[0], xs[1]
	if x.Rank() == 0 || y.Rank() == 0 || x.Shape[x.Rank()-1] != y.Shape[max(y.Rank()-2, 0)] {
		c.Fail("cannot multiply %v by %v: the last axis of the first must match the rows of the second",
			x.Type, y.Type)
	}
	batchOf := func(rank int) []int { return list.Range(2-rank, 0) } // The labels of "...".
	output := batchOf(max(x.Rank(), y.Rank()))
	left, right := term{x, []int{inner}}, term{y, []int{inner}}
	if x.Rank() > 1 {
		left.labels = append(batchOf(x.Rank()), row, inner)
		output = append(output, row)
	}
	if y.Rank() > 1 {
		right.labels = append(batchOf(y.Rank()), inner, column)
		output = append(output, column)
	}
	return c.sumOfProducts([]term{left, right}, output, common)
}

var subscriptsPattern = regexp.MustCompile(`^([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)$`)

func einsum(c *call) *value {
	spec := c.text("spec")
	xs, common := factors(c.unpromoted("operands")...)
	inputs, outputText, explicit := strings.Cut(strings.Join(strings.Fields(spec), ""), "->")
	// labels reads one operand's letters. Given their number, dots says how many axes "..." stands for.
	labels := func(text string, dots func(letters int) int) []int {
		parts := subscriptsPattern.FindStringSubmatch(text)
		if parts == nil {
			c.Fail(`a spec is written like "bij,bjk->bik", got %q`, spec)
		}
		letters := list.Map([]byte(parts[1]+parts[3]), func(letter byte) int { return int(letter) })
		if parts[2] == "" {
			return letters
		}
		return slices.Insert(letters, len(parts[1]), list.Range(-dots(len(letters)), 0)...)
	}
	texts := strings.Split(inputs, ",")
	if len(texts) != len(xs) {
		c.Fail("spec %q has %d operands, got %d", spec, len(texts), len(xs))
	}
	terms, counts, dots := make([]term, len(xs)), map[int]int{}, 0
	for i, x := range xs {
		terms[i] = term{x, labels(texts[i], func(letters int) int { return x.Rank() - letters })}
		if len(terms[i].labels) != x.Rank() {
			c.Fail("%q does not fit operand %d, which is %v", texts[i], i, x.Type)
		}
		for _, label := range terms[i].labels {
			counts[label], dots = counts[label]+1, max(dots, -label)
		}
	}
	// Without "->", the output is "..." and then the letters that appear once, in alphabetical order.
	appearsOnce := func(label int) bool { return counts[label] == 1 }
	output := append(list.Range(-dots, 0), list.Filter(list.Range('A', 'z'+1), appearsOnce)...)
	if explicit {
		output = labels(outputText, func(int) int { return dots })
	}
	for i, label := range output {
		if counts[label] == 0 || slices.Contains(output[:i], label) {
			c.Fail("in spec %q, output axis %c must be named once, and be an axis of an operand", spec, label)
		}
	}
	return c.sumOfProducts(terms, output, common)
}
