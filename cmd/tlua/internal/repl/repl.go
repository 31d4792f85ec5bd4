// Package repl reads Lua an entry at a time, runs it and prints its values.
package repl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/chzyer/readline"
	lua "github.com/yuin/gopher-lua"
	"golang.org/x/term"

	"github.com/tlua/tlua/cmd/tlua/internal/session"
	"github.com/tlua/tlua/internal/luavm"
)

const (
	// chunkName is what errors call the input. Its lines are numbered through the whole session.
	chunkName = "stdin"

	firstPrompt = "> "
	morePrompt  = ">> "
)

type repl struct {
	*session.Session
	locals scope
	// terminal says that a person is typing, so that neither an error nor Ctrl-C counts against the run.
	terminal bool
	style    style
	failed   bool
}

// Run reads entries from standard input until it ends. On a terminal it first prints the banner. With
// other input it goes on after an error too, but then ends with the status of a failed script.
func Run(ctx context.Context, s *session.Session, banner string) error {
	r := &repl{Session: s, locals: scope{}, terminal: term.IsTerminal(int(os.Stdin.Fd()))}
	if r.terminal {
		return r.runOnTerminal(context.WithoutCancel(ctx), banner)
	}
	err := r.loop(ctx, func(string) (string, error) { return r.plainLine(ctx) })
	if err == nil && r.failed {
		return &luavm.Exit{Code: 1}
	}
	return err
}

// plainLine reads a line with no editing.
func (r *repl) plainLine(ctx context.Context) (string, error) {
	const maxLine = 64 << 20
	var line []byte
	err := r.Reading(ctx, func() error {
		for more := true; more; {
			part, isPrefix, err := r.Stdin.ReadLine()
			line = append(line, part...)
			more = isPrefix
			if err != nil && len(line) == 0 {
				return err
			}
			if len(line) > maxLine {
				return fmt.Errorf("a line of the input is longer than the limit of %d bytes", maxLine)
			}
		}
		return nil
	})
	return strings.TrimPrefix(string(line), "\uFEFF"), err
}

// loop gathers lines into entries and runs each, until the input ends or an error ends the session.
func (r *repl) loop(ctx context.Context, read func(prompt string) (string, error)) error {
	var pending entry
	var unfinished error // what is wrong with the pending entry, should no more lines come
	for {
		prompt := firstPrompt
		if unfinished != nil {
			prompt = morePrompt
		}
		line, err := read(prompt)
		switch {
		case errors.Is(err, readline.ErrInterrupt):
			pending, unfinished = entry{}, nil
			continue
		case errors.Is(err, io.EOF):
			return r.report(unfinished)
		case err != nil:
			return err
		}

		pending.add(line, r.AddLine(chunkName, line))
		chunk, err := r.locals.compile(r.VM.State(), pending)
		if errors.As(err, new(incomplete)) {
			unfinished = r.Locate(err)
			continue
		}
		pending, unfinished = entry{}, nil
		if err != nil {
			err = r.Locate(err)
		} else {
			err = r.evaluate(ctx, chunk)
		}
		if fatal := r.report(err); fatal != nil {
			return fatal
		}
	}
}

// evaluate prints inside the call, as a __tostring method may fail or be interrupted like any code.
func (r *repl) evaluate(ctx context.Context, chunk lua.LGFunction) error {
	if r.terminal {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, os.Interrupt)
		defer stop()
	}
	_, err := r.Call(ctx, r.VM.State().NewFunction(func(L *lua.LState) int {
		r.printValues(L, chunk(L))
		return 0
	}))
	return err
}

// printValues prints the top count values of L: on one line, unless one of them needs several.
func (r *repl) printValues(L *lua.LState, count int) {
	if count == 0 {
		return
	}
	if count == 1 && L.Get(-1) == r.Help { // Someone who types only "help" wants more than its address.
		L.Call(0, 0)
		return
	}
	texts, separator := make([]string, count), "\t"
	for i := range texts {
		texts[i] = inspect(L, L.Get(i-count))
		if strings.Contains(texts[i], "\n") {
			separator = "\n"
		}
	}
	if _, err := fmt.Println(strings.Join(texts, separator)); err != nil {
		luavm.Raise(L, err.Error())
	}
}

// report prints an error that the session survives, and returns any other.
func (r *repl) report(err error) error {
	failure, isLua := errors.AsType[*session.Failure](err)
	switch {
	case errors.Is(err, context.Canceled) && r.terminal:
		fmt.Fprintln(os.Stderr, "\n"+r.style.paint(red, "interrupted"))
	case errors.Is(err, context.Canceled) || !isLua:
		return err
	default:
		r.failed = true
		fmt.Fprintln(os.Stderr, r.style.paint(red, failure.Error()))
		if failure.Excerpt != "" {
			fmt.Fprintln(os.Stderr, failure.Excerpt)
		}
		if callers := traceback(failure.Lua.Traceback); callers != "" {
			fmt.Fprintln(os.Stderr, r.style.paint(faint, callers))
		}
	}
	return nil
}

// traceback drops the REPL's own frame. It returns "" if only the entry itself was running.
func traceback(whole string) string {
	frames := strings.TrimSuffix(whole, "\n\t[C]: ?")
	luaFrames := strings.Count(frames, "\n\t") - strings.Count(frames, "\n\t[C]")
	if luaFrames < 2 {
		return ""
	}
	return frames
}
