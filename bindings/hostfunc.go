package bindings

import (
	"context"
	"reflect"
	"slices"
	"strconv"

	"github.com/tlua/tlua/runtime/client"
	lua "github.com/yuin/gopher-lua"
)

// hostFunc is a host's Go function, with its signature taken apart.
type hostFunc struct {
	f reflect.Value
	// params leaves out a context at the start. Rest is the type of any further arguments, or nil.
	params []reflect.Type
	rest   reflect.Type

	takesContext, returnsError bool
}

// hostFunction wraps a Go function, which may take a context first and return an error last.
func (c call) hostFunction(f reflect.Value) *lua.LFunction {
	t := f.Type()
	h := &hostFunc{f: f, params: slices.Collect(t.Ins())}
	h.takesContext = t.NumIn() > 0 && t.In(0) == reflect.TypeFor[context.Context]()
	h.returnsError = t.NumOut() > 0 && t.Out(t.NumOut()-1) == reflect.TypeFor[error]()
	if h.takesContext {
		h.params = h.params[1:]
	}
	for _, param := range h.params {
		if wanted(param, 0) == "" {
			c.fail("Lua cannot pass a %v to a Go %v", param, t)
		}
	}
	if t.IsVariadic() {
		last := len(h.params) - 1
		h.params, h.rest = h.params[:last], h.params[last].Elem()
	}
	fn := c.function("", h.call)
	// One that works on traced tensors is meant to run once for all the iterations of a loop.
	addsOps := slices.ContainsFunc(slices.AppendSeq(slices.Collect(t.Ins()), t.Outs()), holdsArrays)
	if h.answers() && !addsOps {
		c.distrust(fn)
	}
	return fn
}

// answers reports whether Lua gets any result. If not, the function is like print: it runs when its caller is traced,
// and no program depends on it.
func (h *hostFunc) answers() bool {
	if h.returnsError {
		return h.f.Type().NumOut() > 1
	}
	return h.f.Type().NumOut() > 0
}

func (h *hostFunc) call(c call) int {
	c.name = c.machine.CalledAs(c.LState)
	if c.recorder.Recording() && h.answers() {
		c.recorder.GiveUp("it calls the Go function " + c.name)
	}
	results := c.callHost(h.f, h.takesContext, c.hostArguments(h.params, h.rest))
	if h.returnsError {
		last := len(results) - 1
		err, _ := results[last].Interface().(error)
		c.check(err)
		results = results[:last]
	}
	for _, result := range results {
		c.Push(c.fromHost(result.Interface()))
	}
	return len(results)
}

// holdsArrays reports whether a type is made for traced tensors.
func holdsArrays(t reflect.Type) bool {
	if t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	return t == reflect.TypeFor[*client.Array]()
}

// hostArguments converts the arguments. Those beyond params are of type rest, unless that is nil.
func (c call) hostArguments(params []reflect.Type, rest reflect.Type) []reflect.Value {
	if rest == nil && c.GetTop() > len(params) {
		c.fail("got %d arguments, but the function takes %d", c.GetTop(), len(params))
	}
	args := make([]reflect.Value, max(len(params), c.GetTop()))
	for i := range args {
		t := rest
		if i < len(params) {
			t = params[i]
		}
		args[i] = reflect.New(t).Elem()
		c.assign(args[i], c.toGo(c.Get(i+1)), "argument #"+strconv.Itoa(i+1))
	}
	return args
}

// callHost calls f, and raises any panic in it as an error.
func (c call) callHost(f reflect.Value, takesContext bool, args []reflect.Value) []reflect.Value {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case *lua.ApiError: // The host has called a custom op that is written in Lua.
			panic(failure)
		case error:
			c.fail("panic: %w", failure)
		default:
			c.fail("panic: %v", failure)
		}
	}()
	ctx := c.context()
	if c.machine.Lend != nil {
		var takeBack func()
		ctx, takeBack = c.machine.Lend(ctx)
		defer takeBack()
	}
	if takesContext {
		args = slices.Insert(args, 0, reflect.ValueOf(ctx))
	}
	return f.Call(args)
}
