package bindings

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/bindings/internal/serving"
	"github.com/tlua/tlua/runtime/report"
)

func (m *Module) openServing() {
	var own *lua.LTable
	own = defineClass(m, "serving report", methods[*report.Serving]{
		"totable": func(c call, r *report.Serving) int { return reportTable(c, r) },
		"save":    func(c call, r *report.Serving) int { return c.done(r.Save(c.writable(c.arg(2, "path")))) },
		"__index": func(c call, r *report.Serving) int { return c.indexReport(r, own) },
	})
}

// servingHelpers is host.serving. A deployment is a table as stdlib/serving/deployment.lua makes it.
func (m *Module) servingHelpers() map[string]any {
	return map[string]any{
		"traces":     m.function("", func(c call) int { return c.push(&lua.LUserData{Value: &serving.Traces{}}) }),
		"read_trace": m.function("", unguarded(readTrace)),
		"has_times":  m.function("", hasTimes),
		"predict":    m.function("", predictServing),
		"fewest":     m.function("", fewestReplicas),
	}
}

// readTrace is read_trace(caller, path, unit).
func readTrace(c call) int {
	path, unit := c.CheckString(2), c.CheckString(3)
	c = c.current(c.CheckString(1))
	file := c.open(path)
	defer file.Close() //nolint:errcheck // It is only read.
	trace, err := serving.ReadTrace(c.context(), file, path, unit)
	c.check(err)
	return c.push(&lua.LUserData{Value: trace})
}

func hasTimes(c call) int {
	trace, _ := is[*serving.Trace](c.Get(1))
	return c.push(trace.HasTimes)
}

// predictServing is predict(deployment, settings, notes, with_curve), which returns a report.
func predictServing(c call) int {
	defer c.keepLastReport()()
	c, deployment, load := c.deployment()
	defer c.raiseBadPrice()
	r, err := serving.Predict(c.context(), deployment, load, c.arg(4, "curve").flag())
	c.check(err)
	r.Settings, _ = c.plainData(c.CheckTable(2)).(map[string]any)
	r.Notes = append(r.Notes, items(c.arg(3, "notes"), input.text)...)
	return c.push(r)
}

// fewestReplicas is fewest(deployment, goal, most), which returns a size or nil.
func fewestReplicas(c call) int {
	defer c.keepLastReport()()
	c, deployment, load := c.deployment()
	defer c.raiseBadPrice()
	var goal serving.Goal
	c.arg(2, "the goal").overlay(&goal)
	size, err := serving.Fewest(c.context(), deployment, load, goal, c.CheckInt(3))
	c.check(err)
	if size == nil {
		return c.push(nil)
	}
	return c.push(*size)
}

// keepLastReport keeps the traces of single steps from passing for the script's last report.
func (m *Module) keepLastReport() (restore func()) {
	last := m.lastReport
	return func() { m.lastReport = last }
}

// deployment reads the first argument, and returns a call that fails in the name of its caller.
func (c call) deployment() (named call, d serving.Deployment, load serving.Load) {
	keys := []string{"caller", "backend", "engine", "decode", "prefill", "trace", "load", "positions"}
	field := c.arg(1, "the deployment").options(keys...)
	d.Backend = field("backend").backend()
	d.Positions = or(field("positions"), input.int, 0)
	field("engine").overlay(&d.Engine)
	d.Decode = *field("decode").pool()
	d.Prefill = or(field("prefill"), input.pool, nil)
	field("load").overlay(&load)
	load.Trace, _ = is[*serving.Trace](field("trace").value)
	return c.current(field("caller").text()), d, load
}

func (in input) pool() *serving.Pool {
	field := in.options("figures", "traces", "layers", "head")
	pool := &serving.Pool{Tracer: stepTracer{in.c, field("layers").callable(), field("head").callable()}}
	pool.Traces, _ = is[*serving.Traces](field("traces").value)
	field("figures").overlay(pool)
	return pool
}

// stepTracer calls the functions of stdlib/serving/steps.lua.
type stepTracer struct {
	c            call
	layers, head lua.LValue
}

func (t stepTracer) Layers(s serving.Shape) serving.Step {
	results := t.c.invoke(t.layers, lua.LNumber(s.Sequences), lua.LNumber(s.Tokens), lua.LNumber(s.Context))
	return serving.Step{
		Prediction: as[*report.Prediction](input{t.c, "the report", results[0]}),
		Counts:     items(input{t.c, "the counts", results[1]}, input.int),
	}
}

func (t stepTracer) Head(sequences int) serving.Step {
	results := t.c.invoke(t.head, lua.LNumber(sequences))
	return serving.Step{Prediction: as[*report.Prediction](input{t.c, "the report", results[0]})}
}
