package machine

import (
	"cmp"
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/bytecode"
	"github.com/tlua/tlua/internal/luavm/peek"
)

// running returns the instruction that a Lua frame is in the middle of.
func running(frame *peek.Frame) bytecode.Instruction {
	return bytecode.Instruction(frame.Fn.Proto.Code[max(frame.Pc-1, 0)])
}

// runningOperand returns the value of an operand in a Lua frame of L.
func runningOperand(L *lua.LState, frame *peek.Frame, operand int) lua.LValue {
	registers := peek.ValuesOf(L).Array[frame.LocalBase:]
	return cmp.Or(operandValue(frame.Fn.Proto, registers, operand), lua.LNil) // Those above the top are Go's nil.
}

// Line returns the line that a Lua frame is running.
func Line(frame *peek.Frame) int {
	return frame.Fn.Proto.DbgSourcePositions[max(frame.Pc-1, 0)]
}

// Level returns the frame at a stack level, as debug.getinfo counts them. The frame
// is nil for a call that a tail call replaced; ok is false past the outermost.
func Level(L *lua.LState, level int) (frame *peek.Frame, ok bool) {
	for frame = peek.Top(L); frame != nil && level >= 0; frame = frame.Parent {
		switch {
		case isHelper(frame): // Our compiler added this call in place of an instruction, so scripts do not count it.
		case level == 0:
			return frame, true
		case level <= frame.TailCall:
			return nil, true
		default:
			level -= 1 + frame.TailCall
		}
	}
	return nil, false
}

// Where returns "file:line: " for a level that runs Lua, or else "".
func Where(L *lua.LState, level int) string {
	frame, _ := Level(L, level)
	if frame == nil || frame.Fn.IsG {
		return ""
	}
	return fmt.Sprintf("%s:%d: ", frame.Fn.Proto.SourceName, Line(frame))
}

// Caller returns the position of the innermost Lua frame, in L or the threads
// that resumed it, whose chunk skip does not reject; failing that, of the
// innermost Lua frame. Skip may be nil.
func Caller(L *lua.LState, skip func(source string) bool) (file string, line int) {
	for thread := L; thread != nil; thread = thread.Parent {
		for frame := peek.Top(thread); frame != nil; frame = frame.Parent {
			if frame.Fn.IsG {
				continue
			}
			source := frame.Fn.Proto.SourceName
			if skip == nil || !skip(source) {
				return source, Line(frame)
			}
			if line == 0 {
				file, line = source, Line(frame)
			}
		}
	}
	return file, line
}

func innermostPosition(L *lua.LState) string {
	if file, line := Caller(L, nil); line > 0 {
		return fmt.Sprintf("%s:%d: ", file, line)
	}
	return ""
}

// CalledAs returns how the caller of frame named the function: see bytecode.Origin.
func CalledAs(frame *peek.Frame) (kind, name string) {
	caller := frame.Parent
	if caller == nil || caller.Fn.IsG || frame.TailCall > 0 {
		return "", ""
	}
	if i := running(caller); i.IsCall() || i.Op() == lua.OP_TFORLOOP {
		return bytecode.Origin(caller.Fn.Proto, caller.Pc-1, i.A())
	}
	return "", ""
}

// CalledAs returns the name by which the running function was called, or "".
func (*Machine) CalledAs(L *lua.LState) string {
	_, name := CalledAs(peek.Top(L))
	return name
}

// Traceback lists the calls of L from a level outward. It leaves out the middle of a deep stack.
func Traceback(L *lua.LState, level int) string {
	const atEachEnd = 11
	var frames []*peek.Frame
	for frame := peek.Top(L); frame != nil; frame = frame.Parent {
		if isHelper(frame) {
			continue
		}
		if level <= 0 {
			frames = append(frames, frame)
		}
		level -= 1 + frame.TailCall
	}
	lines := []string{"stack traceback:"}
	for i, frame := range frames {
		switch {
		case i < atEachEnd || i >= len(frames)-atEachEnd:
			lines = append(lines, describe(frame))
			if frame.TailCall > 0 {
				lines = append(lines, "(tail call): ?")
			}
		case i == atEachEnd:
			lines = append(lines, "...")
		}
	}
	return strings.Join(lines, "\n\t")
}

// describe returns the line of a traceback for one frame.
func describe(frame *peek.Frame) string {
	proto, position := frame.Fn.Proto, "[C]"
	if !frame.Fn.IsG {
		position = fmt.Sprintf("%s:%d", proto.SourceName, Line(frame))
	}
	_, name := CalledAs(frame)
	switch {
	case name != "":
		return fmt.Sprintf("%s: in function '%s'", position, name)
	case frame.Fn.IsG:
		return position + ": ?"
	case proto.LineDefined == 0:
		return position + ": in main chunk"
	}
	return fmt.Sprintf("%s: in function <%s:%d>", position, proto.SourceName, proto.LineDefined)
}
