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
	names := []string{target, name, target + "/" + name}
	return o.Match == nil || slices.ContainsFunc(names, o.Match.MatchString)
}

// Run runs the shards of all the targets in parallel. It leaves out a target with no chosen case.
// After a cancellation it returns the results that were complete.
func Run(ctx context.Context, targets []Target, o Options) (results []Result) {
	runs := make([]targetRun, len(targets))
	var jobs []func()
	for i, target := range targets {
		run, count := &runs[i], *cmp.Or(target.ShardCount, new(1))
		run.shards = make([][]Case, count)
		run.pending.Add(count)
		for shard := range count {
			jobs = append(jobs, func() {
				defer run.pending.Done()
				run.shards[shard] = o.runShard(ctx, target, shard, count)
			})
		}
	}
	go startInOrder(jobs)

	for i, target := range targets {
		runs[i].pending.Wait()
		result := merge(target, runs[i].shards)
		if ctx.Err() != nil || len(result.Cases) == 0 {
			continue
		}
		results = append(results, result)
		if o.Done != nil {
			o.Done(result)
		}
	}
	return results
}

// targetRun gathers the cases of each shard of a target.
type targetRun struct {
	shards  [][]Case
	pending sync.WaitGroup
}

// startInOrder runs as many jobs at once as there are processors.
func startInOrder(jobs []func()) {
	running := make(chan struct{}, runtime.GOMAXPROCS(0))
	for _, job := range jobs {
		running <- struct{}{}
		go func() {
			job()
			<-running
		}()
	}
}

// merge puts the cases of a target's shards back in the order of the file.
func merge(target Target, shards [][]Case) Result {
	cases := slices.Concat(shards...)
	slices.SortStableFunc(cases, func(a, b Case) int { return a.position - b.position })
	// Every shard reports a file that fails to load.
	isRepeat := func(a, b Case) bool { return a.position == b.position && a.Message == b.Message }
	cases = slices.CompactFunc(cases, isRepeat)

	r := Result{Name: target.Name, File: target.File, Backend: target.Backend, Status: Skipped, Cases: cases}
	for _, c := range cases {
		r.Seconds += c.Seconds
		if c.Status != Skipped && r.Status != Failed {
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
	isHeldBack := !o.Manual && slices.Contains(target.Tags, "manual")
	switch {
	case target.Err != nil:
		return ofFile(Failed, target.Err.Error())
	case ctx.Err() != nil, isHeldBack && !o.chooses(target.Name, ""):
		return nil
	case isHeldBack:
		return ofFile(Skipped, "tagged manual")
	}

	limit := time.Duration(target.LimitSeconds * float64(time.Second))
	tooSlow := fmt.Errorf("over the time limit of %v; give the suite a larger size or more shards", limit)
	ctx, stop := context.WithTimeoutCause(ctx, limit, tooSlow)
	defer stop()
	s, err := newSession(target)
	if err != nil {
		return ofFile(Failed, err.Error())
	}
	defer s.close()
	loaded := s.observe(ctx, wholeFile, -1, func() error { return s.load(ctx) })
	if loaded.Status != Passed {
		return []Case{loaded}
	}
	if len(s.cases) == 0 {
		return ofFile(Failed, target.File+" declares no case")
	}
	for position, c := range s.cases {
		if position%count == shard && o.chooses(target.Name, c.name) {
			cases = append(cases, s.runCase(ctx, position))
		}
	}
	return cases
}

func (s *session) runCase(ctx context.Context, position int) Case {
	c := s.cases[position]
	if ctx.Err() != nil {
		return Case{Name: c.name, Status: Failed, Message: "not run: " + context.Cause(ctx).Error(), position: position}
	}
	return s.observe(ctx, c.name, position, func() error {
		_, err := s.vm.Call(ctx, c.run)
		return err
	})
}

// observe times a step, and keeps what it writes and how it ends.
func (s *session) observe(ctx context.Context, name string, position int, step func() error) Case {
	s.output = transcript{}
	started := time.Now()
	err := step()
	seconds := time.Since(started).Seconds()
	c := Case{Name: name, Status: Passed, Seconds: seconds, Output: s.output.String(), position: position}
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
	c.Traceback = failure.Traceback
	if ctx.Err() != nil {
		c.Message = fmt.Sprintf("%s:%d: %v", failure.File, failure.Line, context.Cause(ctx))
	}
	return c
}
