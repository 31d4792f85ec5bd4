// Package tensor holds dense, row-major arrays in host memory: what crosses between Go and
// Lua, and what one device holds of a sharded value.
//
// Whoever makes a tensor fills it. From then on it is immutable, and safe to share between
// goroutines and runtimes.
package tensor

import (
	"fmt"
	"slices"
	"unsafe"
)

// Tensor is a dense array in row-major order.
type Tensor struct {
	typ  Type
	data []byte
}

// Element is a Go type that stores the elements of a dtype. A float that Go lacks is stored as the
// unsigned integer of its size.
type Element interface {
	bool | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

// New returns a tensor of zeros. The shape must pass [Shape.Check].
func New(t Type) *Tensor {
	// Words, since a small slice of bytes need not be aligned.
	words := make([]uint64, (t.Bytes()+7)/8)
	return &Tensor{t, reinterpret[byte](words)[:t.Bytes()]}
}

// FromSlice wraps values without a copy. The caller must not change them while the tensor is in
// use; tlua never does. With no shape the tensor has one axis.
func FromSlice[T Element](values []T, shape ...int) (*Tensor, error) {
	if shape == nil {
		shape = []int{len(values)}
	}
	t := Type{dtypeOf[T](), slices.Clone(shape)}
	if err := t.Shape.Check(); err != nil {
		return nil, err
	}
	if t.Shape.Size() != len(values) {
		return nil, fmt.Errorf("shape %v takes %d values, got %d", t.Shape, t.Shape.Size(), len(values))
	}
	return &Tensor{t, reinterpret[byte](values)}, nil
}

// ToSlice returns the elements without a copy. The caller must not change them.
func ToSlice[T Element](x *Tensor) ([]T, error) {
	if want := dtypeOf[T](); x.typ.DType != want {
		return nil, fmt.Errorf("the tensor is %v, not %v", x.typ, want)
	}
	return Data[T](x), nil
}

// Data is the tensor's memory seen as values of type T, whatever its dtype. It is for kernels,
// which may write only to the tensors that they make.
func Data[T Element](x *Tensor) []T { return reinterpret[T](x.data) }

// Type returns the dtype and the shape.
func (x *Tensor) Type() Type { return x.typ }

// DType returns the type of the elements.
func (x *Tensor) DType() DType { return x.typ.DType }

// Shape returns the sizes of the axes. The caller must not change it.
func (x *Tensor) Shape() Shape { return x.typ.Shape }

// View returns a tensor of type t on the same memory, starting offset bytes in. It panics unless that
// lies within x. It is for kernels.
func (x *Tensor) View(t Type, offset int) *Tensor {
	return &Tensor{t, x.data[offset : offset+t.Bytes()]}
}

func reinterpret[To, From Element](values []From) []To {
	var from From
	var to To
	length := len(values) * int(unsafe.Sizeof(from)) / int(unsafe.Sizeof(to))
	if length == 0 {
		return nil
	}
	return unsafe.Slice((*To)(unsafe.Pointer(&values[0])), length)
}

func dtypeOf[T Element]() DType {
	var zero T
	switch any(zero).(type) {
	case bool:
		return Bool
	case int8:
		return I8
	case int16:
		return I16
	case int32:
		return I32
	case int64:
		return I64
	case uint8:
		return U8
	case uint16:
		return U16
	case uint32:
		return U32
	case uint64:
		return U64
	case float32:
		return F32
	default:
		return F64
	}
}
