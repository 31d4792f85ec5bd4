package repl

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/internal/luavm/tables"
	"github.com/tlua/tlua/runtime/client"
)

// Limits that keep the text of any table to a few screens.
const (
	lineWidth  = 100
	maxDepth   = 6
	maxEntries = 100 // of one table
	maxTotal   = 1000
	maxString  = 200
	// maxInline is the most elements that a tensor inside a table shows. A larger one is only described.
	maxInline = 8
)

const indent = "  "

// inspect is tostring, except that it writes a plain table as its constructor.
func inspect(L *lua.LState, value lua.LValue) string {
	if value.Type() != lua.LTTable {
		return luavm.ToString(L, value)
	}
	return (&inspector{state: L}).text(value)
}

type inspector struct {
	state *lua.LState
	// open lists the tables that are being written, outermost first.
	open  []*lua.LTable
	total int // entries written so far
}

func (in *inspector) text(value lua.LValue) string {
	switch value := value.(type) {
	case lua.LString:
		if len(value) > maxString {
			return fmt.Sprintf("%q... (%d bytes)", string(value[:maxString]), len(value))
		}
		return strconv.Quote(string(value))
	case *lua.LFunction:
		return "<function>"
	case *lua.LUserData:
		if a, ok := value.Value.(*client.Array); ok {
			return in.tensor(value, a)
		}
	case *lua.LTable:
		if in.state.GetMetaField(value, "__tostring") == lua.LNil {
			return in.table(value)
		}
	}
	return luavm.ToString(in.state, value)
}

func (in *inspector) tensor(value lua.LValue, a *client.Array) string {
	if t := a.Type(); !a.Concrete() || t.Rank() > 1 || t.Shape.Size() > maxInline {
		return "<" + a.String() + ">"
	}
	elements := strings.TrimSuffix(luavm.ToString(in.state, value), "  -- "+a.String())
	return "<" + elements + " " + a.String() + ">"
}

func (in *inspector) table(table *lua.LTable) string {
	first, _ := tables.Next(table, lua.LNil)
	switch {
	case first == lua.LNil:
		return "{}"
	case slices.Contains(in.open, table):
		return "<cycle>"
	case len(in.open) == maxDepth:
		return "{ ... }"
	}
	in.open = append(in.open, table)
	defer func() { in.open = in.open[:len(in.open)-1] }()

	var entries []string
	onlyNumbers, nextIndex, omitted := true, 1, 0
	for key, value := range tables.All(table) {
		switch {
		case len(entries) == maxEntries || in.total >= maxTotal:
			omitted++
			continue
		case key == lua.LNumber(nextIndex):
			entries = append(entries, in.text(value))
			onlyNumbers = onlyNumbers && value.Type() == lua.LTNumber
			nextIndex++
		default:
			entries = append(entries, in.key(key)+" = "+in.text(value))
			onlyNumbers = false
		}
		in.total++
	}
	if omitted > 0 {
		entries = append(entries, fmt.Sprintf("... (%d more)", omitted))
	}
	return layOut(entries, lineWidth-len(indent)*len(in.open), onlyNumbers)
}

func (in *inspector) key(key lua.LValue) string {
	name, _ := key.(lua.LString)
	if wholeName.MatchString(string(name)) && !slices.Contains(keywords, string(name)) {
		return string(name)
	}
	return "[" + in.text(key) + "]"
}

// layOut puts entries on one line if they fit. Otherwise each has its own or, with fill, they wrap like words.
func layOut(entries []string, width int, fill bool) string {
	if line := "{ " + strings.Join(entries, ", ") + " }"; len(line) <= width && !strings.Contains(line, "\n") {
		return line
	}
	var lines []string
	for _, entry := range entries {
		last, addition := len(lines)-1, " "+entry+","
		if fill && last >= 0 && len(lines[last])+len(addition) <= width {
			lines[last] += addition
		} else {
			lines = append(lines, entry+",")
		}
	}
	return "{\n" + indent + strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n"+indent) + "\n}"
}
