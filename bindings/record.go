package bindings

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/guard"
	"github.com/tlua/tlua/runtime/client"
)

// A traced function runs once, where the program that it makes may run many times or never. Unlike jit, the
// transforms here cannot trace again, so they refuse what would need that.

// record calls f, and has inspect look at what it has read and written. It is a dry run: a variable
// that it both uses and sets to a traced tensor gets its value back, since that tensor will never have one.
func (c call) record(f lua.LValue, args []lua.LValue, inspect func(*guard.Recording)) []lua.LValue {
	if c.inOwnCode {
		return c.invoke(f, args...)
	}
	roots := describeArguments(nil, []lua.LValue{f}, c.gather(args...)).roots
	recording := c.recorder.Start(c.thread, roots)
	defer recording.UndoWhere(isTraced)
	defer recording.Stop()
	recording.Enter(nil)
	results := c.invoke(f, args...)
	inspect(recording)
	return results
}

func isTraced(v lua.LValue) bool {
	a, ok := is[*client.Array](v)
	return ok && a.Traced()
}

// liftDryRun is lift for a transform that only traces a function, and leaves the script's tensors as they are.
func (c call) liftDryRun(f lua.LValue, in forest, out *forest) client.Func {
	return func(arrays []*client.Array) ([]*client.Array, error) {
		*out = c.gather(c.record(f, c.with(in, arrays), func(*guard.Recording) {})...)
		return out.arrays, nil
	}
}

// invokeForAll calls a function whose one trace stands for many runs, such as the body of a loop. It fails if a
// second call might do something else. Runs names them, as in "iterations".
func (c call) invokeForAll(runs string, f lua.LValue, args ...lua.LValue) []lua.LValue {
	return c.record(f, args, func(recording *guard.Recording) {
		if impure := recording.Impure(); impure != "" {
			c.fail("the function is traced once for all %s, but %s; pass the values in as a tensor, "+
				"or draw them with tl.random", runs, impure)
		}
		if name := recording.ChangedState(); name != "" {
			c.fail("the function is traced once for all %s, but it both uses and changes %s; "+
				"pass that in as a tensor, and return its new value", runs, name)
		}
	})
}

// invokeBranch calls a function that is traced whether or not it is going to run.
func (c call) invokeBranch(f lua.LValue, args ...lua.LValue) []lua.LValue {
	return c.record(f, args, func(recording *guard.Recording) {
		if name := recording.ChangedState(); name != "" {
			c.fail("both branches are traced, but one uses and changes %s; return its new value instead", name)
		}
	})
}
