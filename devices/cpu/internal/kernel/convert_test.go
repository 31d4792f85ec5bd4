package kernel_test

import (
	"math"
	"slices"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
)

var halfFormats = []struct {
	name         string
	widen        func(dst []float32, x []uint16)
	narrow       func(dst []uint16, x []float32)
	mantissaBits int
}{
	{"BF16", kernel.WidenBF16, kernel.NarrowBF16, 7},
	{"F16", kernel.WidenF16, kernel.NarrowF16, 10},
}

// magnitude decodes the bits of a positive half as if no exponent were special.
func magnitude(bits, mantissaBits int) float64 {
	bias := 1<<(14-mantissaBits) - 1
	exponent := max(bits>>mantissaBits, 1)
	return math.Ldexp(float64(bits-(exponent-1)<<mantissaBits), exponent-bias-mantissaBits)
}

func infinityBits(mantissaBits int) int { return 0x7fff >> mantissaBits << mantissaBits }

func TestWidenEveryValue(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, f := range halfFormats {
			var x []uint16
			var want []float32
			for bits := range 1 << 15 {
				v := float32(magnitude(bits, f.mantissaBits))
				if top := infinityBits(f.mantissaBits); bits >= top {
					v = either(bits == top, inf, nan)
				}
				x, want = append(x, uint16(bits), uint16(bits)|0x8000), append(want, v, -v)
			}
			for _, n := range append(lengths, len(x)) {
				got := c.Poisoned(n)
				f.widen(got, x)
				c.Same(f.name, got, want[:n])
			}
		}
	})
}

func TestNarrowAroundEveryTie(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, f := range halfFormats {
			top := infinityBits(f.mantissaBits)
			var x []float32
			var want []uint16
			expect := func(v float32, bits int) {
				x, want = append(x, v, -v), append(want, uint16(bits), uint16(bits)|0x8000)
			}
			expect(inf, top)
			expect(math.MaxFloat32, top)
			expect(math.Float32frombits(0x7fffffff), 0x7fff)
			expect(math.Float32frombits(0x7f800001), top|1<<(f.mantissaBits-1))
			for bits := range top {
				tie := float32((magnitude(bits, f.mantissaBits) + magnitude(bits+1, f.mantissaBits)) / 2)
				expect(math.Nextafter32(tie, 0), bits)
				expect(tie, bits+bits&1)
				expect(math.Nextafter32(tie, inf), bits+1)
			}
			for _, n := range append(lengths, len(x)) {
				guard := slices.Repeat([]uint16{0xdead}, 33)
				got := slices.Concat(guard, make([]uint16, n), guard)
				f.narrow(got[len(guard):][:n], x)
				if !slices.Equal(got, slices.Concat(guard, want[:n], guard)) {
					c.Fatalf("%s of %d values is wrong", f.name, n)
				}
			}
		}
	})
}

func TestBools(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for n := range 70 {
			x, want := make([]bool, n), make([]float32, n)
			for i := range x {
				x[i] = c.IntN(2) == 0
				want[i] = either(x[i], 1, 0)
			}
			wide, back := c.Poisoned(n), slices.Repeat([]bool{true}, n+16)
			kernel.WidenBool(wide, x)
			c.Same(n, wide, want)
			kernel.NarrowBool(back[:n], wide)
			overran := slices.Contains(back[n:], false)
			if !slices.Equal(back[:n], x) || overran {
				c.Fatalf("narrowing %v gave %v", wide, back)
			}
		}
	})
}
