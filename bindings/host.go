package bindings

import (
	"context"
	"fmt"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/runtime/client"
)

// Set makes a global of a Go value: nil, a bool, a number, a string or []byte, a *tensor.Tensor, a tensor.DType,
// an image.Image, a gonum matrix, a slice, array or map of such, a function of such, or anything that [Module.Run] has
// returned. A tensor's memory is shared, and all else is copied.
func (m *Module) Set(name string, value any) error {
	return m.protect(context.Background(), name, func(c call) {
		c.machine.BeforeChange(c.G.Global)
		c.G.Global.RawSetString(name, c.fromHost(value))
	})
}

// Run calls a Lua function, with arguments as [Module.Set] takes them. Its results are nil, bool,
// float64, string, *tensor.Tensor, []any, map[string]any, *mesh.Mesh, *mesh.Attr and *report.Report.
// Anything else is a handle that only this module takes back. An error is an [*Error] or an [*ExitError].
func (m *Module) Run(ctx context.Context, f lua.LValue, args ...any) (results []any, err error) {
	err = m.protect(ctx, "", func(c call) {
		returned := c.invoke(f, list.Map(args, c.fromHost)...)
		results = list.Map(returned, c.toHost)
	})
	return results, err
}

// Compile traces a Lua function on arguments like the examples, for the backend that they would
// run on. The executable takes the tensors of the arguments and returns those of the results, each
// in tree order. All else about the arguments is fixed. Sharded results are gathered.
func (m *Module) Compile(ctx context.Context, f lua.LValue, examples ...any) (e *client.Executable, err error) {
	err = m.protect(ctx, "compile", func(c call) {
		in := c.gather(list.Map(examples, c.fromHost)...)
		// A host gives and gets plain tensors, even where a plan would lay the arguments out.
		whole := func(a *client.Array) *client.Array { return c.callOp("unshard", a) }
		onPlainTensors := func(arrays []*client.Array) ([]*client.Array, error) {
			args := c.with(in, list.Map(arrays, whole))
			results := c.gather(c.invokeForAll("runs", f, args...)...).arrays
			if len(results) == 0 {
				c.fail("the function returns no tensor")
			}
			return list.Map(results, whole), nil
		}
		comp, err := c.client.Trace(onPlainTensors, in.arrays...)
		c.check(err)
		e, err = comp.Compile(c.context())
		c.check(err)
	})
	return e, err
}

// protect runs Go code that may raise Lua errors.
func (m *Module) protect(ctx context.Context, name string, body func(c call)) error {
	err := m.try(ctx, name, body)
	raised, isLuaError := err.(*luavm.Error)
	if !isLuaError || raised.Value.Type() == lua.LTString {
		return forHost(err)
	}
	failure := forHost(err).(*Error)
	failure.Value = nil
	_ = m.try(ctx, name, func(c call) { failure.Value = c.toHost(raised.Value) }) // The first error matters more.
	return failure
}

func (m *Module) try(ctx context.Context, name string, body func(c call)) error {
	_, err := luavm.Call(ctx, m.machine, m.function(name, func(c call) int {
		body(c)
		return 0
	}))
	return err
}

// handle stands in Go for a Lua value that has no counterpart there.
type handle struct {
	owner *Module
	value lua.LValue
	// isFromSetup says that it was made before any snapshot, which cannot have found what only the host holds.
	isFromSetup bool
}

func (h handle) String() string { return fmt.Sprintf("a Lua %s", h.value.Type()) }
