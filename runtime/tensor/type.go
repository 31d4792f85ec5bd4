package tensor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The limits keep every byte count within an int64, and every shape short enough to print.
const (
	maxRank     = 64
	maxElements = 1 << 59
)

// Shape lists the sizes of a tensor's axes, outermost first.
type Shape []int

// Size is the number of elements.
func (s Shape) Size() int {
	size := 1
	for _, n := range s {
		size *= n
	}
	return size
}

// Check reports a negative size, more than 64 axes, or more than 2^59 elements.
func (s Shape) Check() error {
	if len(s) > maxRank {
		return fmt.Errorf("a shape has at most %d axes, got %d", maxRank, len(s))
	}
	elements := 1.0
	for _, n := range s {
		if n < 0 {
			return fmt.Errorf("shape %v has a negative size", s)
		}
		elements *= float64(max(n, 1))
	}
	if elements > maxElements {
		return fmt.Errorf("shape %v is too big: the limit is 2^59 elements", s)
	}
	return nil
}

// String writes the sizes for people.
func (s Shape) String() string {
	sizes := make([]string, len(s))
	for i, n := range s {
		sizes[i] = strconv.Itoa(n)
	}
	return "[" + strings.Join(sizes, ",") + "]"
}

// Type is all that is known of a tensor before it is computed.
type Type struct {
	DType DType
	Shape Shape
}

// Rank is the number of axes.
func (t Type) Rank() int { return len(t.Shape) }

// Bytes is the memory that a tensor of this type takes.
func (t Type) Bytes() int { return t.Shape.Size() * t.DType.Size() }

// Equal reports whether the dtypes and the shapes are the same.
func (t Type) Equal(u Type) bool { return t.DType == u.DType && slices.Equal(t.Shape, u.Shape) }

// String writes the type for people, like "f32[2,3]".
func (t Type) String() string { return t.DType.String() + t.Shape.String() }
