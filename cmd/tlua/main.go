// Command tlua runs Lua scripts that build, shard, run and simulate tensor programs.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/spf13/cobra"
	lua "github.com/yuin/gopher-lua"
	"golang.org/x/term"

	"github.com/tlua/tlua/bindings"
	"github.com/tlua/tlua/internal/luavm"
)

// The exit statuses, besides 0 and a script's own.
const (
	statusFailed      = 1
	statusUsage       = 2
	statusInterrupted = 130
)

// usageError is a command line that makes no sense.
type usageError struct{ error }

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	return exitStatus(rootCommand().ExecuteContext(ctx))
}

// exitStatus reports an error, and returns the status that goes with it.
func exitStatus(err error) int {
	if exit, ok := errors.AsType[*luavm.Exit](err); ok {
		return exit.Code
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, context.Canceled):
		fmt.Fprintln(os.Stderr, "tlua: interrupted")
		return statusInterrupted
	case errors.As(err, &usageError{}):
		fmt.Fprintf(os.Stderr, "tlua: %v\nSee tlua --help.\n", err)
		return statusUsage
	}
	fmt.Fprintln(os.Stderr, "tlua:", err)
	if failure, ok := errors.AsType[*luavm.Error](err); ok && failure.Traceback != "" {
		fmt.Fprintln(os.Stderr, failure.Traceback)
	}
	return statusFailed
}

func rootCommand() *cobra.Command {
	var backend string
	var statements []string
	command := &cobra.Command{
		Use:           "tlua [flags] [FILE [ARG...]]",
		Short:         "Build, shard, run and simulate tensor programs in Lua",
		Args:          cobra.ArbitraryArgs,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 && len(statements) == 0 {
				return usageError{errors.New("give a script, or code with -e")}
			}
			return runScript(command.Context(), backend, statements, args)
		},
	}
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	flags := command.Flags()
	flags.SetInterspersed(false) // What follows the script is the script's.
	flags.StringVar(&backend, "backend", "cpu", "where new tensors go, such as h100_8 or tpu_v5p_4x4x8")
	flags.StringArrayVarP(&statements, "execute", "e", nil, "run `CODE` before any script")
	command.AddCommand(testCommand())
	return command
}

func runScript(ctx context.Context, backend string, statements, args []string) error {
	vm := luavm.New(luavm.Options{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.LookupEnv})
	defer vm.Close()
	L := vm.State()
	module, err := bindings.Open(L, bindings.Options{Backend: backend, Stderr: os.Stderr, Terminal: term.IsTerminal(int(os.Stderr.Fd()))})
	if err != nil {
		return usageError{err}
	}
	defer module.Close() //nolint:errcheck // It cannot fail.
	execute := func(name, source string, args ...lua.LValue) error {
		chunk, err := luavm.Load(L, name, source)
		if err == nil {
			_, err = vm.Call(ctx, chunk, args...)
		}
		return err
	}
	words, table := make([]lua.LValue, len(args)), L.NewTable()
	for i, word := range args {
		words[i] = lua.LString(word)
		table.RawSetInt(i, words[i])
	}
	L.SetGlobal("arg", table)
	for _, statement := range statements {
		if err := execute("(command line)", statement); err != nil {
			return err
		}
	}
	if len(args) == 0 {
		return nil
	}
	name, source, err := readScript(args[0])
	if err != nil {
		return err
	}
	vm.SetScriptDir(filepath.Dir(name))
	return execute(name, string(source), words[1:]...)
}

func readScript(path string) (name string, source []byte, err error) {
	if path == "-" {
		source, err = io.ReadAll(os.Stdin)
		return "stdin", source, err
	}
	source, err = os.ReadFile(path)
	return path, source, err
}
