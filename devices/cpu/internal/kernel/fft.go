package kernel

import (
	"math"
	"unsafe"
)

// These kernels take 16 Fourier transforms through the same steps, one in each lane. A point is element i of them all:
// 16 real parts, and then 16 imaginary parts.
const (
	FFTLanes = 16
	FFTPoint = 2 * FFTLanes
)

// An FFTStage is one step of Stockham's form of the FFT, which leaves its results in order. It takes points as
// [radix, groups, run], transforms them along the first axis, and stores them as [groups, radix, run]. On the way,
// result k of group g is multiplied by the twiddle factor exp(-2πi·g·k / (radix·groups)).
type FFTStage struct {
	radix, groups, run int
	// factors has, for each group, the twiddle factors of results 1 to 3 if the radix is 4. For any other it has the
	// whole matrix. Each factor is a real part and an imaginary part.
	factors []float32
}

// RootOfUnity is exp(-2πi·power/n), and exact on the axes.
func RootOfUnity(power, n int) complex128 {
	sin, cos := math.Sincos(-2 * math.Pi * float64(power%n) / float64(n))
	if 4*power%n == 0 {
		return complex(math.Round(cos), math.Round(sin))
	}
	return complex(cos, sin)
}

// NewFFTStage computes the factors of a stage.
func NewFFTStage(radix, groups, run int) FFTStage {
	s, n := FFTStage{radix: radix, groups: groups, run: run}, radix*groups
	addRoot := func(power int) {
		root := RootOfUnity(power, n)
		s.factors = append(s.factors, float32(real(root)), float32(imag(root)))
	}
	for group := range groups {
		for k := range radix {
			if radix != 4 {
				for j := range radix {
					addRoot(k * (group + j*groups))
				}
			} else if k > 0 {
				addRoot(k * group)
			}
		}
	}
	return s
}

// Apply runs the stage. The two slices must not overlap.
func (s *FFTStage) Apply(dst, src []float32) {
	stride := s.groups * s.run // in points, between the arguments of a butterfly
	size := s.radix * stride * FFTPoint
	dst, src = dst[:size:len(dst)], src[:size:len(src)]
	if s.radix == 4 {
		active.fftRadix4(dst, src, s.factors, s.groups, s.run, stride)
	} else {
		active.fftAnyRadix(dst, src, s.factors, s.groups, s.run, stride, s.radix)
	}
}

// FFTMirror makes each point from the one at its place in src and the one as far from the end. Its four factors
// multiply the real and the imaginary part of the first, and those of the second. The slices must not overlap.
func FFTMirror(dst, src []float32, factors [][4]complex64) {
	count := len(factors)
	dst, src = dst[:count*FFTPoint:len(dst)], src[:count*FFTPoint:len(src)]
	asFloats := unsafe.Slice((*float32)(unsafe.Pointer(&factors[0])), 8*count)
	active.fftMirror(dst, src, src[len(src)-FFTPoint:], asFloats, count)
}

// fftPoint is a point, as the portable kernels see it.
type fftPoint [FFTPoint]float32

func pointAt(points []float32, i int) *fftPoint { return (*fftPoint)(points[i*FFTPoint:]) }

func (p *fftPoint) get(lane int) (re, im float32) { return p[lane], p[FFTLanes+lane] }
func (p *fftPoint) set(lane int, re, im float32)  { p[lane], p[FFTLanes+lane] = re, im }

func (p *fftPoint) setProduct(lane int, re, im float32, factor []float32) {
	p.set(lane, re*factor[0]-im*factor[1], re*factor[1]+im*factor[0])
}

func fftRadix4Portable(dst, src, factors []float32, groups, run, stride int) {
	for group := range groups {
		twiddles := factors[6*group:][:6]
		for i := range run {
			var from, to [4]*fftPoint
			for j := range 4 {
				from[j], to[j] = pointAt(src, j*stride+group*run+i), pointAt(dst, (group*4+j)*run+i)
			}
			for lane := range FFTLanes {
				re0, im0 := from[0].get(lane)
				re1, im1 := from[1].get(lane)
				re2, im2 := from[2].get(lane)
				re3, im3 := from[3].get(lane)
				to[0].set(lane, (re0+re2)+(re1+re3), (im0+im2)+(im1+im3))
				to[1].setProduct(lane, (re0-re2)+(im1-im3), (im0-im2)-(re1-re3), twiddles[0:])
				to[2].setProduct(lane, (re0+re2)-(re1+re3), (im0+im2)-(im1+im3), twiddles[2:])
				to[3].setProduct(lane, (re0-re2)-(im1-im3), (im0-im2)+(re1-re3), twiddles[4:])
			}
		}
	}
}

func fftAnyRadixPortable(dst, src, factors []float32, groups, run, stride, radix int) {
	for result := range groups * radix {
		group, row := result/radix, factors[2*radix*result:]
		for i := range run {
			var sum fftPoint
			for j := range radix {
				term, cos, sin := pointAt(src, j*stride+group*run+i), row[2*j], row[2*j+1]
				for lane := range FFTLanes {
					re, im := term.get(lane)
					sum[lane] += re*cos - im*sin
					sum[FFTLanes+lane] += re*sin + im*cos
				}
			}
			*pointAt(dst, result*run+i) = sum
		}
	}
}

func fftMirrorPortable(dst, src, _, factors []float32, count int) {
	for i := range count {
		own, other, to, f := pointAt(src, i), pointAt(src, count-1-i), pointAt(dst, i), factors[8*i:][:8]
		for lane := range FFTLanes {
			a, b := own.get(lane)
			c, d := other.get(lane)
			to.set(lane, a*f[0]+b*f[2]+c*f[4]+d*f[6], a*f[1]+b*f[3]+c*f[5]+d*f[7])
		}
	}
}
