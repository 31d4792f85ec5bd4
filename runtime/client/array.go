package client

import (
	"github.com/tlua/tlua/internal/list"
	innermesh "github.com/tlua/tlua/internal/mesh"
	inner "github.com/tlua/tlua/internal/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Array is what a script calls a tensor. It is concrete, with a block on each of its devices; or traced,
// and stands for a value of a program being built; or abstract, with only a type and a layout.
// Its value never changes.
type Array inner.Array

func (a *Array) inner() *inner.Array { return (*inner.Array)(a) }

// Abstract returns an array of any size that takes no memory. Attr may be nil.
func Abstract(t tensor.Type, attr *mesh.Attr) (*Array, error) {
	a, err := inner.Abstract(t, (*innermesh.Attr)(attr))
	return (*Array)(a), err
}

// Type returns the dtype and the whole shape. The caller must not change the shape.
func (a *Array) Type() tensor.Type { return a.inner().Type() }

// Attr returns the layout over a mesh, or nil. That of a traced array is known only if it is an
// argument or has just been sharded.
func (a *Array) Attr() *mesh.Attr { return (*mesh.Attr)(a.inner().Attr()) }

// String describes the array for people, without its values.
func (a *Array) String() string { return a.inner().String() }

func innerArrays(arrays []*Array) []*inner.Array { return list.Map(arrays, (*Array).inner) }

func outerArrays(arrays []*inner.Array) []*Array {
	return list.Map(arrays, func(a *inner.Array) *Array { return (*Array)(a) })
}

func innerResults(arrays []*Array, err error) ([]*inner.Array, error) {
	return innerArrays(arrays), err
}
func outerResults(arrays []*inner.Array, err error) ([]*Array, error) {
	return outerArrays(arrays), err
}

func innerArgs(args []any) []any {
	return mapLeaves(args, func(arg any) any {
		switch arg := arg.(type) {
		case *Array:
			return arg.inner()
		case []*Array:
			return list.Map(arg, func(a *Array) any { return a.inner() })
		case *mesh.Mesh:
			return (*innermesh.Mesh)(arg)
		case *mesh.Attr:
			return (*innermesh.Attr)(arg)
		}
		return arg
	})
}

func outerArgs(args []any) []any {
	return mapLeaves(args, func(arg any) any {
		switch arg := arg.(type) {
		case *inner.Array:
			return (*Array)(arg)
		case *innermesh.Mesh:
			return (*mesh.Mesh)(arg)
		case *innermesh.Attr:
			return (*mesh.Attr)(arg)
		}
		return arg
	})
}

// mapLeaves copies the lists and maps among some arguments, with f applied to all else.
func mapLeaves(args []any, f func(any) any) []any {
	var visit func(any) any
	visit = func(arg any) any {
		switch arg := arg.(type) {
		case []any:
			return list.Map(arg, visit)
		case map[string]any:
			fields := make(map[string]any, len(arg))
			for key, field := range arg {
				fields[key] = visit(field)
			}
			return fields
		}
		return f(arg)
	}
	return list.Map(args, visit)
}
