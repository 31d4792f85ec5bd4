package machine

import (
	"errors"
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/luavm/codegen"
	"github.com/tlua/tlua/internal/luavm/syntax"
)

// LoadFile is Load for the text of a file, which may start with a line such as #!/usr/bin/env tlua.
func (m *Machine) LoadFile(L *lua.LState, name, source string) (*lua.LFunction, error) {
	if text, ok := strings.CutPrefix(strings.TrimPrefix(source, byteOrderMark), "#"); ok {
		source = "-- " + text
	}
	return m.Load(L, name, source)
}

const byteOrderMark = "\uFEFF"

// Load compiles a chunk. An error is a *Failure.
func (m *Machine) Load(L *lua.LState, name, source string) (*lua.LFunction, error) {
	proto, err := m.compile(name, source)
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		message := fmt.Sprintf("%s:%v", name, fault)
		return nil, &Failure{Value: lua.LString(message), Message: message, File: name, Line: fault.Line, Cause: fault}
	}
	return L.NewFunctionFromProto(proto), nil
}

func (m *Machine) compile(name, source string) (*lua.FunctionProto, error) {
	if int64(len(source)) > m.limits.SourceBytes {
		message := fmt.Sprintf("chunk is longer than the limit of %d bytes", m.limits.SourceBytes)
		return nil, &syntax.Error{Line: 1, Message: message, Cause: limit.ErrExceeded}
	}
	tree, err := syntax.Parse(strings.TrimPrefix(source, byteOrderMark))
	if err != nil {
		return nil, err
	}
	return codegen.Compile(tree, name, m.helpers)
}
