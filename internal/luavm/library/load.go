package library

import (
	"fmt"
	"io"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
)

// stepsPerSourceByte is roughly what compiling costs, in instructions.
const stepsPerSourceByte = 8

// displayName turns the name given to load into the one that messages show.
// Source text is cut to the longest length.
//
//	@model.lua  ->  model.lua
//	return 1    ->  [string "return 1"]
func displayName(name string, longest int) string {
	if strings.HasPrefix(name, "=") || strings.HasPrefix(name, "@") {
		return name[1:]
	}
	shown := name[:min(len(name), longest)]
	if end := strings.IndexAny(shown, "\r\n"); end >= 0 {
		shown = shown[:end]
	}
	if shown != name {
		shown += "..."
	}
	return `[string "` + shown + `"]`
}

func (l *Library) giveCompiled(L *lua.LState, name, source string) int {
	l.machine.Spend(L, stepsPerSourceByte*min(len(source), int(l.machine.Limits().SourceBytes)))
	const inRuntimeErrors, inSyntaxErrors = 43, 63 // how much of the source PUC shows
	shown := displayName(name, inRuntimeErrors)
	chunk, err := l.machine.Load(L, shown, source)
	if err != nil {
		message := displayName(name, inSyntaxErrors) + strings.TrimPrefix(err.Error(), shown)
		return give(L, lua.LNil, lua.LString(message))
	}
	return give(L, chunk)
}

func (l *Library) loadString(L *lua.LState) int {
	source := checkString(L, 1)
	return l.giveCompiled(L, optional(L, 2, checkString, source), source)
}

func (l *Library) load(L *lua.LState) int {
	reader, name := check[*lua.LFunction](L, 1), optional(L, 2, checkString, "=(load)")
	var source strings.Builder
	for int64(source.Len()) <= l.machine.Limits().SourceBytes {
		L.SetTop(0)
		L.Push(reader)
		if thrown := l.machine.PCall(L, 0, nil); thrown != nil {
			return give(L, lua.LNil, thrown)
		}
		piece, ok := machine.AsString(L.Get(1))
		if !ok && L.Get(1) != lua.LNil {
			return give(L, lua.LNil, lua.LString(machine.Where(L, 1)+"reader function must return a string"))
		}
		if piece == "" {
			break
		}
		l.machine.Spend(L, 1)
		source.WriteString(piece)
	}
	return l.giveCompiled(L, name, source.String())
}

func (l *Library) compileStream(L *lua.LState, name string, stream io.Reader) (*lua.LFunction, error) {
	source, err := io.ReadAll(io.LimitReader(stream, l.machine.Limits().SourceBytes+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %s", name, reason(err))
	}
	l.machine.Spend(L, stepsPerSourceByte*len(source))
	return l.machine.LoadFile(L, name, string(source))
}

// compileArgument compiles the file that the first argument names, or standard input.
func (l *Library) compileArgument(L *lua.LState) (*lua.LFunction, error) {
	if L.Get(1) == lua.LNil {
		return l.compileStream(L, "stdin", l.stdin.reader)
	}
	name := checkString(L, 1)
	stream, err := l.openPath(L, name, readOnly)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %s", name, reason(err))
	}
	defer func() { _ = stream.Close() }()
	return l.compileStream(L, name, stream)
}

func (l *Library) loadFile(L *lua.LState) int {
	chunk, err := l.compileArgument(L)
	if err != nil {
		return give(L, lua.LNil, lua.LString(err.Error()))
	}
	return give(L, chunk)
}

func (l *Library) doFile(L *lua.LState) int {
	chunk, err := l.compileArgument(L)
	if err != nil {
		machine.Raise(L, err.Error())
	}
	L.SetTop(0)
	L.Push(chunk)
	L.Call(0, lua.MultRet)
	return L.GetTop()
}
