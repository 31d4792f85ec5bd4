package library

import (
	"math"
	"math/rand/v2"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
	"github.com/tlua/tlua/internal/luavm/number"
)

// Random is the generator of math.random. It starts from seed 0.
type Random struct {
	source rand.PCG
	seeded bool
}

// Seed is math.randomseed.
func (r *Random) Seed(seed int64) {
	r.source.Seed(uint64(seed), 0)
	r.seeded = true
}

// Peek returns the bits of the next draw, and whether the generator has ever been seeded.
func (r *Random) Peek() (bits uint64, seeded bool) {
	copied := r.source
	return copied.Uint64(), r.seeded
}

func (l *Library) openMath() {
	const radiansPerDegree = math.Pi / 180
	generator := rand.New(&l.Random.source)
	module := l.module("math", functions{
		"abs":   unary(math.Abs),
		"acos":  unary(math.Acos),
		"asin":  unary(math.Asin),
		"atan":  unary(math.Atan),
		"atan2": binary(math.Atan2),
		"ceil":  unary(math.Ceil),
		"cos":   unary(likeC(math.Cos)),
		"cosh":  unary(math.Cosh),
		"deg":   unary(func(x float64) float64 { return x / radiansPerDegree }),
		"exp":   unary(exp),
		"floor": unary(math.Floor),
		"fmod":  binary(fmod),
		"frexp": frexp,
		"ldexp": ldexp,
		"log":   unary(likeC(number.Log)),
		"log10": unary(log10),
		"max":   extreme(func(x, best float64) bool { return x > best }),
		"min":   extreme(func(x, best float64) bool { return x < best }),
		"mod":   binary(fmod),
		"modf":  modf,
		"pow":   binary(number.Pow),
		"rad":   unary(func(x float64) float64 { return x * radiansPerDegree }),
		"sin":   unary(likeC(math.Sin)),
		"sinh":  unary(math.Sinh),
		"sqrt":  unary(likeC(math.Sqrt)),
		"tan":   unary(likeC(math.Tan)),
		"tanh":  unary(math.Tanh),

		"random": func(L *lua.LState) int { return give(L, lua.LNumber(random(L, generator))) },
		"randomseed": func(L *lua.LState) int {
			l.Random.Seed(int64(checkInt(L, 1)))
			return 0
		},
	})
	module.RawSetString("huge", lua.LNumber(math.Inf(1)))
	module.RawSetString("pi", lua.LNumber(math.Pi))
}

func unary(f func(float64) float64) lua.LGFunction {
	return func(L *lua.LState) int { return give(L, lua.LNumber(f(checkNumber(L, 1)))) }
}

func binary(f func(x, y float64) float64) lua.LGFunction {
	return func(L *lua.LState) int { return give(L, lua.LNumber(f(checkNumber(L, 1), checkNumber(L, 2)))) }
}

// likeC gives f the NaNs of its twin in C, whose sign shows when they are printed.
func likeC(f func(float64) float64) func(float64) float64 {
	return func(x float64) float64 {
		if math.IsNaN(x) {
			return x
		}
		if y := f(x); !math.IsNaN(y) {
			return y
		}
		return number.Invalid()
	}
}

// exp is finite up to ln(MaxFloat64), about 709.78. On amd64, math.Exp overflows a little before that.
func exp(x float64) float64 {
	if x > 709 {
		return math.Exp(x-1) * math.E
	}
	return math.Exp(x)
}

func fmod(x, y float64) float64 {
	return likeC(func(x float64) float64 { return math.Mod(x, y) })(x)
}

// log10 is exact at powers of ten, where counting digits depends on it.
func log10(x float64) float64 {
	y := number.Log(x) * math.Log10E
	if whole := math.Round(y); number.Pow(10, whole) == x {
		return whole
	}
	return y
}

func ldexp(L *lua.LState) int {
	return give(L, lua.LNumber(math.Ldexp(checkNumber(L, 1), checkInt(L, 2))))
}

func frexp(L *lua.LState) int {
	fraction, exponent := math.Frexp(checkNumber(L, 1))
	return give(L, lua.LNumber(fraction), lua.LNumber(exponent))
}

func modf(L *lua.LState) int {
	whole, fraction := math.Modf(checkNumber(L, 1))
	if math.IsInf(whole, 0) {
		fraction = math.Copysign(0, whole)
	}
	return give(L, lua.LNumber(whole), lua.LNumber(fraction))
}

// extreme makes max or min.
func extreme(beats func(x, best float64) bool) lua.LGFunction {
	return func(L *lua.LState) int {
		best := checkNumber(L, 1)
		for i := 2; i <= L.GetTop(); i++ {
			if x := checkNumber(L, i); beats(x, best) {
				best = x
			}
		}
		return give(L, lua.LNumber(best))
	}
}

func random(L *lua.LState, generator *rand.Rand) float64 {
	var low, high int
	switch L.GetTop() {
	case 0:
		return generator.Float64()
	case 1:
		low, high = 1, checkInt(L, 1)
	case 2:
		low, high = checkInt(L, 1), checkInt(L, 2)
	default:
		machine.Errorf(L, "wrong number of arguments")
	}
	if low > high {
		badArgument(L, L.GetTop(), "interval is empty")
	}
	return float64(low + generator.IntN(high-low+1))
}
