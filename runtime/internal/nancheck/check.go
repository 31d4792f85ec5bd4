package nancheck

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/tensor"
)

// Check judges the values of one call.
type Check struct {
	origin graph.Origin
	// values are some results of the call, and then its inputs.
	values  []*graph.Value
	results int
	// isElementwise says that an element of a result depends only on the same one of each input of its shape.
	isElementwise bool
}

// Results is how many of the values that it watches are results. They come first.
func (c *Check) Results() int { return c.results }

// HasNaNOrInfinity is a quick look at a block. Only results that have either need to be judged.
func HasNaNOrInfinity(x *tensor.Tensor) bool {
	for _, chunk := range chunks(x) {
		for _, v := range chunk {
			if math.IsNaN(v * 0) {
				return true
			}
		}
	}
	return false
}

// Judge returns an error if a result has a NaN or, unless those are allowed, an infinity that no input accounts for.
// Device names the one that holds the values, if each has its own.
func (c *Check) Judge(values []*tensor.Tensor, device string, allowsInfinity bool) error {
	results, inputs := values[:c.results], values[c.results:]
	for _, result := range results {
		if at := find(result, func(_ int, v float64) bool { return math.IsNaN(v) }); at >= 0 {
			return c.fault("a NaN", result, at, inputs, device)
		}
	}
	if allowsInfinity {
		return nil
	}
	for _, result := range results {
		if at := c.firstNewInfinity(result, inputs); at >= 0 {
			return c.fault("an infinity", result, at, inputs, device)
		}
	}
	return nil
}

// firstNewInfinity passes over those that were handed in, as by a mask of -inf. It returns -1 if there is no other.
func (c *Check) firstNewInfinity(result *tensor.Tensor, inputs []*tensor.Tensor) int {
	var aligned []*tensor.Tensor
	for _, input := range inputs {
		switch {
		case !HasNaNOrInfinity(input):
		case c.isAligned(input, result):
			aligned = append(aligned, input)
		default:
			return -1
		}
	}
	return find(result, func(i int, v float64) bool {
		wasHandedIn := func(input *tensor.Tensor) bool { return math.IsInf(element(input, i), 0) }
		return math.IsInf(v, 0) && !slices.ContainsFunc(aligned, wasHandedIn)
	})
}

func (c *Check) isAligned(input, result *tensor.Tensor) bool {
	return c.isElementwise && slices.Equal(input.Shape(), result.Shape())
}

// shownInputs is how many an error lists.
const shownInputs = 8

func (c *Check) fault(what string, result *tensor.Tensor, at int, inputs []*tensor.Tensor, device string) error {
	var text strings.Builder
	if c.origin.Backward {
		text.WriteString("in the backward pass, its gradient has " + what)
	} else {
		text.WriteString("in the forward pass, its result has " + what)
	}
	if device != "" {
		text.WriteString(" on " + device)
	}
	fmt.Fprintf(&text, "\n  result   %s", describe(result, at))
	for i, input := range inputs[:min(len(inputs), shownInputs)] {
		shown := -1
		if c.isAligned(input, result) {
			shown = at
		}
		fmt.Fprintf(&text, "\n  input %d  %s%s", i, describe(input, shown), c.sourceOf(c.values[c.results+i]))
	}
	if len(inputs) > shownInputs {
		fmt.Fprintf(&text, "\n  and %d more", len(inputs)-shownInputs)
	}
	return &graph.Error{Origin: c.origin, Err: errors.New(text.String())}
}

// sourceOf says which call has made an input, if that is known.
func (c *Check) sourceOf(input *graph.Value) string {
	if input.Node == nil || input.Node.Origin.File == "" || input.Node.Origin == c.origin {
		return ""
	}
	origin := input.Node.Origin
	if origin.Backward && !origin.Repeated {
		return fmt.Sprintf("; by the gradient of %s at %s", origin.Op, origin.Where())
	}
	return fmt.Sprintf("; by %s at %s", origin.Op, origin.Where())
}

// describe sums a tensor up, as in "f32[2,2]: 1 NaN, finite from 0 to 3; [1,0] is nan". At is an element to show,
// or -1.
func describe(x *tensor.Tensor, at int) string {
	if x.Shape().Size() == 1 {
		return fmt.Sprintf("%v: %s", x.Type(), elementText(x, 0))
	}
	var nans, infinities int
	low, high := math.Inf(1), math.Inf(-1)
	for _, chunk := range chunks(x) {
		for _, v := range chunk {
			switch {
			case math.IsNaN(v):
				nans++
			case math.IsInf(v, 0):
				infinities++
			default:
				low, high = min(low, v), max(high, v)
			}
		}
	}
	var parts []string
	if nans > 0 {
		parts = append(parts, fmt.Sprint(nans, " NaN"))
	}
	if infinities > 0 {
		parts = append(parts, fmt.Sprint(infinities, " infinite"))
	}
	if nans+infinities < x.Shape().Size() {
		parts = append(parts, fmt.Sprintf("finite from %.4g to %.4g", low, high))
	}
	text := fmt.Sprintf("%v: %s", x.Type(), strings.Join(parts, ", "))
	if at >= 0 {
		text += fmt.Sprintf("; %v is %s", indexOf(at, x.Shape()), elementText(x, at))
	}
	return text
}

// indexOf returns the index along each axis of an element in row-major order.
func indexOf(element int, shape tensor.Shape) tensor.Shape {
	index := make(tensor.Shape, len(shape))
	for axis, size := range slices.Backward(shape) {
		index[axis], element = element%size, element/size
	}
	return index
}

func elementText(x *tensor.Tensor, i int) string {
	return x.View(tensor.Type{DType: x.DType()}, i*x.DType().Size()).String()
}

func element(x *tensor.Tensor, i int) float64 {
	var one [1]float64
	tensor.Load(one[:], x, i, 1)
	return one[0]
}

// find returns the number of the first element that passes a test, or -1.
func find(x *tensor.Tensor, passes func(i int, v float64) bool) int {
	for start, chunk := range chunks(x) {
		for i, v := range chunk {
			if passes(start+i, v) {
				return start + i
			}
		}
	}
	return -1
}

// chunks yields the elements of a tensor of any dtype, a few at a time, with the number of the first.
func chunks(x *tensor.Tensor) iter.Seq2[int, []float64] {
	return func(yield func(int, []float64) bool) {
		const length = 1024
		size := x.Shape().Size()
		buffer := make([]float64, min(size, length))
		for start := 0; start < size; start += length {
			chunk := buffer[:min(length, size-start)]
			tensor.Load(chunk, x, start, 1)
			if !yield(start, chunk) {
				return
			}
		}
	}
}
