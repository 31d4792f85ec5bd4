package client

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
)

const (
	// jitPrograms is how many compiled programs a jitted function keeps.
	jitPrograms = 32
	// patientTraces is how often a function may be traced before a warning.
	patientTraces = 8
)

// Argument is one argument of a jitted function: its arrays, and a text that is the same for two
// arguments only if all else about them is.
type Argument struct {
	Arrays []*Array
	Static string
}

// Jit compiles a function once for each kind of arguments. A note of type T, such as the structure
// of the results, is kept with each program.
type Jit[T any] struct {
	client   *Client
	donate   []int
	programs *simplelru.LRU[string, jitted[T]]
	// previous holds the key of each argument at the last trace.
	previous []string
	traces   int
	// inherits has it donate what the function itself does.
	inherits bool
}

type jitted[T any] struct {
	*Executable
	note T
}

// NewJit returns an empty cache. The arguments with the numbers in donate cannot be used after a
// call, and their memory may be reused.
func NewJit[T any](c *Client, donate ...int) *Jit[T] {
	programs, _ := simplelru.NewLRU[string, jitted[T]](jitPrograms, nil) // The size is valid.
	return &Jit[T]{client: c, donate: slices.Clone(donate), programs: programs}
}

// Call runs the program for the arguments. If there is none, it traces f on the arrays of all the
// arguments in one list. Under tracing it just calls f.
func (j *Jit[T]) Call(ctx context.Context, args []Argument, f func(arrays []*Array) ([]*Array, T, error)) (results []*Array, note T, err error) {
	c := j.client
	defer c.finish("jit", &err)
	var arrays []*Array
	key := c.scratch[:0]
	for _, arg := range args {
		checkGiven(arg.Arrays...)
		arrays, key = append(arrays, arg.Arrays...), arg.appendKey(key)
	}
	c.scratch = key
	body := func(t *trace, params []*graph.Value) []*graph.Value {
		return j.keepLayouts(t, args, params, t.call(func(arrays []*Array) (results []*Array, err error) {
			results, note, err = f(arrays)
			return results, err
		}, params))
	}
	if c.traceFor(arrays) != nil {
		results = c.stage(ctx, "jit", arrays, spmd.Options{}, func(t *trace) []*graph.Value { return body(t, t.values(arrays)) })
		return results, note, nil
	}
	text := string(key)
	program, ok := j.programs.Get(text)
	if !ok || program.stale() {
		j.noteTrace(args)
		t := c.newTrace(c.origin("jit"))
		if j.inherits {
			t.donated = map[*graph.Value]bool{}
		}
		e := t.record(arrays, func(params []*graph.Value) []*graph.Value { return body(t, params) }).compileFor(ctx, arrays, spmd.Options{})
		for i, arg := range args {
			e.donated = append(e.donated, slices.Repeat([]bool{slices.Contains(j.donate, i)}, len(arg.Arrays))...)
		}
		for i, v := range t.inputs {
			e.donated[i] = e.donated[i] || t.donated[v]
		}
		program = jitted[T]{e, note}
		j.programs.Add(text, program)
	}
	return program.run(ctx, arrays), program.note, nil
}

func (a Argument) appendKey(key []byte) []byte {
	return append(appendForms(append(append(key, a.Static...), 0), a.Arrays), 0)
}

// stale reports whether the current backend, or a custom op that the program uses, has changed.
func (e *Executable) stale() bool {
	for custom, version := range e.source.customs {
		if custom.version != version {
			return true
		}
	}
	return e.current != e.client.backend
}

func (j *Jit[T]) noteTrace(args []Argument) {
	keys := list.Map(args, func(a Argument) string { return string(a.appendKey(nil)) })
	changed := 0
	for changed < min(len(keys), len(j.previous)) && keys[changed] == j.previous[changed] {
		changed++
	}
	if changed == len(keys) && changed == len(j.previous) && j.traces > 0 {
		return
	}
	j.previous = keys
	if j.traces++; j.traces == patientTraces && j.client.options.Warn != nil {
		warning := fmt.Errorf("the function has been traced %d times, because argument %d keeps changing; "+
			"keep shapes fixed, and pass a changing number as a 0-d tensor", j.traces, changed)
		j.client.options.Warn((&graph.Error{Origin: j.client.origin("jit"), Err: warning}).Error())
	}
}

// keepLayouts gives each result that replaces a donated array the layout of that array. An argument
// is replaced by the first free run of results with the same types, or failing that leaf by leaf.
func (j *Jit[T]) keepLayouts(t *trace, args []Argument, params, results []*graph.Value) []*graph.Value {
	var donated [][]*graph.Value
	for i, arg := range args {
		if slices.Contains(j.donate, i) {
			donated = append(donated, params[:len(arg.Arrays)])
		}
		params = params[len(arg.Arrays):]
	}
	slices.SortStableFunc(donated, func(a, b []*graph.Value) int { return len(b) - len(a) })
	taken := make([]bool, len(results))
	replace := func(old []*graph.Value) bool {
		for start := 0; start+len(old) <= len(results); start++ {
			run := results[start : start+len(old)]
			if !slices.Contains(taken[start:][:len(old)], true) && slices.EqualFunc(old, run, func(a, b *graph.Value) bool { return a.Equal(b.Type) }) {
				for i, v := range old {
					run[i], taken[start+i] = op.ShardedLike(run[i], v), true
				}
				return true
			}
		}
		return false
	}
	for _, old := range donated {
		whole := replace(old)
		for i, v := range old {
			if !whole {
				replace(old[i : i+1])
			}
			if t.donated != nil {
				t.donated[v] = true
			}
		}
	}
	return results
}
