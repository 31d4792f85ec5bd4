package repl

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/internal/luavm/syntax"
)

// entry is the lines of one expression, or of some statements.
type entry struct {
	text string
	// before is the number of lines that the session read before these.
	before int
}

// add appends the line that has this number in the session.
func (e *entry) add(line string, number int) {
	if e.text == "" {
		e.before = number - 1
		if strings.HasPrefix(line, "#!") && number == 1 {
			line = ""
		}
		line = strings.TrimPrefix(line, "=") // The REPL of Lua 5.1 needs it before an expression.
	}
	e.text += line + "\n"
}

// incomplete is the error of an entry that more lines could make valid.
type incomplete struct{ error }

func (i incomplete) Unwrap() error { return i.error }

// scope holds the locals of earlier entries. An entry gets them as upvalues, so they behave as in a
// file: functions share them, a second `local x` makes a new x, and no global is touched.
type scope map[string]*lua.Upvalue

// A rewritten entry calls two functions of the REPL's.
const (
	// keepName is handed a function whose upvalues are the entry's new locals.
	keepName = "__repl_keep"
	// passName returns its arguments, which keeps `return f()` from being a tail call and losing its line.
	passName = "__repl_pass"
)

var (
	identifier = regexp.MustCompile(`[A-Za-z_]\w*`)
	returnWord = regexp.MustCompile(`\breturn\b`)
)

// compile returns a function that runs the entry and pushes its values. After `local x = 1`, the entry `x + 1` is
// compiled as this, and the inner function is then given the earlier x as its upvalue:
//
//	local __repl_keep, __repl_pass, x = ... return function() return __repl_pass(x + 1) end
func (s scope) compile(L *lua.LState, e entry) (lua.LGFunction, error) {
	body, tree, err := rewrite(e.text)
	if err != nil {
		return nil, e.locate(err)
	}
	names := list.Filter(identifier.FindAllString(e.text, -1), func(name string) bool { return s[name] != nil })
	slices.Sort(names)
	names = append([]string{keepName, passName}, slices.Compact(names)...)
	parameters := "" // With "...", Lua 5.1 would hide the global arg.
	if tree.UsesVararg {
		parameters = "..."
	}
	source := fmt.Sprintf("local %s = ... return function(%s) %s end", strings.Join(names, ","), parameters, body)
	outer, err := luavm.Load(L, chunkName, source)
	if err != nil {
		return nil, e.locate(err)
	}
	renumber(outer.Proto, e.before)
	return func(L *lua.LState) int {
		L.Push(outer)
		L.Push(L.NewFunction(s.keep))
		L.Push(L.NewFunction(pass))
		L.Call(2, 1)
		f, base := L.CheckFunction(-1), L.GetTop()-1
		for i, name := range f.Proto.DbgUpvalues {
			if earlier := s[name]; earlier != nil {
				f.Upvalues[i] = earlier
			}
		}
		L.Call(0, lua.MultRet)
		return L.GetTop() - base
	}, nil
}

func pass(L *lua.LState) int { return L.GetTop() }

func (s scope) keep(L *lua.LState) int {
	f := L.CheckFunction(1)
	for i, name := range f.Proto.DbgUpvalues {
		s[name] = f.Upvalues[i]
	}
	return 0
}

// rewrite returns the body of a function that gives the value of an expression, or that runs statements
// and keeps their locals:
//
//	x + 1        return __repl_pass(x + 1)
//	local y = 2  local y = 2 __repl_keep(function(...) y = ... end)
func rewrite(text string) (body string, tree *syntax.Function, err error) {
	_, expressionErr := syntax.Parse("return " + text)
	if expressionErr == nil {
		body = "return " + passName + "(" + text + ")"
		tree, err = syntax.Parse(body)
		if err == nil { // It fails for `f();`, which then runs as a statement and prints nothing.
			return body, tree, nil
		}
	}
	tree, err = syntax.Parse(text)
	if err != nil {
		if luavm.Incomplete(expressionErr) && !luavm.Incomplete(err) {
			err = expressionErr
		}
		return "", nil, err
	}
	var declared []string
	for _, statement := range tree.Body {
		if local, ok := statement.Action.(*syntax.Local); ok {
			for _, v := range local.Variables {
				declared = append(declared, v.Name)
			}
		}
	}
	if len(declared) == 0 {
		return text, tree, nil
	}
	// The assignment tells the compiler that later entries may store anything in them.
	keep := fmt.Sprintf(" %s(function(...) %s = ... end) ", keepName, strings.Join(declared, ","))
	end := finalReturn(text, tree)
	return text[:end] + keep + text[end:], tree, nil
}

// finalReturn returns the offset of the return statement that ends a chunk, or else the chunk's length.
func finalReturn(text string, tree *syntax.Function) int {
	if _, ok := tree.Body[len(tree.Body)-1].Action.(*syntax.Return); ok {
		// The word may also stand in a string, a comment or an inner function. Only before the statement
		// itself is the text a whole chunk with one statement fewer.
		for _, word := range slices.Backward(returnWord.FindAllStringIndex(text, -1)) {
			if before, err := syntax.Parse(text[:word[0]]); err == nil && len(before.Body) < len(tree.Body) {
				return word[0]
			}
		}
	}
	return len(text)
}

// renumber adds an offset to the line numbers of a function and of those inside it.
func renumber(proto *lua.FunctionProto, offset int) {
	proto.LineDefined, proto.LastLineDefined = proto.LineDefined+offset, proto.LastLineDefined+offset
	for i := range proto.DbgSourcePositions {
		proto.DbgSourcePositions[i] += offset
	}
	for _, inner := range proto.FunctionPrototypes {
		renumber(inner, offset)
	}
}

var openingLine = regexp.MustCompile(`at line (\d+)\)`)

// locate gives a syntax error the session's line numbers.
func (e entry) locate(err error) error {
	fault, ok := errors.AsType[*syntax.Error](err)
	if !ok {
		return err
	}
	line := e.before + min(fault.Line, strings.Count(e.text, "\n"))
	message := openingLine.ReplaceAllStringFunc(fault.Message, func(match string) string {
		opening, _ := strconv.Atoi(openingLine.FindStringSubmatch(match)[1]) // It is only digits.
		return fmt.Sprintf("at line %d)", e.before+opening)
	})
	err = &luavm.Error{Message: fmt.Sprintf("%s:%d: %s", chunkName, line, message), File: chunkName, Line: line}
	if fault.Incomplete {
		return incomplete{err}
	}
	return err
}
