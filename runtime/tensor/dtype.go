package tensor

import (
	"fmt"
	"math"
	"strings"

	"github.com/tlua/tlua/internal/list"
)

// DType is the type of a tensor's elements. The order of the constants means nothing.
type DType uint8

// The element types.
const (
	Bool DType = iota
	I8
	I16
	I32
	I64
	U8
	U16
	U32
	U64
	F16
	BF16
	F32
	F64
	// F8E4M3 has no infinity, and reaches 448. It is float8_e4m3fn in JAX and PyTorch.
	F8E4M3
	F8E5M2
)

// dtypes is all that tlua knows of each dtype. Promotion, limits and rounding follow from a row.
var dtypes = [...]dtypeRow{
	Bool: {kind: boolean, bits: 8, accumulator: I32, names: names{"bool", "b1", "BOOL", "i1"}},

	I8:  {kind: signed, bits: 8, accumulator: I32, names: names{"i8", "i1", "I8", "i8"}},
	I16: {kind: signed, bits: 16, accumulator: I32, names: names{"i16", "i2", "I16", "i16"}},
	I32: {kind: signed, bits: 32, accumulator: I32, names: names{"i32", "i4", "I32", "i32"}},
	I64: {kind: signed, bits: 64, accumulator: I64, names: names{"i64", "i8", "I64", "i64"}},

	U8:  {kind: unsigned, bits: 8, accumulator: U32, names: names{"u8", "u1", "U8", "ui8"}},
	U16: {kind: unsigned, bits: 16, accumulator: U32, names: names{"u16", "u2", "U16", "ui16"}},
	U32: {kind: unsigned, bits: 32, accumulator: U32, names: names{"u32", "u4", "U32", "ui32"}},
	U64: {kind: unsigned, bits: 64, accumulator: U64, names: names{"u64", "u8", "U64", "ui64"}},

	F16:  {kind: float, bits: 16, mantissa: 10, accumulator: F32, names: names{"f16", "f2", "F16", "f16"}},
	BF16: {kind: float, bits: 16, mantissa: 7, accumulator: F32, names: names{"bf16", "", "BF16", "bf16"}},
	F32:  {kind: float, bits: 32, mantissa: 23, accumulator: F32, names: names{"f32", "f4", "F32", "f32"}},
	F64:  {kind: float, bits: 64, mantissa: 52, accumulator: F64, names: names{"f64", "f8", "F64", "f64"}},

	F8E4M3: {
		kind: float, bits: 8, mantissa: 3, noInfinity: true, accumulator: F32,
		names: names{"f8e4m3", "", "F8_E4M3", "f8E4M3FN"},
	},
	F8E5M2: {kind: float, bits: 8, mantissa: 2, accumulator: F32, names: names{"f8e5m2", "", "F8_E5M2", "f8E5M2"}},
}

type dtypeRow struct {
	kind kind
	bits int
	// mantissa is how many bits of a float hold its fraction. One more holds its sign, and the rest its exponent.
	mantissa int
	// noInfinity marks a float whose top exponent holds ordinary numbers, but for one NaN with every bit set.
	noInfinity  bool
	accumulator DType
	names       names
}

type kind uint8

const (
	boolean kind = iota
	signed
	unsigned
	float
)

// Notation is a way to name dtypes.
type Notation uint8

// The notations, which call [F32] "f32", "f4", "F32" and "f32".
const (
	Lua Notation = iota
	NumPy
	Safetensors
	StableHLO
)

// names has the name of a dtype in each notation, or "" where there is none.
type names [StableHLO + 1]string

// Name returns the name of a dtype, or "" if the notation has none.
func (n Notation) Name(d DType) string { return dtypes[d].names[n] }

// Lookup returns the dtype of a name.
func (n Notation) Lookup(name string) (DType, bool) {
	for d := range dtypes {
		if name != "" && dtypes[d].names[n] == name {
			return DType(d), true
		}
	}
	return 0, false
}

// DTypes lists all dtypes.
func DTypes() []DType {
	return list.Map(list.Range(0, len(dtypes)), func(i int) DType { return DType(i) })
}

// ParseDType is the inverse of [DType.String].
func ParseDType(name string) (DType, error) {
	d, ok := Lua.Lookup(name)
	if !ok {
		known := strings.Join(list.Map(DTypes(), DType.String), ", ")
		return 0, fmt.Errorf("unknown dtype %q; the dtypes are %s", name, known)
	}
	return d, nil
}

// String is the name that scripts use, such as "f32".
func (d DType) String() string { return Lua.Name(d) }

// Size is the number of bytes in one element.
func (d DType) Size() int { return dtypes[d].bits / 8 }

// IsFloat reports whether d is a floating-point type.
func (d DType) IsFloat() bool { return dtypes[d].kind == float }

// IsInteger reports whether d is a signed or unsigned integer type. Bool is neither.
func (d DType) IsInteger() bool { return dtypes[d].kind == signed || d.IsUnsigned() }

// IsUnsigned reports whether d is an unsigned integer type.
func (d DType) IsUnsigned() bool { return dtypes[d].kind == unsigned }

// IsNarrowFloat reports whether d is a float too short to add up in, such as [BF16].
func (d DType) IsNarrowFloat() bool { return d.IsFloat() && d.Accumulator() != d }

// Accumulator is the dtype in which elements of d are added up.
func (d DType) Accumulator() DType { return dtypes[d].accumulator }

// Precision is the number of significant bits in a float: 24 for [F32].
func (d DType) Precision() int { return dtypes[d].mantissa + 1 }

// HasInfinity reports whether d can hold an infinity.
func (d DType) HasInfinity() bool { return d.IsFloat() && !dtypes[d].noInfinity }

// MaxFinite is the largest finite value of a float: 65504 for [F16].
func (d DType) MaxFinite() float64 {
	row := &dtypes[d]
	step := math.Ldexp(1, -row.mantissa)
	if row.noInfinity {
		return math.Ldexp(2-2*step, row.bias()+1)
	}
	return math.Ldexp(2-step, row.bias())
}

// bias is what a float adds to its exponent to store it.
func (row *dtypeRow) bias() int {
	exponentBits := row.bits - 1 - row.mantissa
	return 1<<(exponentBits-1) - 1
}

// Signed is the signed integer type with as many bits as d.
func (d DType) Signed() DType { return sameWidth(d, signed) }

// Unsigned is the unsigned integer type with as many bits as d.
func (d DType) Unsigned() DType { return sameWidth(d, unsigned) }

func sameWidth(d DType, k kind) DType {
	for other := range dtypes {
		if dtypes[other].kind == k && dtypes[other].bits == dtypes[d].bits {
			return DType(other)
		}
	}
	panic(fmt.Sprintf("no integer is as wide as %v", d))
}
