package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A point of a transform is a cache line of real parts, and then one of imaginary parts.
const (
	pointShift    = 7
	pointBytes    = 1 << pointShift
	complexBytes  = 2 * floatBytes
	imaginaryPart = lineBytes
)

// fftKernels emits the stages of a Fourier transform, which fft.go of package kernel explains.
func (g *generator) fftKernels() {
	g.kernel("fftRadix4", "(dst, src, factors []float32, groups, run, stride int)", g.fftRadix4)
	g.kernel("fftAnyRadix", "(dst, src, factors []float32, groups, run, stride, radix int)", g.fftAnyRadix)
	g.kernel("fftMirror", "(dst, src, last, factors []float32, count int)", g.fftMirror)
}

type complexValue struct{ re, im value }

func (g *generator) loadComplex(from operand.Mem) complexValue {
	one := extent{vectors: 1}
	return complexValue{g.load(from, one), g.load(from.Offset(imaginaryPart), one)}
}

func (g *generator) storeComplex(to operand.Mem, z complexValue) {
	one := extent{vectors: 1}
	g.store(to, one, z.re)
	g.store(to.Offset(imaginaryPart), one, z.im)
}

func (g *generator) broadcastComplex(from operand.Mem) complexValue {
	return complexValue{g.broadcast(from), g.broadcast(from.Offset(floatBytes))}
}

func (g *generator) sumAndDifference(a, b complexValue) (sum, difference complexValue) {
	return complexValue{g.add(a.re, b.re), g.add(a.im, b.im)}, complexValue{g.sub(a.re, b.re), g.sub(a.im, b.im)}
}

func (g *generator) complexProduct(z, w complexValue) complexValue {
	return complexValue{
		g.into(g.mul(z.re, w.re), g.VFNMADD231PS, z.im, w.im),
		g.into(g.mul(z.re, w.im), g.VFMADD231PS, z.im, w.re),
	}
}

// fftStrides returns the bytes between the results of a butterfly, and between its arguments.
func (g *generator) fftStrides() (dstStride, srcStride reg.Register) {
	dstStride, srcStride = g.integer("run"), g.integer("stride")
	g.SHLQ(operand.U8(pointShift), dstStride)
	g.SHLQ(operand.U8(pointShift), srcStride)
	return dstStride, srcStride
}

func (g *generator) fftRadix4() {
	dstStride, srcStride := g.fftStrides()
	from, to := g.rowsAt(g.pointer("src"), srcStride, 4), g.rowsAt(g.pointer("dst"), dstStride, 4)
	factors := g.pointer("factors")
	butterfly := func(offset int) {
		load := func(j int) complexValue { return g.loadComplex(from.row(j).Offset(offset)) }
		storeTwiddled := func(k int, z complexValue) {
			twiddle := g.broadcastComplex(at(factors).Offset((k - 1) * complexBytes))
			g.storeComplex(to.row(k).Offset(offset), g.complexProduct(z, twiddle))
		}
		evenSum, even := g.sumAndDifference(load(0), load(2))
		oddSum, odd := g.sumAndDifference(load(1), load(3))
		first, third := g.sumAndDifference(evenSum, oddSum)
		g.storeComplex(to.row(0).Offset(offset), first)
		storeTwiddled(1, complexValue{g.add(even.re, odd.im), g.sub(even.im, odd.re)})
		storeTwiddled(2, third)
		storeTwiddled(3, complexValue{g.sub(even.re, odd.im), g.add(even.im, odd.re)})
	}
	g.repeat(g.integer("groups"), func() {
		g.repeat(g.integer("run"), func() {
			for offset := 0; offset < lineBytes; offset += g.vectorBytes() {
				butterfly(offset)
			}
			g.advance(operand.U32(pointBytes), from.pointers...)
			g.advance(operand.U32(pointBytes), to.pointers...)
		})
		for range 3 {
			g.advance(dstStride, to.pointers...)
		}
		g.advance(operand.U32(3*complexBytes), factors)
	})
}

func (g *generator) fftAnyRadix() {
	dstStride, srcStride := g.fftStrides()
	dst, src, factors := g.pointer("dst"), g.pointer("src"), g.pointer("factors")
	// weightedSum adds up the arguments of one butterfly. Its four sums are apart so that none waits for another.
	weightedSum := func(to operand.Mem, first, row reg.Register, offset int) {
		term, factor, sums := g.clone(first), g.clone(row), g.zeros(4)
		g.repeat(g.integer("radix"), func() {
			z, w := g.loadComplex(at(term).Offset(offset)), g.broadcastComplex(at(factor))
			g.into(sums[0:1], g.VFMADD231PS, z.re, w.re)
			g.into(sums[1:2], g.VFMADD231PS, z.im, w.im)
			g.into(sums[2:3], g.VFMADD231PS, z.re, w.im)
			g.into(sums[3:4], g.VFMADD231PS, z.im, w.re)
			g.advance(srcStride, term)
			g.advance(operand.U32(complexBytes), factor)
		})
		g.storeComplex(to.Offset(offset), complexValue{g.sub(sums[0:1], sums[1:2]), g.add(sums[2:3], sums[3:4])})
	}
	rowBytes := g.integer("radix")
	g.SHLQ(operand.U8(3), rowBytes)
	g.repeat(g.integer("groups"), func() {
		g.repeat(g.integer("radix"), func() {
			first := g.clone(src)
			g.repeat(g.integer("run"), func() {
				for offset := 0; offset < lineBytes; offset += g.vectorBytes() {
					weightedSum(at(dst), first, factors, offset)
				}
				g.advance(operand.U32(pointBytes), first, dst)
			})
			g.advance(rowBytes, factors)
		})
		g.advance(dstStride, src)
	})
}

func (g *generator) fftMirror() {
	dst, src, mirror, factors := g.pointer("dst"), g.pointer("src"), g.pointer("last"), g.pointer("factors")
	g.repeat(g.integer("count"), func() {
		for offset := 0; offset < lineBytes; offset += g.vectorBytes() {
			own, other := g.loadComplex(at(src).Offset(offset)), g.loadComplex(at(mirror).Offset(offset))
			sum := complexValue{g.zeros(1), g.zeros(1)}
			for i, part := range []value{own.re, own.im, other.re, other.im} {
				factor := g.broadcastComplex(at(factors).Offset(i * complexBytes))
				g.into(sum.re, g.VFMADD231PS, part, factor.re)
				g.into(sum.im, g.VFMADD231PS, part, factor.im)
			}
			g.storeComplex(at(dst).Offset(offset), sum)
		}
		g.advance(operand.U32(pointBytes), dst, src)
		g.SUBQ(operand.U32(pointBytes), mirror)
		g.advance(operand.U32(4*complexBytes), factors)
	})
}
