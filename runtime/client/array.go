package client

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/internal/exec"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Array is a script's tensor. It is concrete, with a block on each of its devices; or traced, and
// stands for a value of a program being built; or abstract, with only a type and a layout.
// Its value never changes.
type Array struct {
	*form
	blocks exec.Blocks
	// exclusive says that nothing else refers to the memory of the blocks.
	exclusive atomic.Bool
	// rare holds what few arrays have. It is nil for an ordinary concrete or abstract one.
	rare *rare
}

type rare struct {
	traced *graph.Value
	trace  *trace
	// layout, unless nil, lists the axes from minor to major as the one block stores them.
	layout []int
	// donated, unless nil, is the call that took the array's memory.
	donated *graph.Origin
}

// form is all that a compiled program depends on of an array. The results of a program share theirs.
type form struct {
	typ  tensor.Type
	attr *mesh.Attr
	// device and backend are set for a concrete array.
	device  string
	backend *hardware.Backend
	key     string
}

func newForm(t tensor.Type, attr *mesh.Attr, name string, backend *hardware.Backend) *form {
	f := &form{typ: t, attr: attr}
	if backend != nil {
		if f.device, f.backend = name, backend; attr != nil {
			f.device = backend.DeviceName(attr.Mesh().ID(0))
		}
	}
	key := append(make([]byte, 0, 64), byte(t.DType), byte(t.Rank()))
	for _, size := range t.Shape {
		key = binary.AppendUvarint(key, uint64(size))
	}
	if attr != nil {
		key = append(key, attr.String()...)
	}
	key = binary.AppendUvarint(append(key, 0), uint64(reflect.ValueOf(backend).Pointer()))
	f.key = string(append(append(key, f.device...), ';'))
	return f
}

// Abstract returns an array of any size that takes no memory. Attr may be nil.
func Abstract(t tensor.Type, attr *mesh.Attr) (*Array, error) {
	if err := checkLayout(t, attr); err != nil {
		return nil, err
	}
	return &Array{form: newForm(t, attr, "", nil)}, nil
}

func checkLayout(t tensor.Type, attr *mesh.Attr) error {
	if attr != nil && len(attr.Splits()) != t.Rank() {
		return fmt.Errorf("the dist-attr %v has %d axes, but the tensor is %v", attr, len(attr.Splits()), t)
	}
	return t.Shape.Check()
}

// Type returns the dtype and the whole shape.
func (a *Array) Type() tensor.Type { return a.typ }

// Attr returns the layout over a mesh, or nil. That of a traced array is known only if it is an
// argument or has just been sharded.
func (a *Array) Attr() *mesh.Attr { return a.attr }

// Device names where a concrete array is: for a sharded one, its mesh's first device. It is "" for
// any other array.
func (a *Array) Device() string { return a.device }

// value returns the value that a traced array stands for, or nil.
func (a *Array) value() *graph.Value {
	if a.rare == nil {
		return nil
	}
	return a.rare.traced
}

// Traced reports whether the array stands for a value of a program being built.
func (a *Array) Traced() bool { return a != nil && a.value() != nil }

// Signature is the same for two arrays if one compiled program can take either: they have the same type, dist-attr
// and device. It is "" for an array that no program can take, being traced or donated.
func (a *Array) Signature() string {
	if a.Traced() || a.rare != nil && a.rare.donated != nil {
		return ""
	}
	return a.key
}

// Concrete reports whether the array has values.
func (a *Array) Concrete() bool { return a.blocks != nil }

// Layout lists the axes from minor to major, as they are stored.
func (a *Array) Layout() []int {
	if a.rare != nil && a.rare.layout != nil {
		return slices.Clone(a.rare.layout)
	}
	return reversed(list.Range(0, a.typ.Rank()))
}

func reversed(axes []int) []int {
	axes = slices.Clone(axes)
	slices.Reverse(axes)
	return axes
}

// String describes the array without its values.
func (a *Array) String() string {
	text := a.typ.String()
	switch {
	case a.value() != nil:
		text = "traced " + text
	case a.rare != nil && a.rare.donated != nil:
		return "donated " + text
	case !a.Concrete():
		text = "abstract " + text
	case a.attr == nil:
		text += " on " + a.device
	default:
		text += " on " + a.backend.Name
	}
	if a.attr != nil {
		text += ", " + a.attr.String()
	}
	return text
}

// checkGiven refuses the nil arrays that a host may pass.
func checkGiven(arrays ...*Array) {
	for i, a := range arrays {
		if a == nil || a.form == nil {
			fail("array %d is nil", i)
		}
	}
}

func (a *Array) checkUsable() {
	if a.rare != nil && a.rare.donated != nil {
		fail("the tensor (%v) was donated to the call at %s; use the result that replaced it", a.typ, a.rare.donated.Where())
	}
}

// rowMajor returns the blocks as programs take them.
func (a *Array) rowMajor() exec.Blocks {
	if a.rare == nil || a.rare.layout == nil {
		return a.blocks
	}
	return exec.Blocks{transposed(a.blocks[0], list.Invert(reversed(a.rare.layout)))}
}

func transposed(x *tensor.Tensor, perm []int) *tensor.Tensor {
	y := tensor.New(tensor.Type{DType: x.DType(), Shape: list.Pick(x.Shape(), perm)})
	strided.Copy(nil, y, strided.RowMajor(y.Shape()), x, strided.RowMajor(x.Shape()).Permute(perm), y.Shape())
	return y
}

// shared returns the blocks for something else to keep, so that donation never recycles them.
func (a *Array) shared() exec.Blocks {
	a.checkUsable()
	switch {
	case a.value() != nil:
		fail("%v has no values yet: it stands for any input. Return it from the traced function, or use tl.cond or tl.where to choose by it", a)
	case !a.Concrete():
		fail("%v has no values", a)
	}
	a.exclusive.Store(false)
	return a.rowMajor()
}

// backendOf returns the backend of a call on some arrays. Every backend has the host, so arrays there
// go with any, and decide only if no other does. With no concrete array it returns nil.
func backendOf(arrays []*Array) (backend *hardware.Backend, decided bool) {
	for _, a := range arrays {
		switch onHost := a.attr == nil && a.device == hardware.HostName; {
		case a.backend == nil:
		case onHost && backend == nil:
			backend = a.backend
		case onHost:
		case !decided:
			backend, decided = a.backend, true
		case a.backend != backend:
			fail("the tensors are on different backends, %s and %s; bring one over with x:to(\"cpu:0\")", backend.Name, a.backend.Name)
		}
	}
	return backend, decided
}
