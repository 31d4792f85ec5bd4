package bindings

import (
	"maps"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/runtime/client"
)

func measure(c call) int {
	var out forest
	in := c.gather(c.from(2)...)
	m, results, err := c.client.Measure(c.context(), c.rehearse(c.arg(1, "f").callable(), in, &out), in.arrays...)
	c.check(err)
	figures := func(u client.Usage) *lua.LTable {
		table := c.NewTable()
		table.RawSetString("peak_bytes", lua.LNumber(u.PeakBytes))
		table.RawSetString("comm_bytes", lua.LNumber(u.CommBytes))
		return table
	}
	worst, devices := figures(m.Usage), c.NewTable()
	for _, name := range slices.Sorted(maps.Keys(m.Devices)) {
		devices.RawSetString(name, figures(m.Devices[name]))
	}
	worst.RawSetString("devices", devices)
	return pushAll(c, append([]lua.LValue{worst}, c.with(out, results)...), nil)
}
