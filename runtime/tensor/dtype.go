package tensor

import (
	"fmt"
	"slices"
	"strings"
)

// DType is the type of a tensor's elements.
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
)

var (
	dtypeNames = []string{"bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64"}
	dtypeSizes = [...]int{1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8}
)

// ParseDType is the inverse of [DType.String].
func ParseDType(name string) (DType, error) {
	i := slices.Index(dtypeNames, name)
	if i < 0 {
		return 0, fmt.Errorf("unknown dtype %q; the dtypes are %s", name, strings.Join(dtypeNames, ", "))
	}
	return DType(i), nil
}

// String is the name that scripts use, such as "f32".
func (d DType) String() string { return dtypeNames[d] }

// Size is the number of bytes in one element.
func (d DType) Size() int { return dtypeSizes[d] }

// IsFloat reports whether d is a floating-point type.
func (d DType) IsFloat() bool { return d >= F16 }

// IsInteger reports whether d is a signed or unsigned integer type. Bool is neither.
func (d DType) IsInteger() bool { return d >= I8 && d <= U64 }

// IsUnsigned reports whether d is an unsigned integer type.
func (d DType) IsUnsigned() bool { return d >= U8 && d <= U64 }
