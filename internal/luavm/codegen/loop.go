package codegen

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/syntax"
)

// loop runs emit in a scope that break leaves.
func (f *function) loop(emit func()) {
	loop := f.enter()
	loop.isLoop = true
	emit()
	f.forget()
	f.patchToHere(loop.breaks...)
}

func (f *function) while(a *syntax.While) {
	f.loop(func() {
		start := f.pc()
		exits := f.jumpIf(a.Condition, false)
		f.block(a.Body)
		f.patchJumps(start, f.jump())
		f.patchToHere(exits...)
	})
}

// repeat keeps the locals of the body in scope for the condition, and so closes them on both ways out of it.
func (f *function) repeat(a *syntax.Repeat) {
	f.loop(func() {
		start, base := f.pc(), len(f.locals)
		f.statements(a.Body, false)
		if !f.capturesFrom(base) {
			f.patchJumps(start, f.jumpIf(a.Condition, false)...)
			return
		}
		exits := f.jumpIf(a.Condition, true)
		f.closeFrom(base)
		f.patchJumps(start, f.jump())
		f.patchToHere(exits...)
		f.closeFrom(base)
	})
}

// activateHidden names the registers that hold the state of a loop, as debug.getlocal shows them.
func (f *function) activateHidden(names ...string) {
	for _, name := range names {
		f.activate(&syntax.Variable{Name: name})
	}
}

func (f *function) numericFor(a *syntax.NumericFor) {
	f.loop(func() {
		base, line := f.free, f.line
		if slices.ContainsFunc(a.Bounds, mayBeString) {
			f.pushConstant(f.helpers.ForBounds)
			f.pushExactly(a.Bounds, 3)
			f.finishCall(lua.OP_CALL, base, 3, 3)
		} else {
			f.pushExactly(a.Bounds, 3)
		}
		f.activateHidden("(for index)", "(for limit)", "(for step)")
		f.line = line
		prepare := f.emit(lua.OP_FORPREP, base, 0, 0)
		f.block(a.Body, a.Variable)
		f.patchToHere(prepare)
		f.line = line
		f.patchJumps(prepare+1, f.emit(lua.OP_FORLOOP, base, 0, 0))
	})
}

func mayBeString(e syntax.Expr) bool {
	switch e := e.(type) {
	case *syntax.Constant:
		return isString(e)
	case *syntax.Binary:
		return !e.IsArithmetic()
	case *syntax.Unary:
		return false
	}
	return true
}

func (f *function) genericFor(a *syntax.GenericFor) {
	f.loop(func() {
		base, line := f.free, f.line
		f.pushExactly(a.Values, 3)
		f.activateHidden("(for generator)", "(for state)", "(for control)")
		enter := f.jump()
		f.block(a.Body, a.Variables...)
		f.patchToHere(enter)
		f.line = line
		f.emit(lua.OP_TFORLOOP, base, 0, len(a.Variables))
		f.patchJumps(enter+1, f.jump())
	})
}
