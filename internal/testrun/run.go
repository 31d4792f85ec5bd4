package testrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm"
)

// Status is how a case or a target ended.
type Status string

// A target has failed if any case has, and is skipped if all are.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Result is the outcome of a target.
type Result struct {
	Name    string `json:"name"`
	File    string `json:"file"`
	Backend string `json:"backend"`
	Status  Status `json:"status"`
	// Seconds is the sum over the cases, whichever shards ran them.
	Seconds float64 `json:"seconds"`
	Cases   []Case  `json:"cases"`
}

// Case is the outcome of a case, or of what a file does outside its cases.
type Case struct {
	Name    string  `json:"name"`
	Status  Status  `json:"status"`
	Seconds float64 `json:"seconds"`
	// Message is the error, which starts with its file and line, or the reason for a skip.
	Message   string `json:"message,omitempty"`
	Traceback string `json:"traceback,omitempty"`
	Output    string `json:"output,omitempty"`

	position int
}

// wholeFile is the name of the Case for all that is outside a case.
const wholeFile = "(file)"

// Options configure [Run]. The zero value is ready for use.
type Options struct {
	// Match, unless nil, chooses the cases for which it matches TARGET, CASE or TARGET/CASE.
	Match *regexp.Regexp
	// Manual also runs the targets with that tag.
	Manual bool
	// Done, unless nil, is given each result in order, as soon as it is known.
	Done func(Result)
}

func (o Options) chooses(target, name string) bool {
	return o.Match == nil || slices.ContainsFunc([]string{target, name, target + "/" + name}, o.Match.MatchString)
}

// Run runs the shards of all the targets in parallel. It leaves out a target with no chosen case.
// After a cancellation it returns the results that were complete.
func Run(ctx context.Context, targets []Target, o Options) (results []Result) {
	shards, pending := make([][][]Case, len(targets)), make([]sync.WaitGroup, len(targets))
	var queue []func()
	for i, target := range targets {
		shards[i] = make([][]Case, *cmp.Or(target.ShardCount, new(1)))
		pending[i].Add(len(shards[i]))
		for shard := range shards[i] {
			queue = append(queue, func() {
				defer pending[i].Done()
				shards[i][shard] = o.runShard(ctx, target, shard, len(shards[i]))
			})
		}
	}
	go func() {
		running := make(chan struct{}, runtime.GOMAXPROCS(0))
		for _, job := range queue {
			running <- struct{}{}
			go func() { job(); <-running }()
		}
	}()
	for i, target := range targets {
		pending[i].Wait()
		if result := merge(target, shards[i]); ctx.Err() == nil && len(result.Cases) > 0 {
			if results = append(results, result); o.Done != nil {
				o.Done(result)
			}
		}
	}
	return results
}

func merge(target Target, shards [][]Case) Result {
	cases := slices.Concat(shards...)
	slices.SortStableFunc(cases, func(a, b Case) int { return a.position - b.position })
	// Each shard says the same of the file.
	cases = slices.CompactFunc(cases, func(a, b Case) bool { return a.position == b.position && a.Message == b.Message })
	r := Result{Name: target.Name, File: target.File, Backend: target.Backend, Status: Skipped, Cases: cases}
	for _, c := range cases {
		if r.Seconds += c.Seconds; c.Status != Skipped && r.Status != Failed {
			r.Status = c.Status
		}
	}
	return r
}

// runShard runs every count-th case of a target in a fresh runtime.
func (o Options) runShard(ctx context.Context, target Target, shard, count int) (cases []Case) {
	ofFile := func(status Status, message string) []Case {
		return []Case{{Name: wholeFile, Status: status, Message: message, position: -1}}
	}
	switch {
	case target.Err != nil:
		return ofFile(Failed, target.Err.Error())
	case ctx.Err() != nil:
		return nil
	case !o.Manual && slices.Contains(target.Tags, "manual"):
		if !o.chooses(target.Name, "") {
			return nil
		}
		return ofFile(Skipped, "tagged manual")
	}
	limit := time.Duration(target.LimitSeconds * float64(time.Second))
	ctx, stop := context.WithTimeoutCause(ctx, limit, fmt.Errorf("over the time limit of %v; give the suite a larger size or more shards", limit))
	defer stop()
	s, err := newSession(target)
	if err != nil {
		return ofFile(Failed, err.Error())
	}
	defer s.close()
	if loaded := s.observe(ctx, wholeFile, -1, func() error { return s.load(ctx) }); loaded.Status != Passed {
		return []Case{loaded}
	}
	if len(s.cases) == 0 {
		return ofFile(Failed, target.File+" declares no case")
	}
	for i, c := range s.cases {
		switch {
		case i%count != shard || !o.chooses(target.Name, c.name):
		case ctx.Err() != nil:
			cases = append(cases, Case{Name: c.name, Status: Failed, Message: "not run: " + context.Cause(ctx).Error(), position: i})
		default:
			cases = append(cases, s.observe(ctx, c.name, i, func() error {
				_, err := s.vm.Call(ctx, c.run)
				return err
			}))
		}
	}
	return cases
}

// observe times a step, and keeps what it writes and how it ends.
func (s *session) observe(ctx context.Context, name string, position int, step func() error) Case {
	s.output = transcript{}
	started := time.Now()
	err := step()
	c := Case{Name: name, Status: Passed, Seconds: time.Since(started).Seconds(), Output: s.output.String(), position: position}
	if err == nil {
		return c
	}
	c.Status, c.Message = Failed, err.Error()
	if exit, ok := errors.AsType[*luavm.Exit](err); ok {
		c.Message = fmt.Sprintf("it called os.exit(%d)", exit.Code)
	}
	failure, ok := errors.AsType[*luavm.Error](err)
	if !ok {
		return c
	}
	if raised, ok := failure.Value.(*lua.LTable); ok && raised.RawGetString("skipped") != lua.LNil {
		c.Status, c.Message = Skipped, raised.RawGetString("skipped").String()
		return c
	}
	if c.Traceback = failure.Traceback; ctx.Err() != nil {
		c.Message = fmt.Sprintf("%s:%d: %v", failure.File, failure.Line, context.Cause(ctx))
	}
	return c
}
