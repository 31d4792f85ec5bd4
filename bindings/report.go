package bindings

import (
	"fmt"
	"reflect"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/runtime/client"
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

// nameRemedies says which of the arguments, and which leaf of it, each remedy is for.
func (f forest) nameRemedies(r *report.Report) {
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
