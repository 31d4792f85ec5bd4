package bindings

import (
	"reflect"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/runtime/report"
)

func (m *Module) openReports() {
	var table *lua.LTable
	table = defineClass(m, "report", methods[*report.Report]{
		"totable": func(c call, r *report.Report) int { return c.push(*r) },
		"save": func(c call, r *report.Report) int {
			c.check(r.Save(c.writable(c.arg(2, "path"))))
			return 0
		},
		"__index": func(c call, r *report.Report) int {
			fields := c.tableOf(reflect.ValueOf(*r))
			for _, from := range []*lua.LTable{table, fields} {
				if value := from.RawGet(c.Get(2)); value != lua.LNil {
					return c.push(value)
				}
			}
			return c.unknown("field", c.Get(2), table, fields)
		},
	})
}
