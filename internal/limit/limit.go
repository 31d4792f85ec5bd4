// Package limit is what the interpreter and the tensor runtime share of a script's limits: the
// errors, and one budget of steps.
package limit

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
)

// The kinds of error that a host can tell apart with errors.Is.
var (
	ErrMemory   = errors.New("out of memory")
	ErrExceeded = errors.New("limit exceeded")
)

// Errorf returns an error that is of a kind, without repeating the kind's text.
func Errorf(kind error, format string, args ...any) error {
	return &ofKind{kind, fmt.Sprintf(format, args...)}
}

type ofKind struct {
	kind error
	text string
}

func (e *ofKind) Error() string { return e.text }
func (e *ofKind) Unwrap() error { return e.kind }

// Steps is the budget of one call from the host. A step is one Lua instruction, or about as much work
// in Go. It is safe for concurrent use, and a nil one never runs out.
type Steps struct {
	limit int64
	spent atomic.Int64
}

type stepsKey struct{}

// NewSteps returns a budget. The first free steps that it is told of do not count.
func NewSteps(limit, free int64) *Steps {
	s := &Steps{limit: min(limit, math.MaxInt64-free)}
	s.spent.Store(-free)
	return s
}

// In returns a context that carries the budget.
func (s *Steps) In(ctx context.Context) context.Context {
	if s == nil {
		return ctx
	}
	return context.WithValue(ctx, stepsKey{}, s)
}

// StepsOf returns the budget that a context carries, or nil.
func StepsOf(ctx context.Context) *Steps {
	steps, _ := ctx.Value(stepsKey{}).(*Steps)
	return steps
}

// Left returns how many more steps are allowed.
func (s *Steps) Left() int64 {
	if s == nil {
		return math.MaxInt64
	}
	return s.limit - s.spent.Load()
}

// Spend counts steps, and fails from the time that there have been too many.
func (s *Steps) Spend(steps int64) error {
	if s == nil || s.spent.Add(steps) <= s.limit {
		return nil
	}
	return Errorf(ErrExceeded, "script ran for more than the limit of %d steps", s.limit)
}
