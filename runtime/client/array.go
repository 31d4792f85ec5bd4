package client

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"sync/atomic"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/internal/exec"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Array is a tensor on some devices. Its value never changes. It is one of
//
//   - concrete, with a block on each of its devices;
//   - traced, standing for a value of a program being built;
//   - abstract, with only a type and a layout.
type Array struct {
	*signature
	blocks exec.Blocks
	// exclusive says that nothing else refers to the memory of the blocks, so that donating the array frees it.
	exclusive atomic.Bool
	// protected says that donating it leaves it as it is.
	protected bool
	// extra is nil for most concrete and abstract arrays, which keeps them small.
	extra *extra
}

type extra struct {
	// value and trace are set for a traced array.
	value *graph.Value
	trace *trace
	// minorToMajor, unless nil, is the order in which the one block stores its axes.
	minorToMajor []int
	// donatedTo, unless nil, is the call that took the array's memory.
	donatedTo *graph.Origin
	// count, unless nil, is the number that a loop's counter starts from.
	count *float64
}

// signature is all that a compiled program depends on of an array. The results of a program share theirs.
type signature struct {
	typ  tensor.Type
	attr *mesh.Attr
	// device and backend are set for a concrete array.
	device  string
	backend *Backend
	// key is equal for equal signatures.
	key string
}

func newSignature(t tensor.Type, attr *mesh.Attr, device string, backend *Backend) *signature {
	s := &signature{typ: t, attr: attr, backend: backend}
	switch {
	case backend != nil && attr != nil:
		s.device = backend.DeviceName(attr.Mesh().ID(0))
	case backend != nil:
		s.device = device
	}
	key := append(make([]byte, 0, 64), byte(t.DType), byte(t.Rank()))
	for _, size := range t.Shape {
		key = binary.AppendUvarint(key, uint64(size))
	}
	if attr != nil {
		key = append(key, attr.String()...)
	}
	key = append(key, 0)
	key = binary.AppendUvarint(key, uint64(reflect.ValueOf(backend).Pointer()))
	key = append(key, s.device...)
	s.key = string(append(key, ';'))
	return s
}

// Abstract returns an array of any size that takes no memory. Attr may be nil.
func Abstract(t tensor.Type, attr *mesh.Attr) (*Array, error) {
	if err := checkLayout(t, attr); err != nil {
		return nil, err
	}
	return abstract(t, attr), nil
}

func abstract(t tensor.Type, attr *mesh.Attr) *Array {
	return &Array{signature: newSignature(t, attr, "", nil)}
}

func abstractLike(v *graph.Value) *Array { return abstract(v.Type, v.Attr) }

// abstracts returns an array of each type. With nil for attrs they are plain.
func abstracts(types []tensor.Type, attrs []*mesh.Attr) []*Array {
	if attrs == nil {
		attrs = make([]*mesh.Attr, len(types))
	}
	arrays := make([]*Array, len(types))
	for i, t := range types {
		arrays[i] = abstract(t, attrs[i])
	}
	return arrays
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

// Concrete reports whether the array has values.
func (a *Array) Concrete() bool { return a.blocks != nil }

// Traced reports whether the array stands for a value of a program being built.
func (a *Array) Traced() bool { return a != nil && a.value() != nil }

// value returns the value that a traced array stands for, or nil.
func (a *Array) value() *graph.Value {
	if a.extra == nil {
		return nil
	}
	return a.extra.value
}

// Protect is for an array that several users share. Donating it no longer takes it from the others and, if it is a
// builder's, no op can add to that builder through it.
func (a *Array) Protect() {
	a.protected = true
	a.exclusive.Store(false)
}

func (a *Array) donated() bool { return a.extra != nil && a.extra.donatedTo != nil }

// Signature is the same for two arrays if one compiled program can take either: they have the same type, dist-attr
// and device. It is "" for an array that no program can take, being traced or donated.
func (a *Array) Signature() string {
	if a.Traced() || a.donated() {
		return ""
	}
	return a.key
}

// String describes the array without its values.
func (a *Array) String() string {
	text := a.typ.String()
	switch {
	case a.Traced():
		text = "traced " + text
	case a.donated():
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
		if a == nil || a.signature == nil {
			fail("array %d is nil", i)
		}
	}
}

func (a *Array) checkNotDonated() {
	if a.donated() {
		fail("the tensor (%v) was donated to the call at %s; use the result that replaced it",
			a.typ, a.extra.donatedTo.Where())
	}
}

// share returns the blocks for something else to keep, so that donation never recycles them.
func (a *Array) share() exec.Blocks {
	a.checkNotDonated()
	switch {
	case a.Traced():
		fail("%v has no values yet: it stands for any input. Return it from the traced function, "+
			"see it with tl.debug.print, or use tl.cond or tl.where to choose by it", a)
	case !a.Concrete():
		fail("%v has no values", a)
	}
	a.exclusive.Store(false)
	return a.rowMajor()
}

// backendOf returns the backend of a call on some arrays, or nil if none is concrete. Every backend has the host, so
// arrays there go with any. If all are there, their own backend is only a suggestion, and decided is false.
func backendOf(arrays []*Array) (backend *Backend, decided bool) {
	for _, a := range arrays {
		switch {
		case a.backend == nil:
		case a.onHost():
			if !decided && (backend == nil || a.attr != nil) { // That of a sharded one is sure to have its mesh.
				backend = a.backend
			}
		case !decided:
			backend, decided = a.backend, true
		case a.backend != backend:
			fail(`the tensors are on different backends, %s and %s; bring one over with x:to("cpu:0")`,
				backend.Name, a.backend.Name)
		}
	}
	return backend, decided
}

func (a *Array) onHost() bool {
	if a.attr != nil {
		return a.backend.IsCPU()
	}
	return a.device == hardware.HostName
}
