package library

import (
	"bufio"
	"errors"
	"io"
	"math"
	"strings"
	"syscall"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
	"github.com/tlua/tlua/internal/luavm/number"
)

// read serves the formats from argument first on, up to the first that finds nothing.
func (l *Library) read(L *lua.LState, f *file, first int) int {
	if f.reader == nil {
		return giveStatus(L, "", syscall.EBADF)
	}
	if L.GetTop() < first {
		L.Push(lua.LString("*l"))
	}
	last := L.GetTop()
	for n := first; n <= last; n++ {
		value, err := l.readFormat(L, f.reader, n)
		if err != nil {
			return giveStatus(L, "", err)
		}
		L.Push(value)
		if value == lua.LNil {
			break
		}
	}
	return L.GetTop() - last
}

// readFormat reads what the n-th argument asks for: a count of bytes, "*n", "*l" or "*a".
func (l *Library) readFormat(L *lua.LState, reader *bufio.Reader, n int) (lua.LValue, error) {
	if L.Get(n).Type() == lua.LTNumber {
		if _, err := reader.Peek(1); err != nil {
			return lua.LNil, unlessEOF(err)
		}
		return l.readBytes(L, reader, checkInt(L, n))
	}
	format, _ := machine.AsString(L.Get(n))
	switch {
	case strings.HasPrefix(format, "*n"):
		return readNumber(reader)
	case strings.HasPrefix(format, "*l"):
		return l.readLine(L, reader)
	case strings.HasPrefix(format, "*a"):
		return l.readBytes(L, reader, math.MaxInt)
	case strings.HasPrefix(format, "*"):
		badArgument(L, n, "invalid format")
	}
	badArgument(L, n, "invalid option")
	return nil, nil
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (l *Library) readBytes(L *lua.LState, reader io.Reader, count int) (lua.LValue, error) {
	out := l.newBuilder(L)
	_, err := io.CopyN(out, reader, int64(count))
	return out.value(), unlessEOF(err)
}

func (l *Library) readLine(L *lua.LState, reader *bufio.Reader) (lua.LValue, error) {
	line := l.newBuilder(L)
	for {
		part, err := reader.ReadSlice('\n')
		line.add(strings.TrimSuffix(string(part), "\n"))
		switch {
		case errors.Is(err, bufio.ErrBufferFull): // The line goes on.
		case err != nil && line.value() == "":
			return lua.LNil, unlessEOF(err)
		default:
			return line.value(), unlessEOF(err)
		}
	}
}

// readNumber takes characters for as long as they could still become a number.
func readNumber(reader *bufio.Reader) (lua.LValue, error) {
	const longest = 200
	var text string
	for len(text) < longest {
		ahead, err := reader.Peek(1)
		if unlessEOF(err) != nil {
			return lua.LNil, err
		}
		longer := strings.TrimLeft(text+string(ahead), number.Space)
		_, mayBecomeNumber := number.Parse(longer + "0") // as "-" and "1e" may
		if err != nil || !mayBecomeNumber {
			break
		}
		text = longer
		_, _ = reader.Discard(1) // it is in the buffer
	}
	if x, ok := number.Parse(text); ok {
		return lua.LNumber(x), nil
	}
	return lua.LNil, nil
}

func (l *Library) lineIterator(L *lua.LState, f *file, closeAtEnd bool) int {
	return give(L, L.NewFunction(func(L *lua.LState) int {
		if f.closed {
			machine.Errorf(L, "file is already closed")
		}
		line, err := lua.LNil, error(syscall.EBADF)
		if f.reader != nil {
			line, err = l.readLine(L, f.reader)
		}
		if err == nil && line == lua.LNil && closeAtEnd && !f.lasting {
			err = l.closeFile(f)
		}
		if err != nil {
			machine.Errorf(L, "%s", reason(err))
		}
		if line == lua.LNil {
			return 0
		}
		return give(L, line)
	}))
}
