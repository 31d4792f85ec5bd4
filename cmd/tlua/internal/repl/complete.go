package repl

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/tables"
	"github.com/tlua/tlua/internal/reference"
)

// completer completes globals, locals, fields and methods. It runs no code of the user's.
type completer struct {
	state  *lua.LState
	locals scope
}

var (
	// partialName matches the end of a line such as "params.blocks[1].q:sh": a path, "." or ":", and a prefix.
	partialName = regexp.MustCompile(`(?:^|\.\.|[^\w.:])(?:([A-Za-z_]\w*(?:\.\w+|\[\d+\])*)([.:]))?(\w*)$`)
	// methodOfResult matches the end of a line such as "x:sum():it".
	methodOfResult = regexp.MustCompile(`[)}]:(\w*)$`)
	pathStep       = regexp.MustCompile(`\w+`)
	wholeName      = regexp.MustCompile(`^[A-Za-z_]\w*$`)

	keywords = strings.Fields(`and break do else elseif end false for function goto if in local nil not or
		repeat return then true until while`)
)

// Do returns the ways to go on from the cursor, and the length of the prefix that they share.
func (c completer) Do(line []rune, cursor int) (suffixes [][]rune, length int) {
	names, prefix := c.candidates(string(line[:cursor]))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		rest, matches := strings.CutPrefix(name, prefix)
		isHidden := prefix == "" && strings.HasPrefix(name, "_")
		if matches && !isHidden && wholeName.MatchString(name) {
			suffixes = append(suffixes, []rune(rest))
		}
	}
	// A tab that completes nothing may have been pasted, and must still keep two words apart.
	alreadyWhole := len(suffixes) == 1 && len(suffixes[0]) == 0
	if len(suffixes) == 0 || alreadyWhole {
		return [][]rune{{' '}}, 0
	}
	return suffixes, len(prefix)
}

// candidates returns the names that may end text, and the part that is typed: for "tl.opt", the names in tl and "opt".
func (c completer) candidates(text string) (names []string, prefix string) {
	if match := methodOfResult.FindStringSubmatch(text); match != nil { // The result is most likely a tensor.
		return described("Tensor:"), match[1]
	}
	match := partialName.FindStringSubmatch(text)
	if match == nil {
		return nil, ""
	}
	path, separator, prefix := match[1], match[2], match[3]
	switch {
	case path != "":
		return c.members(c.resolve(path), separator == ":"), prefix
	case prefix == "" || slices.Contains(keywords, prefix):
		return nil, ""
	}
	globals, locals := c.members(c.state.G.Global, false), slices.Collect(maps.Keys(c.locals))
	return slices.Concat(globals, locals, keywords), prefix
}

// resolve returns the value at a path such as "a.b[1]", or nil.
func (c completer) resolve(path string) lua.LValue {
	var value lua.LValue = c.state.G.Global
	for i, step := range pathStep.FindAllString(path, -1) {
		if local := c.locals[step]; local != nil && i == 0 {
			value = local.Value()
		} else if n, err := strconv.Atoi(step); err == nil {
			value = c.member(value, lua.LNumber(n))
		} else {
			value = c.member(value, lua.LString(step))
		}
	}
	return value
}

func (c completer) member(value, key lua.LValue) lua.LValue {
	for _, table := range c.fieldTables(value) {
		if found := tables.Get(table, key); found != lua.LNil {
			return found
		}
	}
	if slices.Contains(c.library(value), key.String()) { // Asking tl for one of its modules loads it.
		return c.state.GetField(value, key.String())
	}
	return lua.LNil
}

// members lists what may follow a dot or, with methods, a colon.
func (c completer) members(value lua.LValue, methods bool) (names []string) {
	if class, ok := c.meta(value, "__name").(lua.LString); ok && !methods {
		if fields := described(reference.ClassName(string(class)) + "."); len(fields) > 0 {
			return fields
		}
	}
	for _, table := range c.fieldTables(value) {
		names = append(names, fields(table, methods)...)
	}
	return append(names, c.library(value)...)
}

// fieldTables lists those in which Lua would look for a member of a value.
func (c completer) fieldTables(value lua.LValue) (chain []*lua.LTable) {
	if methods, ok := c.meta(value, "__methods").(*lua.LTable); ok {
		return []*lua.LTable{methods}
	}
	if value.Type() != lua.LTTable {
		value = c.meta(value, "__index")
	}
	for {
		table, isTable := value.(*lua.LTable)
		if !isTable || slices.Contains(chain, table) {
			return chain
		}
		chain = append(chain, table)
		value = c.meta(table, "__index")
	}
}

func (c completer) meta(value lua.LValue, name string) lua.LValue {
	return c.state.GetMetaField(value, name)
}

// library lists the modules of tl, loaded or not.
func (c completer) library(value lua.LValue) (names []string) {
	if table, ok := c.meta(value, "__library").(*lua.LTable); ok {
		for _, name := range tables.All(table) {
			names = append(names, name.String())
		}
	}
	return names
}

// described lists the rest of each name in the reference that has a prefix.
func described(prefix string) (names []string) {
	for _, name := range reference.Names() {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			names = append(names, rest)
		}
	}
	return names
}

// fields lists the string keys of a table.
func fields(table *lua.LTable, onlyFunctions bool) (names []string) {
	for key, value := range tables.All(table) {
		if key.Type() == lua.LTString && (!onlyFunctions || value.Type() == lua.LTFunction) {
			names = append(names, key.String())
		}
	}
	return names
}
