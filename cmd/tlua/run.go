package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/cmd/tlua/internal/repl"
	"github.com/tlua/tlua/cmd/tlua/internal/session"
	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/report"
)

// invocation is what a command line that runs Lua asks for.
type invocation struct {
	backend     string
	statements  []string
	interactive bool
	report      string
	sandbox     bool
	dumpIR      []string
	// args holds the script's path, or "-", and then its arguments. It may be empty.
	args []string
}

// scriptFile is a script that has been read.
type scriptFile struct {
	name, source string
	// folder is "" for standard input and for an example.
	folder string
}

// defineScriptFlags defines the flags that a file and an example have in common.
func (v *invocation) defineScriptFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.SetInterspersed(false) // What follows the script is the script's.
	flags.StringVar(&v.backend, "backend", "cpu", "put new tensors on `BACKEND`, such as h100_8 or tpu_v5p_4x4x8")
	flags.StringSliceVar(&v.dumpIR, "dump-ir", nil, "print programs after `PASSES`: trace, simplify, place, spmd, exec or all")
	flags.BoolVarP(&v.interactive, "interactive", "i", false, "enter the REPL afterwards")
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
	if err := v.checkReport(); err != nil {
		return usageError{err}
	}
	options, modules := session.Options{Backend: v.backend, Sandbox: v.sandbox, DumpIR: v.dumpIR}, script.folder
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
	s.VM.SetScriptDir(modules)

	err = v.execute(ctx, s, script)
	if exit, ok := errors.AsType[*luavm.Exit](err); v.report == "" || err != nil && (!ok || exit.Code != 0) {
		return err
	}
	if s.Module.LastReport() == nil {
		return fmt.Errorf("--report has nothing to write to %s: the script did not call tl.simulate or tl.estimate", v.report)
	}
	return s.Module.LastReport().Save(v.report, v.given(script), s.Module.Source)
}

// given is the source of the chunks that the command was handed, which need not be in any file.
func (v *invocation) given(script scriptFile) func(file string) string {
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

// checkReport refuses before the run what could only fail after it.
func (v *invocation) checkReport() error {
	if v.report == "" {
		return nil
	}
	if err := report.CheckPath(v.report); err != nil {
		return fmt.Errorf("--report: %w", err)
	}
	if info, err := os.Stat(filepath.Dir(v.report)); err != nil || !info.IsDir() {
		return fmt.Errorf("--report: there is no folder %q", filepath.Dir(v.report))
	}
	return nil
}

// execute runs the statements, then the script, then the REPL.
func (v *invocation) execute(ctx context.Context, s *session.Session, script scriptFile) (err error) {
	L := s.VM.State()
	words, table := make([]lua.LValue, len(v.args)), L.NewTable()
	for i, word := range v.args {
		words[i] = lua.LString(word)
		table.RawSetInt(i, words[i])
	}
	L.SetGlobal("arg", table)

	for i := 0; i < len(v.statements) && err == nil; i++ {
		err = s.Run(ctx, statementName(i), v.statements[i])
	}
	if len(v.args) > 0 && err == nil {
		err = s.Run(ctx, script.name, script.source, words[1:]...)
	}
	if !v.interactive && len(v.args)+len(v.statements) > 0 || errors.As(err, new(*luavm.Exit)) {
		return err
	}
	// What a script leaves when it fails or is interrupted is what there is most reason to look at.
	status := exitStatus(err)
	banner := fmt.Sprintf("tlua %s on backend %s. Try help(); Ctrl-D leaves.", version(), (*client.Client)(s.Module.Client()).Backend().Name)
	err = repl.Run(ctx, s, banner)
	reported := status == statusInterrupted && errors.Is(err, context.Canceled)
	if status == 0 || err != nil && !reported {
		return err
	}
	return &luavm.Exit{Code: status}
}

// readScript gives up when ctx ends, as a pipe or a terminal may never.
func readScript(ctx context.Context, path string) (scriptFile, error) {
	script, done := scriptFile{name: path, folder: filepath.Dir(path)}, make(chan error, 1)
	if path == "-" {
		script = scriptFile{name: "stdin"}
	}
	go func() {
		var err error
		script.source, err = readSource(path)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return scriptFile{}, ctx.Err()
	case err := <-done:
		if system, ok := errors.AsType[*fs.PathError](err); ok {
			err = system.Err
		}
		if err != nil {
			return script, fmt.Errorf("cannot read the script %s: %w", script.name, err)
		}
		return script, nil
	}
}

func readSource(path string) (string, error) {
	if path == "-" {
		return session.ReadSource(os.Stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close() //nolint:errcheck // It is only read.
	return session.ReadSource(file)
}
