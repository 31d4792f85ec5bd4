package bindings

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/docs"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/reference"
	"github.com/tlua/tlua/internal/spell"
)

func (m *Module) openHelp() {
	m.define(functions{
		"help": func(c call) int {
			c.invoke(c.GetGlobal("print"), lua.LString(c.helpOn(c.Get(1))))
			return 0
		},
		"manual": manual,
	})
}

// manual returns the text of one page of the manual, or of all.
func manual(c call) int {
	pages := baseNames(docs.Pages, ".md")
	if page := c.arg(1, "page"); page.given() {
		if !slices.Contains(pages, page.text()) {
			c.check(spell.Unknown("page", page.text(), pages))
		}
		pages = []string{page.text()}
	}
	texts := list.Map(pages, func(page string) string {
		text, err := fs.ReadFile(docs.Pages, page+".md")
		c.check(err)
		return string(text)
	})
	return c.push(strings.Join(texts, "\n"))
}

// refuseForeign fails for a name that JAX or PyTorch has and the owner lacks, with what to write instead.
func (c call) refuseForeign(owner, name string) {
	if hint := reference.Counterpart(name); hint != "" {
		c.fail("unknown name in %s %q; %s", owner, name, hint)
	}
}

func (c call) helpOn(topic lua.LValue) string {
	if topic == lua.LNil {
		return reference.Overview()
	}
	if word, ok := topic.(lua.LString); ok {
		text, err := reference.Search(string(word))
		c.check(err)
		return text
	}
	if text := reference.Describe(c.nameOf(topic)); text != "" {
		return text
	}
	if f, ok := topic.(*lua.LFunction); ok && !f.IsG {
		parameters := parameterNames(f)
		if f.Proto.IsVarArg != 0 {
			parameters = append(parameters, "...")
		}
		return fmt.Sprintf("function(%s), defined at %s:%d",
			strings.Join(parameters, ", "), f.Proto.SourceName, f.Proto.LineDefined)
	}
	return fmt.Sprintf("There is no help on %s that is not part of tl. Try help().", c.describe(topic))
}

// nameOf returns the name under which package reference knows a value or its class, or "".
func (c call) nameOf(value lua.LValue) string {
	if name, ok := c.GetMetaField(value, "__name").(lua.LString); ok {
		return reference.ClassName(string(name))
	}
	names := c.names()
	if i := slices.IndexFunc(names, func(n named) bool { return n.value == value }); i >= 0 {
		return names[i].name
	}
	return ""
}

type named struct {
	name  string
	value lua.LValue
}

// names lists tl, all that it holds so far, and then the methods of each class.
func (m *Module) names() []named {
	names, seen := []named{{"tl", m.tl}}, map[lua.LValue]bool{}
	add := func(prefix string, members lua.LValue) {
		table, ok := members.(*lua.LTable)
		if !ok || seen[table] {
			return
		}
		seen[table] = true
		for _, key := range stringKeys(table) {
			names = append(names, named{prefix + key, table.RawGetString(key)})
		}
	}
	const deepest = 4 // A script may have put tables of its own in tl.
	for i := 0; i < len(names) && strings.Count(names[i].name, ".") < deepest; i++ {
		add(names[i].name+".", names[i].value)
	}
	for _, meta := range m.classes {
		add(reference.ClassName(meta.RawGetString("__name").String())+":", meta.RawGetString("__methods"))
	}
	return names
}
