package bindings

import (
	"cmp"
	"fmt"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/luavm/guard"
	"github.com/tlua/tlua/runtime/client"
)

const (
	// maxPrograms is how many compiled programs a jitted function keeps.
	maxPrograms = 32
	// maxProgramsOfShapes is how many it keeps if its shapes are meant to vary.
	maxProgramsOfShapes = 128
	// warnAtTrace is the trace of a function at which a warning says why there are so many.
	warnAtTrace = 8
)

// jitted is a function that is traced and compiled, and traced again whenever it would do something else. That is
// when its arguments are of a new kind, which a key tells, or when what it read has changed, which a guard tells.
type jitted struct {
	f      lua.LValue
	donate []int
	// handle stands for it among the Lua values, once weight has made it.
	handle *lua.LUserData
	// variesShapes is set where many traces are no mistake to warn of.
	variesShapes bool
	// programs starts with the one that was used last.
	programs []*program
	// keyBuffer spares each call an allocation.
	keyBuffer []byte
	traces    int
	// lastTrace is the arguments of the latest trace, and why its program could not be kept, if it could not.
	lastTrace struct {
		keys         []string
		unrepeatable string
	}
}

// program is one trace of a jitted function.
type program struct {
	*client.Program
	key   string
	guard *guard.Guard
	// captured says where to find each tensor that the function uses besides its arguments.
	captured []capture
	// results is what the function returns. The outputs of the program go on with the new values of its state.
	results forest
	// In a pool, isFromCall marks one that the set-up did not trace, and isPrivate one that no later call may use.
	isFromCall, isPrivate bool
}

// objects returns the Lua values that every run shares.
func (p *program) objects() []lua.LValue { return append(p.results.objects(), p.guard.Kept()...) }

// capture is a tensor that the guard finds, by its number there, or else one that is fixed.
type capture struct {
	object int
	fixed  *client.Array
}

func jit(c call) int { return c.pushJitted(false) }

// jitForShapes is host.jit_for_shapes, a tl.jit for a function that stdlib calls with many shapes on purpose.
func jitForShapes(c call) int { return c.pushJitted(true) }

func (c call) pushJitted(variesShapes bool) int {
	f := c.arg(1, "f").callable()
	donate := c.arg(2, "options").option("donate").ints()
	if len(donate) > 0 && slices.Min(donate) < 0 {
		c.fail("donate lists arguments by number, from 0; got %v", donate)
	}
	j := &jitted{f: f, donate: donate, variesShapes: variesShapes}
	return c.push(c.function("jit", func(c call) int {
		if len(donate) > 0 && slices.Max(donate) >= c.GetTop() {
			c.fail("argument %d is donated, but the call has only %d (they count from 0)",
				slices.Max(donate), c.GetTop())
		}
		values := c.from(1)
		return j.call(c, values, c.gather(values...), nil)
	}, f, j.weight()))
}

func (j *jitted) capacity() int {
	if j.variesShapes {
		return maxProgramsOfShapes
	}
	return maxPrograms
}

// weight returns a value through which the guards count against a memory limit.
func (j *jitted) weight() lua.LValue {
	j.handle = &lua.LUserData{Value: j, Metatable: lua.LNil}
	return j.handle
}

func (j *jitted) bytes() (total int64) {
	for _, p := range j.programs {
		total += int64(len(p.key) + p.guard.Bytes())
	}
	return total
}

// call pushes the results of the function for some values, which are gathered in in. Plan may be nil.
func (j *jitted) call(c call, values []lua.LValue, in forest, plan *client.Plan) int {
	options := client.JitOptions{Donate: j.donate, Plan: plan}
	// A recording with no trace around it is of a sharding rule. Its guard must see what the function reads.
	if c.client.Tracing(in.arrays...) || c.recorder.Recording() {
		return j.inline(c, values, in, options)
	}
	args := describeArguments(j.keyBuffer[:0], append(values, j.f), in)
	j.keyBuffer = args.key
	programs := j.programs // Spend may find that memory is short, and replace the list.
	for i, p := range programs {
		if p.key != string(args.key) || p.Stale() {
			continue
		}
		c.machine.Spend(c.LState, p.guard.Cost())
		if match, ok := p.guard.Check(args.roots); ok {
			copy(programs[1:i+1], programs)
			programs[0] = p
			return p.run(c, in, &match)
		}
	}
	return j.trace(c, in, args, options)
}

// inline makes the function part of the trace in progress, whose own guard then covers it.
func (j *jitted) inline(c call, values []lua.LValue, in forest, options client.JitOptions) int {
	var out forest
	f := c.lift(j.f, in, &out)
	if options.Plan == nil { // It can have the caller's own tables, and so change them as it would without jit.
		f = func([]*client.Array) ([]*client.Array, error) {
			out = c.gather(c.invoke(j.f, values...)...)
			return out.arrays, nil
		}
	}
	results, err := c.client.Inline(c.context(), options, f, in.arraysByTree()...)
	return c.deliver(out, results, err)
}

// trace makes a new program, keeps it if a guard can tell when it applies, and runs it.
func (j *jitted) trace(c call, in forest, args arguments, options client.JitOptions) int {
	j.countTrace(c, args, keysOf(in))
	recording := c.recorder.Start(c.LState, args.roots)
	succeeded := false
	defer func() {
		if !succeeded { // The state must not be left with tensors that have no values.
			recording.Undo()
		}
	}()
	p := j.compile(c, recording, in, options)
	match := recording.Match()

	p.key = string(args.key)
	p.guard, j.lastTrace.unrepeatable = recording.Guard()
	j.programs = slices.DeleteFunc(j.programs, func(old *program) bool { return old.guard.Expired() })
	if p.guard != nil {
		j.programs = slices.Insert(j.programs, 0, p)
		j.programs = slices.Delete(j.programs, min(len(j.programs), j.capacity()), len(j.programs))
		c.isolation.noteProgram(j, p)
	}
	count := p.run(c, in, &match)
	succeeded = true
	return count
}

// compile traces the function under a recording, which it stops.
func (j *jitted) compile(c call, recording *guard.Recording, in forest, options client.JitOptions) *program {
	defer recording.Stop()
	p, read := &program{}, map[*client.Array]bool{}
	options.OnRead = func(a *client.Array) { read[a] = true }
	withState := func(arrays []*client.Array) ([]*client.Array, error) {
		copies := c.with(in, arrays)
		recording.Enter(copies)
		results := c.gather(c.invoke(j.f, copies...)...)
		pinObjects(recording, results)
		p.results = results.withoutValues()
		state := c.gather(recording.Finish(c.lifetime)...)
		return slices.Concat(results.arrays, state.arrays), nil
	}
	compiled, captured, err := c.client.Jit(c.context(), options, withState, in.arraysByTree()...)
	c.check(err)
	p.Program, p.captured = compiled, findCaptures(recording, captured, read)
	return p
}

// findCaptures tells where a later call finds each captured tensor. Any other of the same signature will do there,
// unless the trace has read its values.
func findCaptures(recording *guard.Recording, captured []*client.Array, read map[*client.Array]bool) []capture {
	objects, numbers := recording.Objects(), map[*client.Array]int{}
	for i, v := range objects {
		a, isTensor := is[*client.Array](v)
		if !isTensor {
			continue
		}
		twin, hasTwin := numbers[a]
		if hasTwin { // The program takes the two as one.
			recording.Pin(objects[twin])
		}
		if hasTwin || read[a] {
			recording.Pin(v)
		}
		numbers[a] = i
	}
	return list.Map(captured, func(a *client.Array) capture {
		if number, ok := numbers[a]; ok {
			return capture{object: number}
		}
		return capture{fixed: a}
	})
}

// run pushes the results, and repeats the writes of the function.
func (p *program) run(c call, in forest, match *guard.Match) int {
	inputs := slices.Clip(in.arrays)
	for _, from := range p.captured {
		a := from.fixed
		if a == nil {
			a, _ = is[*client.Array](match.Object(from.object))
		}
		inputs = append(inputs, a)
	}
	outputs, err := p.Run(c.context(), inputs...)
	c.check(err)
	results, state := outputs[:len(p.results.arrays)], outputs[len(p.results.arrays):]
	match.Repeat(c.LState, list.Map(state, func(a *client.Array) lua.LValue { return c.toLua(a) }))
	return c.deliver(p.results, results, nil)
}

// countTrace warns, once, of a function that is traced again and again.
func (j *jitted) countTrace(c call, args arguments, keys []string) {
	cause := j.causeOfTrace(args, keys)
	j.lastTrace.keys = keys
	if cause == "" && j.traces > 0 {
		return
	}
	j.traces++
	if j.traces == warnAtTrace && !j.variesShapes {
		c.warn(c.locate(fmt.Errorf("the function has been traced %d times, because %s", j.traces, cause)).Error())
	}
}

// causeOfTrace says why no program will do. It returns "" if it is no doing of the function's or its arguments'.
func (j *jitted) causeOfTrace(args arguments, keys []string) string {
	const advice = " keeps changing; keep shapes fixed, and make a changing number a 0-d tensor"
	if j.lastTrace.unrepeatable != "" {
		return j.lastTrace.unrepeatable + "; do that outside the function, and pass in the result"
	}
	for _, p := range j.programs {
		if p.key == string(args.key) && !p.Stale() {
			return cmp.Or(p.guard.Changed(args.roots), "a function or a table that it uses") + advice
		}
	}
	last := j.lastTrace.keys
	if slices.Equal(keys, last) {
		return ""
	}
	changed := 0
	for changed < min(len(keys), len(last)) && keys[changed] == last[changed] {
		changed++
	}
	return fmt.Sprint("argument ", changed, advice)
}
