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

func (m *machine) elementwise() {
	indicator := func(is relation) formula {
		return func(v []value) value { return m.choose(v[0], is, v[1], m.number(1), m.zeros(1)) }
	}
	rounded := func(mode rounding) formula { return func(v []value) value { return m.round(v[0], mode) } }
	standardize := func(x, mean, factor value) value { return m.mul(m.sub(x, mean), factor) }

	m.mapping("add", "x y", "", binary(m.add))
	m.mapping("sub", "x y", "", binary(m.sub))
	m.mapping("mul", "x y", "", binary(m.mul))
	m.mapping("div", "x y", "", binary(m.div))
	m.mapping("max", "x y", "", binary(m.maximum))
	m.mapping("min", "x y", "", binary(m.minimum))
	m.mapping("eq", "x y", "", indicator(equal))
	m.mapping("ne", "x y", "", indicator(notEqual))
	m.mapping("lt", "x y", "", indicator(less))
	m.mapping("le", "x y", "", indicator(lessEqual))

	m.mapping("neg", "x", "", unary(m.neg))
	m.mapping("abs", "x", "", unary(m.abs))
	m.mapping("sqrt", "x", "", unary(m.sqrt))
	m.slowMapping("rsqrt", m.rsqrt)
	m.mapping("floor", "x", "", rounded(down))
	m.mapping("ceil", "x", "", rounded(up))
	m.mapping("round", "x", "", rounded(toEven))
	m.slowMapping("exp", m.exp)
	m.slowMapping("log", m.log)
	m.slowMapping("log1p", m.log1p)
	m.slowMapping("tanh", m.tanh)
	m.slowMapping("sigmoid", m.sigmoid)
	m.slowMapping("erf", m.erf)
	m.mapping("relu", "x", "", unary(m.relu))
	m.slowMapping("silu", m.silu)
	m.slowMapping("gelu", m.gelu)
	m.slowMapping("geluTanh", m.geluTanh)
	m.mapping("sin", "x", "", func(v []value) value { return m.shiftedSine(v[0], 0) })
	m.mapping("cos", "x", "", func(v []value) value { return m.shiftedSine(v[0], 0.5) })
	m.mapping("pow", "x y", "", binary(m.pow))

	m.mapping("fill", "", "v", func(v []value) value { return v[0] })
	m.mapping("choose", "cond x y", "", func(v []value) value {
		return m.choose(v[0], notEqual, m.zeros(1), v[1], v[2])
	})
	m.mapping("mulAdd", "x y z", "", func(v []value) value { return m.fma(v[0], v[1], v[2]) })

	m.mapping("affine", "x", "shift factor offset", func(v []value) value {
		x, shift, factor, offset := v[0], v[1], v[2], v[3]
		return m.fma(m.sub(x, shift), factor, offset)
	})
	m.rowMapping("normalize", "x scale", "mean factor", func(v []value) value {
		x, scale, mean, factor := v[0], v[1], v[2], v[3]
		return m.mul(standardize(x, mean, factor), scale)
	})
	m.rowMapping("normalizeBias", "x scale bias", "mean factor", func(v []value) value {
		x, scale, bias, mean, factor := v[0], v[1], v[2], v[3], v[4]
		return m.fma(standardize(x, mean, factor), scale, bias)
	})
	m.mapping("normGrad", "grad unit", "mean projection factor", func(v []value) value {
		grad, unit, mean, projection, factor := v[0], v[1], v[2], v[3], v[4]
		return m.mul(m.fnma(unit, projection, m.sub(grad, mean)), factor)
	})
}

// mapping emits a kernel that sets dst to f of the named slices and scalars. The slices "x y" and the
// scalars "scale" give a func(dst, x, y []float32, scale float32).
func (m *machine) mapping(name, slices, scalars string, f formula, prefetched ...string) {
	m.kernel(name, signature("dst "+slices, scalars), func() { m.mapOver(slices, scalars, f, prefetched...) })
}

func (m *machine) mapOver(slices, scalars string, f formula, prefetched ...string) {
	dst, read := m.pointer("dst"), m.reader(slices, scalars)
	m.sweep(m.length("dst"), func(s step) {
		m.prefetchAhead(s, prefetched...)
		m.store(s.of(dst), s.extent, f(read(s)))
	})
}

// words emits the kernel of each WordOp, which is one instruction.
func (m *machine) words() {
	var entries []string
	for _, o := range []struct {
		name string
		instruction
	}{
		{"AddWords", m.VPADDD}, {"SubWords", m.VPSUBD}, {"MulWords", m.VPMULLD},
		{"AndWords", m.VANDPS}, {"OrWords", m.VORPS}, {"XorWords", m.VXORPS},
		{"ShiftLeft", m.VPSLLVD}, {"ShiftRight", m.VPSRLVD}, {"ShiftRightSigned", m.VPSRAVD},
	} {
		function := m.function("apply"+o.name, signature("dst x y", ""), func() {
			m.mapOver("x y", "", func(v []value) value { return m.apply(o.instruction, v...) })
		})
		entries = append(entries, fmt.Sprintf("%s: %s,\n", o.name, function))
	}
	fmt.Fprintf(&m.fields, "words: [...]binaryFunc{\n%s},\n", strings.Join(entries, ""))
}

// slowMapping is a compute-bound mapping. Since memory would be idle, it prefetches two buffers for its caller.
func (m *machine) slowMapping(name string, f func(x value) value) {
	m.kernel(name, "(dst, x []float32, first, second *byte)", func() {
		dst, x, ahead := m.pointer("dst"), m.pointer("x"), []reg.Register{m.integer("first"), m.integer("second")}
		m.sweep(m.length("dst"), func(s step) {
			for _, run := range ahead {
				eachLine(m.PREFETCHT1, s.of(run), s.vectors*m.vectorBytes()) // The L1 cache has no room for them yet.
			}
			m.store(s.of(dst), s.extent, f(m.load(s.of(x), s.extent)))
		})
	})
}

// rowMapping is a mapping for the last of several passes over a row. It fetches
// what follows, since memory is idle while the next row's statistics are taken.
func (m *machine) rowMapping(name, slices, scalars string, f formula) {
	m.mapping(name, slices, scalars, f, "x", "dst")
	m.streamedMapping(name+"Streamed", slices, scalars, f, "x")
}

// streamedMapping is a mapping with non-temporal stores, which bypass the caches.
func (m *machine) streamedMapping(name, slices, scalars string, f formula, prefetched ...string) {
	m.kernel(name, signature("dst "+slices, scalars), func() {
		dst, read := m.pointer("dst"), m.reader(slices, scalars)
		m.sweepStreamed(dst, m.length("dst"), func(s step) {
			// A partial cache line takes an ordinary store, which must read the line first. So prefetch the
			// one at the end of the next row, two rows on from dst.
			if !s.streamed {
				m.PREFETCHT0(at(dst).Idx(m.length("dst"), 2*floatBytes))
			}
			m.prefetchAhead(s, prefetched...)
			m.store(s.of(dst), s.extent, f(read(s)))
		})
	})
}

// prefetchAhead prefetches the named slices well beyond a step.
func (m *machine) prefetchAhead(s step, slices ...string) {
	const ahead = 4096
	for _, name := range slices {
		m.prefetch(s.of(m.pointer(name)).Offset(ahead), s.extent)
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
func (m *machine) reader(slices, scalars string) func(step) []value {
	var pointers []reg.Register
	for name := range strings.FieldsSeq(slices) {
		pointers = append(pointers, m.pointer(name))
	}
	var broadcasts []value
	for name := range strings.FieldsSeq(scalars) {
		broadcasts = append(broadcasts, m.scalar(name))
	}
	return func(s step) (args []value) {
		for _, p := range pointers {
			args = append(args, m.load(s.of(p), s.extent))
		}
		return append(args, broadcasts...)
	}
}
