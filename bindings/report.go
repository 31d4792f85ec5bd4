package bindings

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/internal/luavm/tables"
	"github.com/tlua/tlua/internal/source"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/report"
	"github.com/tlua/tlua/stdlib"
)

func (m *Module) openReports() {
	var table *lua.LTable
	table = defineClass(m, "report", methods[*report.Prediction]{
		"totable": func(c call, r *report.Prediction) int {
			text, err := r.MarshalJSON()
			c.check(err)
			var fields any
			err = json.Unmarshal(text, &fields)
			return c.result(fields, err)
		},
		"save": func(c call, r *report.Prediction) int {
			c.check(r.Save(c.writable(c.arg(2, "path")), c.Source))
			return 0
		},
		"__index": func(c call, r *report.Prediction) int {
			if method := tables.Get(table, c.Get(2)); method != lua.LNil {
				return c.push(method)
			}
			return c.reportField(r, luavm.ToString(c.LState, c.Get(2)), stringKeys(table))
		},
	})
}

// reportField converts one field alone. One that the JSON would omit is nil.
func (c call) reportField(r *report.Prediction, key string, known []string) int {
	for field, value := range reflect.ValueOf(r).Elem().Fields() {
		name, option, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name != key:
			known = append(known, name)
		case option == "omitempty" && value.IsZero():
			return c.push(lua.LNil)
		default:
			return c.push(value.Interface())
		}
	}
	c.check(spell.Unknown("field", key, known))
	return 0
}

// Source is the [report.Source] for the module's reports. It has tl's own files, and the programs that a
// script could read.
func (m *Module) Source(file string) string {
	if name, ours := strings.CutPrefix(file, libraryPrefix); ours {
		return source.Within(stdlib.Files, name)
	}
	if m.options.Confined {
		return source.Within(m.options.Files, file)
	}
	return source.Anywhere(file)
}

// nameRemedies says which of the arguments, and which leaf of it, each remedy is for.
func (f forest) nameRemedies(r *report.Prediction) {
	var names []string
	for i, t := range f.trees {
		for k, path := range t.paths() {
			if _, ok := is[*client.Array](t.leaves[k]); ok {
				names = append(names, strings.TrimPrefix(fmt.Sprintf("%s of argument %d", path, i), " of "))
			}
		}
	}
	for _, c := range r.Collectives {
		for i, remedy := range c.Remedies {
			if c.Remedies[i].Name = "a captured tensor"; remedy.Tensor < len(names) {
				c.Remedies[i].Name = names[remedy.Tensor]
			}
		}
	}
}
