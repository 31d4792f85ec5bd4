package library

import (
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
)

// builder makes a string whose length is not known beforehand, within the machine's limits.
type builder struct {
	machine  *machine.Machine
	state    *lua.LState
	text     strings.Builder
	reserved int64
}

func (l *Library) newBuilder(L *lua.LState) *builder { return &builder{machine: l.machine, state: L} }

func (b *builder) add(part string) {
	if size := int64(b.text.Len()) + int64(len(part)); size > b.reserved {
		b.reserved = max(size, min(2*b.reserved+64, b.machine.Limits().StringBytes))
		b.machine.ReserveString(b.state, b.reserved)
		b.text.Grow(int(b.reserved) - b.text.Len())
	}
	b.text.WriteString(part)
}

func (b *builder) value() lua.LString { return lua.LString(b.text.String()) }

// Write lets a file be read into b.
func (b *builder) Write(part []byte) (int, error) {
	b.machine.Spend(b.state, stepsPerSystemCall)
	b.add(string(part))
	return len(part), nil
}
