// Package codegen turns a syntax tree into bytecode for gopher-lua's
// interpreter, in place of gopher-lua's own compiler.
//
// The interpreter has no hooks, so what it would get wrong is compiled to something that it can do. A helper is a Go
// function that is called in place of an instruction. A [Probe] is a comparison that lets a tensor answer a condition.
//
// The interpreter discards every register above the results of a call or of
// `...`, so those always go to the top of the registers in use.
package codegen

import (
	"fmt"
	"math"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/bytecode"
	"github.com/tlua/tlua/internal/luavm/peek"
	"github.com/tlua/tlua/internal/luavm/syntax"
)

const (
	maxRegisters = 250
	maxUpvalues  = 255
	maxDepth     = 50_000 // of an expression; the parser does not count a chain such as a+b+c
)

// Helpers are Go functions for the operations that the interpreter gets wrong.
// They become constants of the code, out of any script's reach.
type Helpers struct {
	Concat *lua.LFunction // (operands...) joined
	Length *lua.LFunction // (operand) measured
	Mod    *lua.LFunction // (a, b)
	Pow    *lua.LFunction // (a, b)
	// SignZero(operator, a, b, result) restores the sign of a result of zero.
	// The operator is the code of its character.
	SignZero *lua.LFunction
	// ForBounds(start, limit, step) returns them with strings made numbers.
	ForBounds *lua.LFunction
	// Spread(table, count, values...) stores the values after table[count].
	Spread *lua.LFunction
	// NewProbe returns the constant that asks a userdata a question.
	NewProbe func(Probe) lua.LValue
	// Shortcut, if set, is compared with nil before each GETTABLE and SETTABLE, and each call of Length
	// or Mod. If they differ, it has done that instruction's work.
	Shortcut lua.LValue
}

// chunk is what the functions of one source share.
type chunk struct {
	name          string
	helpers       *Helpers
	registers     map[*syntax.Variable]int
	negativeZeros map[*syntax.Variable]bool // whether each may hold -0
	kinds         map[*syntax.Variable]kinds
	probes        map[Probe]lua.LValue
	tested        map[*syntax.Call]bytecode.Instruction // the mark that follows a call
	depth         int                                   // of the expression being compiled
}

type function struct {
	*chunk
	tree      *syntax.Function
	proto     *lua.FunctionProto
	constants map[any]int
	upvalues  []*syntax.Variable
	locals    []local // in scope; locals[i] is in register i
	scope     *scope
	free      int // the first register not in use
	line      int // of the instructions being emitted
	zeroFixes []zeroFix
}

// Compile returns the code of a parsed chunk, or a *syntax.Error if it passes a limit.
func Compile(tree *syntax.Function, name string, helpers *Helpers) (proto *lua.FunctionProto, err error) {
	defer syntax.Catch(&err)
	c := &chunk{
		name:          name,
		helpers:       helpers,
		registers:     map[*syntax.Variable]int{},
		negativeZeros: map[*syntax.Variable]bool{},
		kinds:         map[*syntax.Variable]kinds{},
		probes:        map[Probe]lua.LValue{},
		tested:        map[*syntax.Call]bytecode.Instruction{},
	}
	return c.compile(tree).proto, nil
}

func (c *chunk) compile(tree *syntax.Function) *function {
	proto := &lua.FunctionProto{
		SourceName:      c.name,
		LineDefined:     tree.Line,
		LastLineDefined: tree.LastLine,
		NumParameters:   uint8(len(tree.Params)),
	}
	f := &function{chunk: c, tree: tree, proto: proto, constants: map[any]int{}, line: max(tree.Line, 1)}
	if c.helpers.Shortcut != nil { // Only the first constants can be operands.
		f.constant(c.helpers.Shortcut)
		f.constant(lua.LNil)
	}
	f.enter()
	f.reserve(len(tree.Params))
	f.activate(tree.Params...)
	if tree.IsVararg {
		proto.IsVarArg = lua.VarArgIsVarArg
	}
	if tree.Arg != nil {
		f.reserve(1)
		f.activate(tree.Arg)
		if !tree.UsesVararg {
			proto.IsVarArg |= lua.VarArgHasArg | lua.VarArgNeedsArg
		}
	}
	f.statements(tree.Body, true)
	f.line = max(f.line, tree.LastLine)
	f.emit(lua.OP_RETURN, 0, 1, 0)
	f.forget()
	f.emitZeroFixes()
	mergeMoves(proto.Code)
	proto.NumUpvalues = uint8(len(f.upvalues))
	peek.IndexStrings(proto)
	return f
}

// mergeMoves lets one dispatch run a series of moves. The later ones stay
// whole, so a jump may still land among them.
func mergeMoves(code []uint32) {
	following := 0
	for pc := len(code) - 1; pc >= 0; pc-- {
		i := bytecode.Instruction(code[pc])
		if i.Op() != lua.OP_MOVE || i.A() == bytecode.NoRegister {
			following = 0
			continue
		}
		if following > 0 {
			code[pc] = uint32(bytecode.ABC(lua.OP_MOVEN, i.A(), i.B(), min(following, bytecode.MaxB)))
		}
		following++
	}
}

func (f *function) fail(format string, args ...any) {
	panic(&syntax.Error{Line: f.line, Message: fmt.Sprintf(format, args...)})
}

func (f *function) pc() int { return len(f.proto.Code) }

func (f *function) add(i bytecode.Instruction) int {
	f.proto.Code = append(f.proto.Code, uint32(i))
	f.proto.DbgSourcePositions = append(f.proto.DbgSourcePositions, f.line)
	return f.pc() - 1
}

func (f *function) emit(op, a, b, c int) int { return f.add(bytecode.ABC(op, a, b, c)) }

// offerShortcut lets [Helpers].Shortcut stand in for the next instruction.
func (f *function) offerShortcut() {
	if shortcut := f.helpers.Shortcut; shortcut != nil {
		f.emit(lua.OP_EQ, 1, f.constantOperand(shortcut), f.constantOperand(lua.LNil))
	}
}

func (f *function) emitWide(op, a, bx int) {
	if bx > bytecode.MaxBx {
		f.fail("function has more than %d constants or inner functions", bytecode.MaxBx)
	}
	f.add(bytecode.ABx(op, a, bx))
}

// jump emits a jump for aim or land to complete.
func (f *function) jump() int { return f.emit(lua.OP_JMP, 0, 0, 0) }

// patchJumps has jumps lead to the instruction at target.
func (f *function) patchJumps(target int, jumps ...int) {
	for _, pc := range jumps {
		distance := target - pc - 1
		if distance > bytecode.MaxJump || distance < -bytecode.MaxJump {
			f.fail("control structure too long")
		}
		i := bytecode.Instruction(f.proto.Code[pc])
		f.proto.Code[pc] = uint32(bytecode.ABx(i.Op(), i.A(), distance+bytecode.MaxJump))
	}
}

// patchToHere aims jumps at the next instruction.
func (f *function) patchToHere(jumps ...int) { f.patchJumps(f.pc(), jumps...) }

// reserve takes n registers and returns the first.
func (f *function) reserve(n int) int {
	f.free += n
	if f.free > maxRegisters {
		f.fail("function or expression too complex")
	}
	// A tail call drops the callee's last register, so there is one to spare.
	f.proto.NumUsedRegisters = max(f.proto.NumUsedRegisters, uint8(f.free+1))
	return f.free - n
}

// constant returns the index of a value among the function's constants.
func (f *function) constant(value lua.LValue) int {
	var key any = value
	if x, ok := value.(lua.LNumber); ok {
		key = math.Float64bits(float64(x)) // keeps 0 and -0 apart
	}
	index, ok := f.constants[key]
	if !ok {
		index = len(f.proto.Constants)
		f.constants[key] = index
		f.proto.Constants = append(f.proto.Constants, value)
	}
	return index
}

// upvalue returns the index of an outer function's variable among this one's upvalues.
func (f *function) upvalue(v *syntax.Variable) int {
	for i, known := range f.upvalues {
		if known == v {
			return i
		}
	}
	if len(f.upvalues) == maxUpvalues {
		f.fail("function has more than %d upvalues", maxUpvalues)
	}
	f.upvalues = append(f.upvalues, v)
	f.proto.DbgUpvalues = append(f.proto.DbgUpvalues, v.Name)
	return len(f.upvalues) - 1
}

// closure is followed by one entry for each upvalue, which says where the closure finds it.
func (f *function) closure(tree *syntax.Function, dest int) {
	inner := f.compile(tree)
	f.emitWide(lua.OP_CLOSURE, dest, len(f.proto.FunctionPrototypes))
	f.proto.FunctionPrototypes = append(f.proto.FunctionPrototypes, inner.proto)
	for _, v := range inner.upvalues {
		f.variable(v, bytecode.NoRegister)
	}
}
