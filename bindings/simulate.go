package bindings

import (
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/report"
)

// simulate takes a table of options before the function, since its arguments come last.
func simulate(c call) int {
	first, options := 1, input{c, "options", lua.LNil}
	if c.Get(1).Type() == lua.LTTable && c.GetMetaField(c.Get(1), "__call") == lua.LNil {
		first, options = 2, c.arg(1, "options")
	}
	option := options.options("backend", "stack", "remedies", "timeline")
	s := client.Simulation{Stack: hardware.Compiled(), Backend: or(option("backend"), input.backend, nil)}
	s.NoRemedies, s.NoTimeline = !or(option("remedies"), input.flag, true), !or(option("timeline"), input.flag, true)
	option("stack").overlay(&s.Stack)
	in := c.gather(c.from(first + 1)...)
	r, err := c.client.SimulateWith(c.context(), s, c.rehearse(c.arg(first, "f").callable(), in, &forest{}), in.arrays...)
	c.check(err)
	in.nameRemedies(r)
	c.report = r
	return c.push(r)
}

// estimate is the helper that completes the report of tl.estimate. It takes a function that makes the
// report, the settings, the tokens of a step, and notes. Meanwhile the model's own lines are blamed for its ops.
func estimate(c call) int {
	defer func(blamed []string) { c.blamed = blamed }(c.blamed)
	c.blamed = []string{"models/transformer", "models/experts", "models/mlp", "estimate/step"}
	r := as[*report.Prediction](input{c, "the report", c.invoke(c.CheckFunction(1))[0]})
	r.Settings, _ = c.plainData(c.CheckTable(2)).(map[string]any)
	r.TokensPerSecond, r.Notes = float64(c.CheckNumber(3))/r.StepSeconds, append(r.Notes, items(c.arg(4, "notes"), input.text)...)
	return c.push(r)
}

// hidden reports whether a chunk is a file of stdlib that leaves the blame to its caller.
func (m *Module) hidden(source string) bool {
	name, ours := strings.CutPrefix(source, libraryPrefix)
	return ours && !slices.Contains(m.blamed, strings.TrimSuffix(name, ".lua"))
}
