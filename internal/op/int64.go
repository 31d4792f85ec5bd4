package op

import (
	"math/big"

	"github.com/tlua/tlua/runtime/tensor"
)

// exactIntegers holds, by their place in a literal tensor, the integers that a float64 would round.
type exactIntegers map[int]int64

// take keeps an item that is such an integer, if the dtype is an integer too, and reports whether it did.
func (exact exactIntegers) take(c *call, place int, item any, d tensor.DType) bool {
	n, isLarge := item.(*big.Int)
	if !isLarge || !d.IsInteger() {
		return false
	}
	switch {
	case d == tensor.I64 && n.IsInt64():
		exact[place] = n.Int64()
	case d == tensor.U64 && n.IsUint64():
		exact[place] = int64(n.Uint64())
	default:
		c.Fail("%v does not fit in %v", n, d)
	}
	return true
}

func (exact exactIntegers) store(x *tensor.Tensor) {
	for place, n := range exact {
		tensor.Data[int64](x)[place] = n
	}
}
