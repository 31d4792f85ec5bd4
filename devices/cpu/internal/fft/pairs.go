package fft

import (
	"math/cmplx"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/internal/op"
)

// Real numbers of an even length n are taken as n/2 complex ones, with the odd places as their imaginary parts. If Z is
// the transform of those, m is n/2 - k, and w is exp(-2πi·k/n), then that of the real numbers is
//
//	X[k] = A·Z[k] + B·conj(Z[m]), where A = (1 - i·w) / 2 and B = (1 + i·w) / 2.
//
// The way back is the same with the conjugates of A and B.

func mirrorFactors(o op.FFT) [][4]complex64 {
	half := o.Length / 2
	weights := func(k int) (a, b complex128) {
		turned := 1i * kernel.RootOfUnity(k, o.Length)
		return (1 - turned) / 2, (1 + turned) / 2
	}
	factors := make([][4]complex64, half+1)
	for k := range factors {
		if o.Kind == op.FromReal {
			a, b := weights(k)
			factors[k] = [4]complex64{complex64(a), complex64(1i * a), complex64(b), complex64(-1i * b)}
			continue
		}
		// Place k gets Z[m] / half, since the forward transform of a reversed spectrum is the inverse.
		a, b := weights(half - k)
		a, b = cmplx.Conj(a)/complex(float64(half), 0), cmplx.Conj(b)/complex(float64(half), 0)
		factors[k] = [4]complex64{complex64(b), complex64(-1i * b), complex64(a), complex64(1i * a)}
	}
	if o.Kind == op.ToReal { // The first and last frequencies of real numbers are real.
		factors[0][1], factors[0][3] = 0, 0
	}
	return factors
}

func (p *Plan) fromPairs(b bundle, parts [][]float32, x, points, spare []float32) {
	half := p.Length / 2
	b.clearUnused(points)
	b.load(points, lanes, x, p.Length)
	points, spare = p.runStages(points, spare)
	copy(points[half*point:], points[:point]) // A transform is periodic.
	kernel.FFTMirror(spare, points, p.mirror)
	for i, part := range parts {
		b.store(part, spare[i*lanes:], point, half+1)
	}
}

func (p *Plan) toPairs(b bundle, y []float32, parts [][]float32, points, spare []float32) {
	b.clearUnused(spare)
	for i, part := range parts {
		b.load(spare[i*lanes:], point, part, p.Length/2+1)
	}
	kernel.FFTMirror(points, spare, p.mirror)
	points, _ = p.runStages(points, spare)
	b.store(y, points, lanes, p.Length)
}

// clearUnused keeps subnormal numbers, which are slow, out of lanes that have no line.
func (b bundle) clearUnused(points []float32) {
	if b.lines < lanes {
		clear(points)
	}
}
