package bindings

import (
	"math"
	"math/big"
	"reflect"
	"weak"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/tensor"
)

// An int64 is a whole number that a Lua number would round, such as a hash or the random state. In Lua it is a userdata
// around a *big.Int, and its value fits either i64 or u64.
func (m *Module) openIntegers() {
	refuse := func(c call) int {
		return c.fail(`an int64 has no arithmetic; use tl.tensor(n, "i64"), or n:tonumber() to round it`)
	}
	round := func(c call, n *big.Int) int {
		nearest, _ := n.Float64()
		return c.push(nearest)
	}
	defineClass(m, "int64", methods[*big.Int]{"tonumber": round, "totable": round})
	meta := m.classes[reflect.TypeFor[*big.Int]()]
	for _, event := range []string{"__add", "__sub", "__mul", "__div", "__mod", "__pow", "__unm"} {
		meta.RawSetString(event, m.function("", refuse))
	}
	meta.RawSetString("__concat", m.function("", func(c call) int {
		return c.push(luavm.ToString(c.LState, c.Get(1)) + luavm.ToString(c.LState, c.Get(2)))
	}))
}

// integerCache gives equal int64s the same userdata, so that they compare and serve as keys as numbers do.
type integerCache struct {
	byDigits map[string]weak.Pointer[lua.LUserData]
	// sweepAt is the size at which the entries that Lua has let go are removed.
	sweepAt int
}

// integer returns a Lua number if one holds n exactly, and otherwise an int64.
func (m *Module) integer(n *big.Int) lua.LValue {
	if number, accuracy := n.Float64(); accuracy == big.Exact {
		return lua.LNumber(number)
	}
	cache, digits := &m.integers, n.String()
	if known := cache.byDigits[digits].Value(); known != nil {
		return known
	}
	if len(cache.byDigits) >= cache.sweepAt {
		cache.sweep()
	}
	value := &lua.LUserData{Value: n, Metatable: m.classes[reflect.TypeFor[*big.Int]()]}
	cache.byDigits[digits] = weak.Make(value)
	return value
}

func (cache *integerCache) sweep() {
	const leastSize = 1024
	live := map[string]weak.Pointer[lua.LUserData]{}
	for digits, value := range cache.byDigits {
		if value.Value() != nil {
			live[digits] = value
		}
	}
	cache.byDigits, cache.sweepAt = live, max(2*len(live), leastSize)
}

// elementsOf returns a function that gives each element of x as a Lua value, without rounding.
func (c call) elementsOf(x *tensor.Tensor) func(i int) lua.LValue {
	d := x.DType()
	if d.IsFloat() {
		floats := x.Floats()
		return func(i int) lua.LValue { return lua.LNumber(floats[i]) }
	}
	ints := x.Ints()
	return func(i int) lua.LValue {
		switch n := ints[i]; {
		case d == tensor.Bool:
			return lua.LBool(n != 0)
		case d.IsUnsigned() && uint64(n) > maxExact:
			return c.integer(new(big.Int).SetUint64(uint64(n)))
		case n > maxExact || n < -maxExact:
			return c.integer(big.NewInt(n))
		default:
			return lua.LNumber(n)
		}
	}
}

// randomState takes a tensor, or the whole number that JSON or item made of one.
func (in input) randomState() *tensor.Tensor {
	n, _ := is[*big.Int](in.value)
	number, isNumber := in.value.(lua.LNumber)
	if isNumber && math.Mod(float64(number), 1) == 0 {
		n, _ = big.NewFloat(float64(number)).Int(nil)
	}
	if n == nil {
		return in.c.fetch(as[*client.Array](in))
	}
	if !n.IsUint64() {
		in.wrong("a whole number that fits u64")
	}
	state := tensor.New(tensor.Type{DType: tensor.U64})
	tensor.Data[uint64](state)[0] = n.Uint64()
	return state
}
