package op

import (
	"math"
	mathbits "math/bits"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// The formula of an [FFT] is made of shorter or smoother ones. So a device needs a kernel only for short lengths with
// small factors, and without one it multiplies by small matrices. Either way the work is O(n log n).

// MaxRadix is the longest transform that is a product with its matrix.
const MaxRadix = 64

func (o FFT) Decompose(b *graph.Builder, args []*value) []*value {
	whole := FFT{Kind: Complex, Axis: o.Axis, Length: o.Length}
	switch o.Kind {
	case FromReal:
		_, frequencies := o.Lengths()
		z := whole.of(complexes{args[0], Zeros(b, args[0].Type)})
		return z.each(func(part *value) *value { return withLength(part, o.Axis, frequencies) }).parts()
	case ToReal:
		z := complexes{args[0], args[1]}.each(func(part *value) *value {
			return withLength(mul(part, o.weights(part)), o.Axis, o.Length)
		})
		return []*value{whole.of(z.swapped()).im}
	}

	z := complexes{args[0], args[1]}
	if o.Length <= MaxRadix {
		return o.byMatrix(z).parts()
	}
	if factor := middleFactor(o.Length); factor > 1 {
		return o.byFactors(z, factor).parts()
	}
	return o.byConvolution(z).parts()
}

// complexes is a tensor of complex numbers.
type complexes struct{ re, im *value }

func (z complexes) parts() []*value                      { return []*value{z.re, z.im} }
func (z complexes) swapped() complexes                   { return complexes{z.im, z.re} }
func (z complexes) each(f func(*value) *value) complexes { return complexes{f(z.re), f(z.im)} }

// times is a product of complex tensors, given that of real ones.
func (z complexes) times(w complexes, product func(x, y *value) *value) complexes {
	return complexes{sub(product(z.re, w.re), product(z.im, w.im)), add(product(z.re, w.im), product(z.im, w.re))}
}

// scaledAlong multiplies by factors that have only some of the axes of z.
func (z complexes) scaledAlong(factors complexes, axes ...int) complexes {
	return z.times(factors, func(x, y *value) *value { return mul(x, broadcast(y, x.Shape, axes)) })
}

func (o FFT) of(z complexes) complexes {
	parts := z.re.Builder().Apply(o, z.re, z.im)
	return complexes{parts[0], parts[1]}
}

// rootsOfUnity returns exp(-2πi·k/n) for integers k from 0 to n. It takes the angles nearest to 0, which round least.
func rootsOfUnity(k *value, n int, d tensor.DType) complexes {
	k = where(pointwise("gt", k, n/2), sub(k, n), k)
	angles := mul(cast(k, d), -2*math.Pi/float64(n))
	return complexes{pointwise("cos", angles), pointwise("sin", angles)}
}

// timesTable has the product of its row's index and its column's in each place.
func timesTable(b *graph.Builder, rows, columns int) *value {
	shape := tensor.Shape{rows, columns}
	return mul(indicesAlong(b, shape, 0), indicesAlong(b, shape, 1))
}

func (o FFT) byMatrix(z complexes) complexes {
	n, d := o.Length, z.re.DType
	matrix := rootsOfUnity(pointwise("rem", timesTable(z.re.Builder(), n, n), n), n, d)
	dot := Dot{Contract: [2][]int{{o.Axis}, {0}}, DType: d}
	z = z.times(matrix, func(x, y *value) *value { return apply(dot, x, y) })
	return z.each(func(part *value) *value { return moveAxis(part, lastAxis(part), o.Axis) })
}

// middleFactor returns the largest factor of n up to its square root: 1 for a prime.
func middleFactor(n int) int {
	factor := int(math.Sqrt(float64(n)))
	for n%factor != 0 {
		factor--
	}
	return factor
}

// byFactors is a step of Cooley and Tukey's. It takes each line as a matrix, transforms its columns, multiplies by the
// twiddle factors, and transforms the columns of the transpose.
func (o FFT) byFactors(z complexes, rows int) complexes {
	shape, axis, columns := z.re.Shape, o.Axis, o.Length/rows
	asMatrices := slices.Concat(shape[:axis], tensor.Shape{rows, columns}, shape[axis+1:])
	z = z.each(func(part *value) *value { return reshape(part, asMatrices) })
	z = FFT{Kind: Complex, Axis: axis, Length: rows}.of(z)
	twiddles := rootsOfUnity(timesTable(z.re.Builder(), rows, columns), o.Length, z.re.DType)
	z = z.scaledAlong(twiddles, axis, axis+1).each(func(part *value) *value { return moveAxis(part, axis+1, axis) })
	z = FFT{Kind: Complex, Axis: axis, Length: columns}.of(z)
	return z.each(func(part *value) *value { return reshape(part, shape) })
}

// byConvolution is Bluestein's method. Since 2jk = j² + k² - (k-j)², the transform is a convolution with a chirp.
// Transforms of a longer length with small factors compute that.
func (o FFT) byConvolution(z complexes) complexes {
	n, axis := o.Length, o.Axis
	length := smoothLength(2*n - 1)
	index := cast(indicesAlong(z.re.Builder(), tensor.Shape{n}, 0), tensor.I64)
	chirp := rootsOfUnity(pointwise("rem", mul(index, index), 2*n), 2*n, z.re.DType)

	// The convolution is circular, so the filter's negative indices are at its end.
	filter := complexes{chirp.re, neg(chirp.im)}.each(func(part *value) *value {
		negative := reverse(slice(part, 0, 1, n-1, 1), []int{0})
		return div(concat([]*value{withLength(part, 0, length-n+1), negative}, 0), length)
	})
	response := FFT{Kind: Complex, Length: length}.of(filter)

	long := FFT{Kind: Complex, Axis: axis, Length: length}
	z = z.scaledAlong(chirp, axis).each(func(part *value) *value { return withLength(part, axis, length) })
	z = long.of(long.of(z).scaledAlong(response, axis).swapped()).swapped()
	return z.each(func(part *value) *value { return withLength(part, axis, n) }).scaledAlong(chirp, axis)
}

// smoothLength returns the least length from n on that is a power of two, or three or five times one.
func smoothLength(n int) int {
	return slices.Min(list.Map([]int{1, 3, 5}, func(odd int) int { return odd << mathbits.Len(uint((n-1)/odd)) }))
}
