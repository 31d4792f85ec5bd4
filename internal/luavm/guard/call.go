package guard

import (
	"cmp"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
)

// call notes what calling a value reads and writes in Go. Lua code is seen as it runs. The site may be nil.
func (r *Recording) call(s *site, callee lua.LValue, args []lua.LValue) {
	fn, ok := callee.(*lua.LFunction)
	if !ok {
		r.operate("__call", callee)
		return
	}
	if !fn.IsG {
		return
	}
	if event, isHelper := machine.Operator(fn); isHelper {
		if event == "__len" {
			r.measure(s, args[0])
		} else if event != "" {
			r.operate(lua.LString(event), args...)
		}
		return
	}
	switch note, isBuiltin := r.builtins[fn]; {
	case isBuiltin:
		note(builtinCall{r, s, fn, args})
	case fn.Env == r.trusted:
		for index := range fn.Upvalues { // A wrapper keeps there the function that it wraps.
			r.read(r.variable(fn, index))
		}
	case r.isOutside(fn) && s != nil && s.dropsResults():
		r.giveUp("it calls " + cmp.Or(r.nameOf(fn), "a Go function"))
	case r.isOutside(fn):
		r.noteImpure("it calls " + cmp.Or(r.nameOf(fn), "a Go function") + ", which may answer differently each time")
	default:
		r.callOwn(fn, args)
	}
}

// callOwn notes a Go function that a standard one has handed to the call, such as an iterator.
func (r *Recording) callOwn(fn *lua.LFunction, args []lua.LValue) {
	if len(fn.Upvalues) > 0 { // It may come from coroutine.wrap.
		r.resume(fn.Upvalues[0].Value())
	}
	if len(args) == 2 && args[0].Type() == lua.LTTable { // It may come from ipairs.
		if previous, ok := args[1].(lua.LNumber); ok {
			r.read(fieldOf(args[0], previous+1))
		}
	}
}

// resume notes that a value, if it is a coroutine, is about to run.
func (r *Recording) resume(v lua.LValue) {
	thread, ok := v.(*lua.LState)
	if !ok {
		return
	}
	if r.isOutside(thread) {
		r.noteImpure("it uses the coroutine " + r.nameOf(thread) + ", which goes on from where it was")
	}
	r.machine.Hook(thread)
}
