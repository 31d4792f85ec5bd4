// Package jinja renders the Jinja templates that models use to lay out a chat, as transformers sets Jinja up: with
// trim_blocks, lstrip_blocks and loop controls, and with values that act as Python's do but cannot be changed.
//
// A template comes from a download, so it is not trusted. It reaches nothing but the variables that it is given, and
// it stops with its context and at limits on its depth and memory. That is why this package exists: neither gonja
// nor ardanlabs/jinja takes a context.
//
// The parser turns a template straight into Go closures, one for each expression and statement.
package jinja

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/tlua/tlua/internal/limit"
)

const (
	maxSourceBytes = 1 << 20
	// maxDepth bounds the nesting of expressions, statements, macro calls and values, all together.
	maxDepth = 2000
	// maxAllocated bounds the bytes of all the texts and lists that one rendering makes.
	maxAllocated = 1 << 30
	// itemBytes is what an item of a list counts for.
	itemBytes = 32
)

// Function is a function that a template can call with one text. Its error ends the rendering.
type Function func(argument string) (string, error)

// Render returns the text of a template. A variable is nil, a bool, an int, a float64, a string, a [Function], or an
// []any or [*Dict] of those. Memory may be nil, for no limit but this package's own.
func Render(ctx context.Context, memory limit.Memory, source string, variables map[string]any) (string, error) {
	if len(source) > maxSourceBytes {
		return "", limit.Errorf(limit.ErrExceeded, "it is longer than the limit of %d bytes", maxSourceBytes)
	}
	r := &rendering{steps: limit.StepsOf(ctx), line: 1}
	var text string
	err := limit.Run(ctx, memory, func(guard *limit.Guard) error {
		const parsedBytesPerByte = 128
		r.guard = guard
		r.allocate(parsedBytesPerByte * len(source))
		body := parse(r, source)
		top := &scope{rendering: r, variables: globals()}
		maps.Copy(top.variables, variables)
		text = top.capture(body)
		return nil
	})
	if err != nil {
		return "", fmt.Errorf("line %d: %w", r.line, err)
	}
	return text, nil
}

// rendering is the state of one call of [Render]. Its methods fail by stopping the guard.
type rendering struct {
	guard *limit.Guard
	steps *limit.Steps
	// line is the line of the template that is being parsed or run.
	line   int
	depth  int
	output *strings.Builder
	// reserved is the part of allocated that the guard has been told of.
	allocated, reserved int
}

// fail ends the rendering. It has a result so that a function can end with it.
func (r *rendering) fail(format string, args ...any) any {
	r.guard.Check(fmt.Errorf(format, args...))
	return nil
}

func (r *rendering) work(steps int) {
	r.guard.Work(steps)
	r.guard.Check(r.steps.Spend(int64(steps)))
}

// allocate comes before a text or a list is made.
func (r *rendering) allocate(bytes int) {
	const reserveEvery, bytesPerStep = 256 << 10, 16
	if bytes > maxAllocated-r.allocated {
		r.guard.Check(limit.Errorf(limit.ErrExceeded, "it makes more than the limit of %d bytes", maxAllocated))
	}
	r.work(bytes / bytesPerStep)
	r.allocated += bytes
	if r.allocated-r.reserved > reserveEvery {
		r.guard.Reserve(r.allocated - r.reserved)
		r.reserved = r.allocated
	}
}

// allocateTimes is allocate for a product, which may overflow.
func (r *rendering) allocateTimes(count, bytes int) {
	r.allocate(int(min(float64(count)*float64(bytes), maxAllocated+1)))
}

// enter goes one level deeper, until the matching leave.
func (r *rendering) enter() {
	r.work(1)
	r.depth++
	if r.depth > maxDepth {
		r.guard.Check(limit.Errorf(limit.ErrExceeded, "it nests or recurses more than %d deep", maxDepth))
	}
}

func (r *rendering) leave() { r.depth-- }

func (r *rendering) write(out *strings.Builder, text string) {
	r.allocate(len(text))
	out.WriteString(text)
}

// scope has the variables of the template, of one iteration of a loop, or of one call of a macro.
type scope struct {
	*rendering
	variables map[string]any
	outer     *scope
}

func (s *scope) inner() *scope { return &scope{s.rendering, map[string]any{}, s} }

func (s *scope) lookUp(name string) any {
	for ; s != nil; s = s.outer {
		if value, ok := s.variables[name]; ok {
			return value
		}
	}
	return undefined{name}
}

type expression func(*scope) any

func (s *scope) eval(e expression) any {
	s.enter()
	defer s.leave()
	return e(s)
}

// flow says how a statement ended.
type flow int

const (
	finished flow = iota
	broke
	continued
)

type statement func(*scope) flow

// block is statements in order, with the line of each.
type block []numberedStatement

type numberedStatement struct {
	line int
	run  statement
}

func (s *scope) run(body block) flow {
	s.enter()
	defer s.leave()
	for _, each := range body {
		s.work(1)
		s.line = each.line
		if ending := each.run(s); ending != finished {
			return ending
		}
	}
	return finished
}

// capture runs a block, and returns what it wrote.
func (s *scope) capture(body block) string {
	outer := s.output
	s.output = &strings.Builder{}
	s.run(body)
	text := s.output.String()
	s.output = outer
	return text
}
