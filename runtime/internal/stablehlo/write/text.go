package write

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

func typeText(t tensor.Type) string {
	text := []byte("tensor<")
	for _, size := range t.Shape {
		text = append(strconv.AppendInt(text, int64(size), 10), 'x')
	}
	return string(text) + tensor.StableHLO.Name(t.DType) + ">"
}

func joined[T any](items []T, text func(T) string) string {
	return strings.Join(list.Map(items, text), ", ")
}

func intList(ns []int) string { return "[" + joined(ns, strconv.Itoa) + "]" }

func array(ns []int) string {
	if len(ns) == 0 {
		return "array<i64>"
	}
	return "array<i64: " + joined(ns, strconv.Itoa) + ">"
}

// matrix writes rows of one length as a dense attribute.
func matrix(rows [][]int) string {
	return fmt.Sprintf("dense<[%s]> : tensor<%dx%dxi64>", joined(rows, intList), len(rows), len(rows[0]))
}

// quote writes any bytes as a string of MLIR.
func quote(text string) string {
	quoted := []byte{'"'}
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			quoted = fmt.Appendf(quoted, `\%02X`, c)
		} else {
			quoted = append(quoted, c)
		}
	}
	return string(append(quoted, '"'))
}

// elements writes the contents of a dense attribute, without loss.
func elements(x *tensor.Tensor) string {
	switch {
	case x.Shape().Size() == 0:
		return ""
	case x.Type().Rank() == 0:
		return scalarText(x)
	case x.DType() == tensor.Bool: // How MLIR packs these in hexadecimal depends on its version.
		return nestedLists(tensor.Data[bool](x), x.Shape())
	default:
		return fmt.Sprintf(`"0x%X"`, tensor.Data[byte](x))
	}
}

func nestedLists(flags []bool, shape tensor.Shape) string {
	if len(shape) == 0 {
		return strconv.FormatBool(flags[0])
	}
	rows := slices.Collect(slices.Chunk(flags, len(flags)/shape[0]))
	return "[" + joined(rows, func(row []bool) string { return nestedLists(row, shape[1:]) }) + "]"
}

func scalarText(x *tensor.Tensor) string {
	switch d := x.DType(); {
	case d == tensor.Bool:
		return strconv.FormatBool(x.Ints()[0] != 0)
	case d.IsUnsigned():
		return strconv.FormatUint(uint64(x.Ints()[0]), 10)
	case d.IsInteger():
		return strconv.FormatInt(x.Ints()[0], 10)
	case math.Abs(x.Floats()[0]) <= math.MaxFloat64: // MLIR needs a point in a float.
		mantissa, exponent, _ := strings.Cut(strconv.FormatFloat(x.Floats()[0], 'e', -1, 64), "e")
		if !strings.Contains(mantissa, ".") {
			mantissa += ".0"
		}
		return mantissa + "e" + exponent
	default: // It has no words for NaN and the infinities, so they are written as their bits.
		var bits [8]byte
		copy(bits[:], tensor.Data[byte](x))
		return fmt.Sprintf("0x%X", binary.LittleEndian.Uint64(bits[:]))
	}
}
