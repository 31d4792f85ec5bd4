// Package peek reaches the few unexported fields of gopher-lua that a correct
// Lua needs. Fields are found by name and their types are checked, so a
// gopher-lua that has changed them is refused instead of corrupted.
package peek

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"unsafe"

	lua "github.com/yuin/gopher-lua"
)

// Frame is gopher-lua's record of one running call.
type Frame struct {
	Idx        int // depth in its thread, from 0
	Fn         *lua.LFunction
	Parent     *Frame
	Pc         int // of the next instruction
	Base       int
	LocalBase  int
	ReturnBase int
	NArgs      int
	NRet       int
	TailCall   int // how many calls this one has replaced
}

// Values is the start of gopher-lua's stack of values.
type Values struct {
	Array []lua.LValue
	Top   int
}

// Table is an LTable, under gopher-lua's names for its fields.
type Table struct {
	Metatable lua.LValue
	Array     []lua.LValue              // t[1], t[2] and so on, with LNil in the holes
	Dict      map[lua.LValue]lua.LValue // the values of other keys, but for strings
	Strdict   map[string]lua.LValue
	Keys      []lua.LValue       // those of the two maps, in order
	K2i       map[lua.LValue]int // the position of each key in Keys
}

var (
	valueStack      = find[lua.LState]("reg", "*lua.registry")
	currentFrame    = find[lua.LState]("currentFrame", "*lua.callFrame")
	frameStack      = find[lua.LState]("stack", "lua.callFrameStack")
	openUpvalues    = find[lua.LState]("uvcache", "*lua.Upvalue")
	hasErrorFunc    = find[lua.LState]("hasErrorFunc", "bool")
	mainLoop        = find[lua.LState]("mainLoop", "func(*lua.LState, *lua.callFrame)")
	upvalueNext     = find[lua.Upvalue]("next", "*lua.Upvalue")
	upvalueIndex    = find[lua.Upvalue]("index", "int")
	typeMetatables  = find[lua.Global]("builtinMts", "map[int]lua.LValue")
	stringConstants = find[lua.FunctionProto]("stringConstants", "[]string")
)

// Check reports whether gopher-lua has the fields that this package expects. If not, nothing else
// here may be called.
func Check() error { return check() }

var check = sync.OnceValue(compare)

func compare() error {
	if len(missing) == 0 {
		missing = differences(reflect.TypeFor[Frame](), currentFrame.Type.Elem())
		missing = append(missing, differences(reflect.TypeFor[Values](), valueStack.Type.Elem())...)
		missing = append(missing, differences(reflect.TypeFor[Table](), reflect.TypeFor[lua.LTable]())...)
	}
	if len(missing) > 0 {
		return fmt.Errorf("tlua needs the internals of github.com/yuin/gopher-lua v1.1.2, "+
			"and the version in this program has changed %s; "+
			"select v1.1.2 with a replace directive in go.mod", strings.Join(missing, ", "))
	}
	return nil
}

// differences names the fields of ours that theirs does not have in the same place.
func differences(ours, theirs reflect.Type) (names []string) {
	for field := range ours.Fields() {
		twin, ok := theirs.FieldByNameFunc(func(name string) bool { return strings.EqualFold(name, field.Name) })
		if !ok || twin.Offset != field.Offset || twin.Type.Kind() != field.Type.Kind() {
			names = append(names, theirs.String()+"."+field.Name)
		}
	}
	return names
}

// missing names the fields that gopher-lua lacks.
var missing []string

// find looks up a field of Owner, and notes it as missing unless it has the given type.
func find[Owner any](name, typeName string) reflect.StructField {
	owner := reflect.TypeFor[Owner]()
	field, ok := owner.FieldByName(name)
	if !ok || field.Type.String() != typeName {
		missing = append(missing, owner.String()+"."+name)
	}
	return field
}

func at[Field, Owner any](owner *Owner, offset uintptr) *Field {
	return (*Field)(unsafe.Add(unsafe.Pointer(owner), offset))
}

// Top returns the innermost frame of L, or nil when it runs nothing.
func Top(L *lua.LState) *Frame {
	return *at[*Frame](L, currentFrame.Offset)
}

// KeepUpvalues stops an error from closing every upvalue of L, those of the
// functions that survive it included. LState.PCall undoes this.
func KeepUpvalues(L *lua.LState) {
	*at[bool](L, hasErrorFunc.Offset) = true
}

// CloseUpvalues detaches closures from the stack slots at and above base.
func CloseUpvalues(L *lua.LState, base int) {
	// The list is sorted by slot.
	link := at[*lua.Upvalue](L, openUpvalues.Offset)
	for *link != nil && *at[int](*link, upvalueIndex.Offset) < base {
		link = at[*lua.Upvalue](*link, upvalueNext.Offset)
	}
	for up := *link; up != nil; up = *at[*lua.Upvalue](up, upvalueNext.Offset) {
		up.Close()
	}
	*link = nil
}

// Unwind abandons the calls above frame (all, if it is nil) and leaves frame
// with its first keep values.
func Unwind(L *lua.LState, frame *Frame, keep int) {
	base, depth := 0, 0
	if frame != nil {
		base, depth = frame.LocalBase, frame.Idx+1
	}
	CloseUpvalues(L, base+keep)
	stack := frameStackOf(L)
	// SetSp(Sp()) loses a whole segment when the last one is exactly full.
	if stack.Sp() > depth {
		stack.SetSp(depth)
	}
	*at[*Frame](L, currentFrame.Offset) = frame
	L.SetTop(keep)
}

// callStack is the part of gopher-lua's stack of frames that Unwind needs.
type callStack interface {
	Sp() int // the number of frames
	SetSp(int)
}

func frameStackOf(L *lua.LState) callStack {
	field := reflect.NewAt(frameStack.Type, unsafe.Add(unsafe.Pointer(L), frameStack.Offset))
	return field.Elem().Interface().(callStack)
}

// Continue runs a suspended thread until it yields or returns.
func Continue(thread *lua.LState) {
	(*at[func(*lua.LState, *Frame)](thread, mainLoop.Offset))(thread, nil)
}

// TableOf returns the fields of t.
func TableOf(t *lua.LTable) *Table { return (*Table)(unsafe.Pointer(t)) }

// TypeMetatables returns the metatable of each type, such as strings, that has one for all its values.
func TypeMetatables(L *lua.LState) *map[int]lua.LValue {
	return at[map[int]lua.LValue](L.G, typeMetatables.Offset)
}

// ValuesOf returns the stack of values of L.
func ValuesOf(L *lua.LState) *Values { return *at[*Values](L, valueStack.Offset) }

// Stack returns the values of all the calls of L. Some may be nil.
func Stack(L *lua.LState) []lua.LValue {
	values := ValuesOf(L)
	top := values.Top
	if frame := Top(L); frame != nil && !frame.Fn.IsG { // A call's results leave top below its caller's registers.
		top = max(top, frame.LocalBase+int(frame.Fn.Proto.NumUsedRegisters))
	}
	return values.Array[:min(top, len(values.Array))]
}

// IndexStrings fills in the copy of proto's string constants that the
// interpreter reads names from.
func IndexStrings(proto *lua.FunctionProto) {
	names := make([]string, len(proto.Constants))
	for i, constant := range proto.Constants {
		if s, ok := constant.(lua.LString); ok {
			names[i] = string(s)
		}
	}
	*at[[]string](proto, stringConstants.Offset) = names
}
