package bindings

import (
	"fmt"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/report"
)

// simulate takes a table of options before the function, since its arguments come last.
func simulate(c call) int {
	position, options := 1, input{c, "options", lua.LNil}
	if c.Get(1).Type() == lua.LTTable && !c.isCallable(c.Get(1)) {
		position, options = 2, c.arg(1, "options")
	}
	settings := options.simulation()
	in := c.gather(c.from(position + 1)...)
	f := c.liftDryRun(c.arg(position, "f").callable(), in, &forest{})
	r, err := c.client.SimulateWith(c.context(), settings, f, in.arrays...)
	c.check(err)
	nameRemedies(r, in)
	c.lastReport = r
	return c.push(r)
}

func (in input) simulation() client.Simulation {
	option := in.options("backend", "stack", "remedies", "timeline", "own_layouts")
	s := client.DefaultSimulation()
	s.Backend = or(option("backend"), input.backend, nil)
	s.NoRemedies = !or(option("remedies"), input.flag, true)
	s.NoTimeline = !or(option("timeline"), input.flag, true)
	s.OwnLayouts = or(option("own_layouts"), input.flag, false)
	option("stack").overlay(&s.Stack)
	return s
}

// nameRemedies says which of the arguments, and which leaf of it, each remedy is for.
func nameRemedies(r *report.Prediction, args forest) {
	var names []string
	for number, path := range args.arrayPaths() {
		name := fmt.Sprint("argument ", number)
		if path != "" {
			name = path + " of " + name
		}
		names = append(names, name)
	}
	for _, row := range r.Collectives {
		for i, remedy := range row.Remedies {
			row.Remedies[i].Name = "a captured tensor"
			if remedy.Tensor < len(names) {
				row.Remedies[i].Name = names[remedy.Tensor]
			}
		}
	}
}

func measure(c call) int {
	var out forest
	in := c.gather(c.from(2)...)
	f := c.liftDryRun(c.arg(1, "f").callable(), in, &out)
	measurement, results, err := c.client.Measure(c.context(), f, in.arrays...)
	c.check(err)
	figures := func(u client.Usage) *lua.LTable {
		table := c.NewTable()
		table.RawSetString("peak_bytes", lua.LNumber(u.PeakBytes))
		table.RawSetString("comm_bytes", lua.LNumber(u.CommBytes))
		return table
	}
	byDevice := map[string]*lua.LTable{}
	for name, usage := range measurement.Devices {
		byDevice[name] = figures(usage)
	}
	worst := figures(measurement.Usage)
	worst.RawSetString("devices", c.toLua(byDevice))
	return c.push(worst) + c.deliver(out, results, nil)
}
