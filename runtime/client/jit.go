package client

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
)

// JitOptions configure [Client.Jit] and [Client.Inline]. The zero value is ready for use.
type JitOptions struct {
	// Donate lists, from 0, the arguments whose memory a run may reuse. They cannot be used after it.
	Donate []int
	// Plan, unless nil, shards the function. The program then donates what the function itself does.
	Plan *Plan
	// OnRead, unless nil, is told of each array whose values are read in tracing, and so are fixed in the program.
	OnRead func(*Array)
}

// Program is a function that has been compiled for arrays of certain signatures. Unlike an [Executable] it
// holds no array: those that the function captured are given anew to each run.
type Program struct{ executable *Executable }

// Jit traces and compiles f for some arguments, each of which is a list of arrays. F is given them as one list.
// Jit also returns the other arrays that f has used.
func (c *Client) Jit(
	ctx context.Context, o JitOptions, f Func, args ...[]*Array,
) (p *Program, captured []*Array, err error) {
	defer c.finish("jit", &err)
	defer func(outer func(*Array)) { c.onRead = outer }(c.onRead)
	c.onRead = o.OnRead
	c.traces.Add(1)
	defer c.useScope("")() // The program may be run in other scopes than this one.

	t, arrays := c.newTrace(c.origin("jit")), slices.Concat(args...)
	t.captures = asParameter
	if o.Plan != nil {
		t.donated = valueSet{}
	}
	defer t.releaseCaptured()
	defer t.Within(ctx)()
	body := func(params []*graph.Value) []*graph.Value { return t.callJitted(ctx, o, f, args, params) }
	comp := t.record(arrays, body)
	e := comp.compileFor(ctx, arrays, spmd.Options{})
	for i, arg := range args {
		for range arg {
			isPassedOn := t.donated[t.inputs[len(e.donated)]]
			e.donated = append(e.donated, isPassedOn || slices.Contains(o.Donate, i))
		}
	}
	e.captured = nil
	return &Program{e}, slices.Clone(comp.captured), nil
}

// releaseCaptured leaves of each captured array only its signature. Traced arrays may keep the trace alive.
func (t *trace) releaseCaptured() {
	for i, a := range t.captured {
		t.captured[i] = &Array{signature: a.signature}
	}
	t.parameterOf = nil
}

// Inline is a jitted call under tracing: it adds f to the trace, and keeps the layouts of what is donated.
func (c *Client) Inline(ctx context.Context, o JitOptions, f Func, args ...[]*Array) (results []*Array, err error) {
	defer c.finish("jit", &err)
	arrays := slices.Concat(args...)
	return c.stage(ctx, "jit", arrays, func(t *trace) []*graph.Value {
		return t.callJitted(ctx, o, f, args, t.values(arrays))
	}), nil
}

// Run computes the results. The arguments, followed by the captured arrays, must have the signatures that p
// was compiled for.
func (p *Program) Run(ctx context.Context, inputs ...*Array) (results []*Array, err error) {
	e := p.executable
	defer e.client.finish("jit", &err)
	checkGiven(inputs...)
	params := e.params()
	if len(inputs) != len(params) {
		fail("the program takes %d arrays, got %d", len(params), len(inputs))
	}
	for i, a := range inputs {
		if !a.typ.Equal(params[i].Type) {
			fail("array %d is %v, but the program takes %v", i, a.typ, params[i].Type)
		}
	}
	return e.run(ctx, inputs), nil
}

// Stale reports whether the current backend, the [NaNStop] or a custom op that the program uses has changed.
func (p *Program) Stale() bool {
	e := p.executable
	for custom, version := range e.source.customs {
		if custom.version != version {
			return true
		}
	}
	return e.defaultBackend != e.client.backend || e.nanStop != e.client.nanStop
}

// callJitted calls f on params, which stand for all the arrays of args.
func (t *trace) callJitted(
	ctx context.Context, o JitOptions, f Func, args [][]*Array, params []*graph.Value,
) []*graph.Value {
	if o.Plan != nil {
		f = t.client.Planned(ctx, o.Plan, f)
	}
	var donated [][]*graph.Value
	rest := params
	for i, arg := range args {
		if slices.Contains(o.Donate, i) {
			donated = append(donated, rest[:len(arg)])
		}
		rest = rest[len(arg):]
	}
	results := t.call(f, params)
	keepLayouts(donated, results)
	if t.donated != nil {
		for _, v := range slices.Concat(donated...) {
			t.donated[v] = true
		}
	}
	return results
}

// keepLayouts gives each result that replaces a donated array the layout of that array. An argument is replaced by
// the first free run of results with the same types, or failing that array by array. The longest chooses first.
//
// With the arguments {f32[2]} and {f32[2], i32[]} donated, and the results f32[2], f32[2], i32[], the second argument
// takes the last two results and the first takes the first.
func keepLayouts(donated [][]*graph.Value, results []*graph.Value) {
	slices.SortStableFunc(donated, func(a, b []*graph.Value) int { return len(b) - len(a) })
	taken := make([]bool, len(results))
	sameType := func(a, b *graph.Value) bool { return a.Equal(b.Type) }
	replace := func(old []*graph.Value) bool {
		for start := 0; start+len(old) <= len(results); start++ {
			end := start + len(old)
			if slices.Contains(taken[start:end], true) || !slices.EqualFunc(old, results[start:end], sameType) {
				continue
			}
			for i, v := range old {
				results[start+i] = op.ShardedLike(results[start+i], v)
				taken[start+i] = true
			}
			return true
		}
		return false
	}
	for _, old := range donated {
		if replace(old) {
			continue
		}
		for i := range old {
			replace(old[i : i+1])
		}
	}
}
