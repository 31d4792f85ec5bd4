package main

import (
	"fmt"
	"strings"

	"github.com/mmcloughlin/avo/reg"
)

// A formula computes a value from a kernel's slice and scalar arguments, in order.
type formula = func(args []value) value

func unary(f func(x value) value) formula { return func(v []value) value { return f(v[0]) } }

func binary(f func(x, y value) value) formula { return func(v []value) value { return f(v[0], v[1]) } }

func (g *generator) elementwise() {
	indicator := func(is relation) formula {
		return func(v []value) value { return g.choose(v[0], is, v[1], g.number(1), g.zeros(1)) }
	}
	rounded := func(mode rounding) formula { return func(v []value) value { return g.round(v[0], mode) } }
	standardize := func(x, mean, factor value) value { return g.mul(g.sub(x, mean), factor) }

	g.mapping("add", "x y", "", binary(g.add))
	g.mapping("sub", "x y", "", binary(g.sub))
	g.mapping("mul", "x y", "", binary(g.mul))
	g.mapping("div", "x y", "", binary(g.div))
	g.mapping("max", "x y", "", binary(g.maximum))
	g.mapping("min", "x y", "", binary(g.minimum))
	g.mapping("eq", "x y", "", indicator(equal))
	g.mapping("ne", "x y", "", indicator(notEqual))
	g.mapping("lt", "x y", "", indicator(less))
	g.mapping("le", "x y", "", indicator(lessEqual))

	g.mapping("neg", "x", "", unary(g.neg))
	g.mapping("abs", "x", "", unary(g.abs))
	g.mapping("sqrt", "x", "", unary(g.sqrt))
	g.computeBound("rsqrt", g.rsqrt)
	g.mapping("floor", "x", "", rounded(down))
	g.mapping("ceil", "x", "", rounded(up))
	g.mapping("round", "x", "", rounded(toEven))
	g.computeBound("exp", g.exp)
	g.computeBound("log", g.log)
	g.computeBound("log1p", g.log1p)
	g.interleaved("tanh", longChainVectors, g.tanh)
	g.interleaved("sigmoid", longChainVectors, g.sigmoid)
	g.computeBound("erf", g.erf)
	g.mapping("relu", "x", "", unary(g.relu))
	g.computeBound("silu", g.silu)
	g.computeBound("gelu", g.gelu)
	g.computeBound("geluTanh", g.geluTanh)
	g.mapping("sin", "x", "", func(v []value) value { return g.shiftedSine(v[0], 0) })
	g.mapping("cos", "x", "", func(v []value) value { return g.shiftedSine(v[0], 0.5) })
	g.mapping("pow", "x y", "", binary(g.pow))

	g.mapping("fill", "", "v", func(v []value) value { return v[0] })
	g.mapping("choose", "cond x y", "", func(v []value) value {
		return g.choose(v[0], notEqual, g.zeros(1), v[1], v[2])
	})
	g.mapping("mulAdd", "x y z", "", func(v []value) value { return g.fma(v[0], v[1], v[2]) })

	g.mapping("affine", "x", "shift factor offset", func(v []value) value {
		x, shift, factor, offset := v[0], v[1], v[2], v[3]
		return g.fma(g.sub(x, shift), factor, offset)
	})
	g.rowMapping("normalize", "x scale", "mean factor", func(v []value) value {
		x, scale, mean, factor := v[0], v[1], v[2], v[3]
		return g.mul(standardize(x, mean, factor), scale)
	})
	g.rowMapping("normalizeBias", "x scale bias", "mean factor", func(v []value) value {
		x, scale, bias, mean, factor := v[0], v[1], v[2], v[3], v[4]
		return g.fma(standardize(x, mean, factor), scale, bias)
	})
	g.mapping("normGrad", "grad unit", "mean projection factor", func(v []value) value {
		grad, unit, mean, projection, factor := v[0], v[1], v[2], v[3], v[4]
		return g.mul(g.fnma(unit, projection, g.sub(grad, mean)), factor)
	})
}

// mapping emits a kernel that sets dst to f of the named slices and scalars. The slices "x y" and the
// scalars "scale" give a func(dst, x, y []float32, scale float32).
func (g *generator) mapping(name, slices, scalars string, f formula, prefetched ...string) {
	g.kernel(name, signature("dst "+slices, scalars), func() { g.mapOver(slices, scalars, f, prefetched...) })
}

func (g *generator) mapOver(slices, scalars string, f formula, prefetched ...string) {
	dst, read := g.pointer("dst"), g.reader(slices, scalars)
	g.sweep(g.length("dst"), func(s step) {
		g.prefetchAhead(s, prefetched...)
		g.store(s.of(dst), s.extent, f(read(s)))
	})
}

// computeBound is a compute-bound mapping. Since memory would be idle, it prefetches two buffers for its caller.
func (g *generator) computeBound(name string, f func(x value) value) {
	g.interleaved(name, g.unroll, func(x reloadable) value { return f(x()) })
}

// longChainVectors hide the latency of a polynomial. In AVX2's registers that leaves room for three live values.
const longChainVectors = 4

// A reloadable is an argument that a formula loads each time that it needs it, which saves registers in between.
type reloadable func() value

// interleaved is computeBound on a given number of vectors at once.
func (g *generator) interleaved(name string, vectors int, f func(x reloadable) value) {
	g.kernel(name, "(dst, x []float32, first, second *byte)", func() {
		dst, x, ahead := g.pointer("dst"), g.pointer("x"), []reg.Register{g.integer("first"), g.integer("second")}
		g.sweepBy(vectors, g.length("dst"), func(s step) {
			for _, run := range ahead {
				eachLine(g.PREFETCHT1, s.of(run), s.vectors*g.vectorBytes()) // The L1 cache has no room for them yet.
			}
			g.store(s.of(dst), s.extent, f(func() value { return g.load(s.of(x), s.extent) }))
		})
	})
}

// rowMapping is a mapping for the last of several passes over a row. It fetches
// what follows, since memory is idle while the next row's statistics are taken.
func (g *generator) rowMapping(name, slices, scalars string, f formula) {
	g.mapping(name, slices, scalars, f, "x", "dst")
	g.streamedMapping(name+"Streamed", slices, scalars, f, "x")
}

// streamedMapping is a mapping with non-temporal stores, which bypass the caches.
func (g *generator) streamedMapping(name, slices, scalars string, f formula, prefetched ...string) {
	g.kernel(name, signature("dst "+slices, scalars), func() {
		dst, read := g.pointer("dst"), g.reader(slices, scalars)
		g.sweepStreamed(dst, g.length("dst"), func(s step) {
			// A partial cache line takes an ordinary store, which must read the line first. So prefetch the
			// one at the end of the next row, two rows on from dst.
			if !s.streamed {
				g.PREFETCHT0(at(dst).Idx(g.length("dst"), 2*floatBytes))
			}
			g.prefetchAhead(s, prefetched...)
			g.store(s.of(dst), s.extent, f(read(s)))
		})
	})
}

// prefetchAhead prefetches the named slices well beyond a step.
func (g *generator) prefetchAhead(s step, slices ...string) {
	const ahead = 4096
	for _, name := range slices {
		g.prefetch(s.of(g.pointer(name)).Offset(ahead), s.extent)
	}
}

func signature(slices, scalars string) string {
	parameters := strings.Join(strings.Fields(slices), ", ") + " []float32"
	if scalars != "" {
		parameters += fmt.Sprintf(", %s float32", strings.Join(strings.Fields(scalars), ", "))
	}
	return "(" + parameters + ")"
}

// reader returns a function that loads the named arguments at a step.
func (g *generator) reader(slices, scalars string) func(step) []value {
	var pointers []reg.Register
	for name := range strings.FieldsSeq(slices) {
		pointers = append(pointers, g.pointer(name))
	}
	var broadcasts []value
	for name := range strings.FieldsSeq(scalars) {
		broadcasts = append(broadcasts, g.scalar(name))
	}
	return func(s step) (args []value) {
		for _, p := range pointers {
			args = append(args, g.load(s.of(p), s.extent))
		}
		return append(args, broadcasts...)
	}
}
