package bindings

import (
	"encoding/json"
	"reflect"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/internal/luavm/tables"
	"github.com/tlua/tlua/internal/source"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/report"
	"github.com/tlua/tlua/stdlib"
)

func (m *Module) openReports() {
	m.define(functions{"scope": scope})
	defineReport[*report.Prediction](m, "report")
}

// quotingReport is a report whose page quotes the source.
type quotingReport interface {
	json.Marshaler
	Save(path string, sources ...report.Source) error
}

func defineReport[R quotingReport](m *Module, class string) {
	var own *lua.LTable
	own = defineClass(m, class, methods[R]{
		"totable": func(c call, r R) int { return reportTable(c, r) },
		"save":    func(c call, r R) int { return c.done(r.Save(c.writable(c.arg(2, "path")), c.Source)) },
		"__index": func(c call, r R) int { return c.indexReport(r, own) },
	})
}

// reportTable gives a report as its JSON would be read.
func reportTable(c call, r json.Marshaler) int {
	text, err := r.MarshalJSON()
	c.check(err)
	var fields any
	c.check(json.Unmarshal(text, &fields))
	return c.push(fields)
}

// indexReport gives a method of a report, or converts one field alone, by its name in the JSON. One that the JSON would
// omit is nil.
func (c call) indexReport(r any, own *lua.LTable) int {
	if method := tables.Get(own, c.Get(2)); method != lua.LNil {
		return c.push(method)
	}
	key, known := luavm.ToString(c.LState, c.Get(2)), stringKeys(own)
	for field, value := range reflect.ValueOf(r).Elem().Fields() {
		name, option, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name != key:
			known = append(known, name)
		case option != "" && value.IsZero():
			return c.push(lua.LNil)
		default:
			return c.push(value.Interface())
		}
	}
	return c.done(spell.Unknown("field", key, known))
}

// Source is the [report.Source] for the module's reports. It has tl's own files, and the programs that a
// script could read.
func (m *Module) Source(file string) string {
	if inLibrary(file) {
		return stdlib.Source(file)
	}
	if m.options.Confined {
		return source.Within(m.options.Files, file)
	}
	return source.Anywhere(file)
}
