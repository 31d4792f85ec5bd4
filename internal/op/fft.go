package op

import (
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// There is no complex dtype, so a spectrum is two tensors: its real parts and its imaginary parts.

func fourierTransforms() []Def {
	pairs := samples{{floats(3, 6), floats(3, 6)}}
	return []Def{{
		Name:      "rfft",
		Signature: "x, axis?, {n}",
		Results:   "real imag",
		buildAll:  realFFT,
		Doc: "The discrete Fourier transform of x along an axis, by default the last: the real and imaginary parts " +
			"of its first n / 2 + 1 frequencies. x is first cut or padded with zeros to n elements, if that is given.",
		Samples: samples{{floats(3, 8)}, {floats(5, 2), 0, options{"n": 7}}},
	}, {
		Name:      "irfft",
		Signature: "real, imag, axis?, {n}",
		build:     inverseRealFFT,
		Doc:       "The inverse of rfft. Give the length n of the result if it is odd.",
		Samples:   samples{{floats(3, 4), floats(3, 4)}, {floats(3, 2), floats(3, 2), 0, options{"n": 5}}},
	}, {
		Name:      "fft",
		Signature: "real, imag, axis?",
		Results:   "real imag",
		buildAll:  func(c *call) []*value { return complexFFT(c, false) },
		Doc:       "The discrete Fourier transform of complex numbers along an axis, by default the last.",
		Samples:   pairs,
	}, {
		Name:      "ifft",
		Signature: "real, imag, axis?",
		Results:   "real imag",
		buildAll:  func(c *call) []*value { return complexFFT(c, true) },
		Doc:       "The inverse of fft.",
		Samples:   pairs,
	}}
}

// maxFFT keeps the squares of indices within an i64.
const maxFFT = 1 << 30

func (c *call) fftLength(otherwise int) int {
	n := c.int("n", otherwise)
	if n < 1 || n > maxFFT {
		c.Fail("the length of a transform must be from 1 to 2^30, got %d", n)
	}
	return n
}

// spectrum returns the arguments real, imag and axis.
func (c *call) spectrum() (parts []*value, axis int) {
	parts = promoted(c.float("real"), c.float("imag"))
	if !slices.Equal(parts[0].Shape, parts[1].Shape) {
		c.Fail("real and imag must have one shape, got %s", typeList(parts))
	}
	return parts, c.axis(parts[0], -1)
}

func realFFT(c *call) []*value {
	x := c.float("x")
	axis := c.axis(x, -1)
	return transformed(FromReal, c.fftLength(x.Shape[axis]), axis, 1, x)
}

func inverseRealFFT(c *call) *value {
	parts, axis := c.spectrum()
	return transformed(ToReal, c.fftLength(2*(parts[0].Shape[axis]-1)), axis, 1, parts...)[0]
}

// complexFFT takes the inverse as the transform with the two parts exchanged, before and after.
func complexFFT(c *call, inverse bool) []*value {
	parts, axis := c.spectrum()
	n := c.fftLength(parts[0].Shape[axis])
	if !inverse {
		return transformed(Complex, n, axis, 1, parts...)
	}
	swapped := transformed(Complex, n, axis, 1/float64(n), parts[1], parts[0])
	return []*value{swapped[1], swapped[0]}
}

// transformed applies an [FFT] to tensors of any floating dtype and any length, and scales its results.
func transformed(kind FFTKind, n, axis int, scale float64, args ...*value) []*value {
	d, last := args[0].DType, lastAxis(args[0])
	o := FFT{Kind: kind, Axis: last, Length: n}
	taken, _ := o.Lengths()
	lines := list.Map(args, func(x *value) *value { return withLength(moveAxis(widened(x), axis, last), last, taken) })
	return list.Map(lines[0].Builder().Apply(o, lines...), func(y *value) *value {
		if scale != 1 {
			y = mul(y, scale)
		}
		return cast(moveAxis(y, last, axis), d)
	})
}

// withLength cuts an axis short, or pads its end with zeros.
func withLength(x *value, axis, length int) *value {
	x = slice(x, axis, 0, min(length, x.Shape[axis]), 1)
	return padWith(x, make([]int, x.Rank()), list.With(x.Shape, axis, length), 0)
}

// FFTKind says what an [FFT] takes and gives.
type FFTKind = string

const (
	// Complex maps real and imaginary parts to those of their transform.
	Complex FFTKind = "complex"
	// FromReal maps real numbers to the parts of the first half of their transform, which the rest mirrors.
	FromReal FFTKind = "from_real"
	// ToReal is the inverse of FromReal.
	ToReal FFTKind = "to_real"
)

// FFT is a discrete Fourier transform of some length, along an axis of F32 or F64 tensors.
type FFT struct {
	Kind         FFTKind
	Axis, Length int
}

func (FFT) Name() string { return "fft" }

// Lengths returns the size of the axis in the arguments, and in the results.
func (o FFT) Lengths() (taken, given int) {
	switch frequencies := o.Length/2 + 1; o.Kind {
	case FromReal:
		return o.Length, frequencies
	case ToReal:
		return frequencies, o.Length
	}
	return o.Length, o.Length
}

func (o FFT) resultCount() int {
	if o.Kind == ToReal {
		return 1
	}
	return 2
}

func (o FFT) Infer(args []tensor.Type) ([]tensor.Type, error) {
	_, given := o.Lengths()
	result := withShape(args[0], list.With(args[0].Shape, o.Axis, given))
	return slices.Repeat([]tensor.Type{result}, o.resultCount()), nil
}

func (o FFT) Batched(batch graph.Batch) graph.Op {
	o.Axis = batch.Axis(o.Axis)
	return o
}

func (o FFT) Rule(args []tensor.Type) graph.Rule {
	r := lineRule(args[0], o.Axis, true)
	r.Args, r.Results = slices.Repeat(r.Args, len(args)), slices.Repeat(r.Results, o.resultCount())
	return r
}

// Cost is the usual 5·n·log2(n) for each line, and a real transform has half as many numbers.
func (o FFT) Cost(args, _ []tensor.Type) hardware.Cost {
	return streamingCost(args[0], 2.5*float64(len(args))*math.Log2(float64(o.Length)))
}

// Gradient is the conjugate transform, which for the real kinds is the other one but for its weights.
func (o FFT) Gradient(n *graph.Node, dy []*value) []*value {
	b := n.Args[0].Builder()
	dy = slices.Clone(dy)
	for i, result := range n.Results {
		if dy[i] == nil {
			dy[i] = Zeros(b, result.Type)
		}
	}
	switch o.Kind {
	case FromReal:
		o.Kind = ToReal
		return b.Apply(o, list.Map(dy, func(part *value) *value { return div(part, o.weights(part)) })...)
	case ToReal:
		o.Kind = FromReal
		return list.Map(b.Apply(o, dy...), func(part *value) *value { return mul(part, o.weights(part)) })
	}
	swapped := b.Apply(o, dy[1], dy[0])
	return []*value{swapped[1], swapped[0]}
}

// weights gives each frequency of half a spectrum its share in the inverse. Most also stand for their mirror images.
func (o FFT) weights(half *value) *value {
	b, n := half.Builder(), o.Length
	frequency := indicesAlong(b, half.Shape[o.Axis:o.Axis+1], 0)
	isMirrored := and(pointwise("gt", frequency, 0), pointwise("lt", frequency, (n+1)/2))
	shares := where(isMirrored, literal(b, 2/float64(n), half.DType), literal(b, 1/float64(n), half.DType))
	return broadcast(shares, half.Shape, []int{o.Axis})
}
