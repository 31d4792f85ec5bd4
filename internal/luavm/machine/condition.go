package machine

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/bytecode"
	"github.com/tlua/tlua/internal/luavm/codegen"
	"github.com/tlua/tlua/internal/luavm/peek"
)

// Lua takes every userdata as true, and as unequal to every number and boolean. A class such as the tensors
// may decide both for itself.
//
// Beside each test of a value that might be of such a class, the compiler compares the value with a probe:
// a userdata that has the class's own __eq. For any other value that comparison is one cheap instruction, and
// false. For one of the class, the interpreter calls the __eq, which sees the probe and answers its question.

// DefineConditions has the userdata with a metatable decide their own truth and equality.
//
// isTrue(x, strict) gives the boolean that x stands for, or nil if x is true only as any object is. It is strict
// where x cannot be an optional value that is tested for being there, as in a comparator.
// equals(x, other) gives a boolean for a number, a boolean, or another
// userdata of such a class. Either may raise an error.
func DefineConditions(metatable *lua.LTable, isTrue, equals *lua.LFunction) {
	metatable.RawSetString("__eq", sharedEqual)
	metatable.RawSetString("__istrue", isTrue)
	metatable.RawSetString("__equals", equals)
}

// sharedEqual and probeMetatable never change, so a chunk may be compiled before any class is defined.
var (
	sharedEqual    = helper(equal)
	probeMetatable = func() *lua.LTable {
		metatable := &lua.LTable{Metatable: lua.LNil}
		metatable.RawSetString("__eq", sharedEqual)
		return metatable
	}()
)

func newProbe(question codegen.Probe) lua.LValue {
	return &lua.LUserData{Value: question, Metatable: probeMetatable}
}

func equal(L *lua.LState) int {
	x, other := L.Get(1), L.Get(2)
	if probe, ok := L.CheckUserData(2).Value.(codegen.Probe); ok {
		L.Push(lua.LBool(answer(L, x, probe)))
	} else {
		L.Push(Call1(L, L.GetMetaField(x, "__equals"), x, other))
	}
	return 1
}

func answer(L *lua.LState, x lua.LValue, probe codegen.Probe) bool {
	if probe.Question == codegen.IsFalse {
		return !IsTrue(L, x)
	}
	other := runningOperand(L, peek.Top(L).Parent, probe.Operand)
	if probe.Question == codegen.IsFalseChoice {
		if ownTruth(L, other, false) == lua.LTrue && !IsTrue(L, x) {
			Errorf(L, "`c and x or y` is ambiguous when c is a true %s and x a false one; "+
				"choose with if and else, or write x:item() for logic", L.GetMetaField(x, "__name"))
		}
		return false
	}
	isComparable := other.Type() == lua.LTNumber || other.Type() == lua.LTBool
	return isComparable && Call1(L, L.GetMetaField(x, "__equals"), x, other) == lua.LTrue
}

// IsTrue reports whether `if v then` takes its first branch. It may raise an error.
func IsTrue(L *lua.LState, v lua.LValue) bool {
	return lua.LVAsBool(v) && ownTruth(L, v, false) != lua.LFalse
}

// IsTrueAnswer is IsTrue for the answer to a question, such as a comparator's. See [DefineConditions].
func IsTrueAnswer(L *lua.LState, v lua.LValue) bool {
	return lua.LVAsBool(v) && ownTruth(L, v, true) != lua.LFalse
}

// ownTruth returns the boolean that a userdata stands for, or else nil.
func ownTruth(L *lua.LState, v lua.LValue, strict lua.LBool) lua.LValue {
	if _, ok := v.(*lua.LUserData); ok {
		if isTrue := L.GetMetaField(v, "__istrue"); isTrue != lua.LNil {
			return Call1(L, isTrue, v, strict)
		}
	}
	return lua.LNil
}

// ResultIsCondition reports whether the result of the running Go function goes straight into a condition:
//
//	if f() then              yes
//	if g() then              yes, where g ends in `return f()`
//	local x = f() or y       yes
//	local x = g() or y       no: g may be a loader, which gives a value or nil
//	local x = f() if x then  no
func ResultIsCondition(L *lua.LState) bool {
	caller := peek.Top(L).Parent
	returnedAtOnce := isRunning(caller, lua.OP_TAILCALL)
	if returnedAtOnce {
		caller = caller.Parent
	}
	if !isRunning(caller, lua.OP_CALL) {
		return false
	}
	next := bytecode.Instruction(caller.Fn.Proto.Code[caller.Pc])
	return next == bytecode.OnlyTested || next == bytecode.TestedAndKept && !returnedAtOnce
}

func isRunning(frame *peek.Frame, op int) bool {
	return frame != nil && !frame.Fn.IsG && running(frame).Op() == op
}

// AdaptHostLibrary has assert and table.sort, on a host's own state, go by [IsTrue] as ours do.
func (m *Machine) AdaptHostLibrary(L *lua.LState) {
	if !m.hostsOwn {
		return
	}
	changeArguments(L.G.Global, "assert", func(L *lua.LState) {
		if ownTruth(L, L.Get(1), false) == lua.LFalse {
			L.Replace(1, lua.LFalse)
		}
	})
	tableModule, ok := L.G.Global.RawGetString("table").(*lua.LTable)
	if !ok {
		return
	}
	changeArguments(tableModule, "sort", func(L *lua.LState) {
		if less, ok := L.Get(2).(*lua.LFunction); ok {
			L.Replace(2, L.NewFunction(func(L *lua.LState) int {
				L.Push(lua.LBool(IsTrueAnswer(L, Call1(L, less, L.Get(1), L.Get(2)))))
				return 1
			}))
		}
	})
}

// changeArguments has a Go function of a module, if it is there, run after change.
func changeArguments(module *lua.LTable, name string, change func(*lua.LState)) {
	original, ok := module.RawGetString(name).(*lua.LFunction)
	if !ok || !original.IsG {
		return
	}
	changed := *original
	changed.GFunction = func(L *lua.LState) int {
		change(L)
		return original.GFunction(L)
	}
	module.RawSetString(name, &changed)
}
