package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/cmd/tlua/internal/repl"
	"github.com/tlua/tlua/cmd/tlua/internal/session"
	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/runtime/client"
)

// invocation is what a command line that runs Lua asks for.
type invocation struct {
	backend     string
	cluster     clusterFlags
	statements  []string
	interactive bool
	report      string
	sandbox     bool
	dumpIR      []string
	profile     bool
	stopOnNaN   bool
	// args holds the script's path, or "-", and then its arguments. It may be empty.
	args []string
}

// defineScriptFlags defines the flags that a file and an example have in common.
func (v *invocation) defineScriptFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.SetInterspersed(false) // What follows the script is the script's.
	flags.StringVar(&v.backend, "backend", "cpu", "put new tensors on `BACKEND`, such as h100_8 or cluster.json")
	v.cluster.define(flags)
	flags.StringSliceVar(&v.dumpIR, "dump-ir", nil,
		"print programs after `PASSES`: trace, simplify, place, spmd, exec or all")
	flags.BoolVarP(&v.interactive, "interactive", "i", false, "enter the REPL afterwards")
	flags.BoolVar(&v.profile, "profile", false, "print where the time and memory went, which --report then saves")
	flags.BoolVar(&v.stopOnNaN, "stop-on-nan", false, "stop at the op that first computes a NaN or an infinity")
	flags.StringVar(&v.report, "report", "", "write the script's last report to `FILE`: .html, .json or .trace.json")
}

func (v *invocation) run(ctx context.Context) error {
	if len(v.args) == 0 {
		return v.runScript(ctx, scriptFile{})
	}
	script, err := readScript(ctx, v.args[0])
	if err != nil {
		return cmp.Or[error](ctx.Err(), usageError{err})
	}
	return v.runScript(ctx, script)
}

func (v *invocation) runScript(ctx context.Context, script scriptFile) error {
	if err := checkReportPath(v.report); err != nil {
		return err
	}
	options := session.Options{Sandbox: v.sandbox, DumpIR: v.dumpIR}
	modules := script.folder // where require looks first
	if v.sandbox && script.folder != "" {
		root, err := os.OpenRoot(script.folder)
		if err != nil {
			return err
		}
		defer root.Close() //nolint:errcheck // It is only read.
		options.Files, modules = root.FS(), "."
	}
	s, err := session.Open(options)
	if err != nil {
		return usageError{err}
	}
	defer s.Close()
	if err := v.cluster.use(s.Module.Client(), v.backend); err != nil {
		return err
	}
	s.VM.SetScriptDir(modules)
	if v.stopOnNaN {
		s.Module.Client().SetNaNStop(client.StopOnNaNOrInfinity)
	}

	if v.profile {
		return v.executeProfiled(ctx, s, script)
	}
	err = v.execute(ctx, s, script)
	exit, exited := errors.AsType[*luavm.Exit](err)
	succeeded := err == nil || exited && exit.Code == 0
	if v.report == "" || !succeeded {
		return err
	}
	if prediction := s.Module.LastReport(); prediction != nil {
		return prediction.Save(v.report, v.sources(script), s.Module.Source)
	}
	if profile := s.Module.LastProfile(); profile != nil {
		return profile.Save(v.report, v.sources(script), s.Module.Source)
	}
	const reason = "the script did not call tl.simulate or tl.estimate, and nothing was profiled"
	return fmt.Errorf("--report has nothing to write to %s: %s", v.report, reason)
}

// executeProfiled also gives the profile of a run that fails or is interrupted, as a slow one often is.
func (v *invocation) executeProfiled(ctx context.Context, s *session.Session, script scriptFile) (err error) {
	profile, refusal := s.Module.Client().Profile(func() { err = v.execute(ctx, s, script) })
	if refusal != nil {
		return refusal
	}
	fmt.Fprintln(os.Stderr, profile)
	if v.report == "" {
		return err
	}
	return cmp.Or(profile.Save(v.report, v.sources(script), s.Module.Source), err)
}

// sources gives the text of the chunks that the command was handed, which need not be in any file.
func (v *invocation) sources(script scriptFile) func(file string) string {
	texts := map[string]string{script.name: script.source}
	for i, statement := range v.statements {
		texts[statementName(i)] = statement
	}
	return func(name string) string { return texts[name] }
}

func statementName(index int) string {
	if index == 0 {
		return "(command line)"
	}
	return fmt.Sprintf("(command line %d)", index+1)
}

// execute runs the statements and the script, and then the REPL if it is asked for or there is nothing else.
func (v *invocation) execute(ctx context.Context, s *session.Session, script scriptFile) error {
	err := v.runChunks(ctx, s, script)
	wantsREPL := v.interactive || len(v.args)+len(v.statements) == 0
	if !wantsREPL || errors.As(err, new(*luavm.Exit)) {
		return err
	}

	// What a script leaves when it fails or is interrupted is what there is most reason to look at.
	// So its error is reported now, and its status is kept for the end.
	status := exitStatus(err)
	backend := s.Module.Client().Backend().Name
	err = repl.Run(ctx, s, fmt.Sprintf("tlua %s on backend %s. Try help(); Ctrl-D leaves.", version(), backend))
	alreadyReported := status == statusInterrupted && errors.Is(err, context.Canceled)
	hasNewError := err != nil && !alreadyReported
	if status == 0 || hasNewError {
		return err
	}
	return &luavm.Exit{Code: status}
}

// runChunks runs each -e and then the script, up to the first that fails.
func (v *invocation) runChunks(ctx context.Context, s *session.Session, script scriptFile) error {
	L := s.VM.State()
	words, arg := make([]lua.LValue, len(v.args)), L.NewTable()
	for i, word := range v.args {
		words[i] = lua.LString(word)
		arg.RawSetInt(i, words[i]) // The script's own path is arg[0].
	}
	L.SetGlobal("arg", arg)

	for i, statement := range v.statements {
		if err := s.Run(ctx, statementName(i), statement); err != nil {
			return err
		}
	}
	if len(v.args) == 0 {
		return nil
	}
	return s.Run(ctx, script.name, script.source, words[1:]...)
}
