// Command tlua runs Lua scripts that build, shard, run and simulate tensor programs.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tlua/tlua/cmd/tlua/internal/session"
	"github.com/tlua/tlua/internal/limit"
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

func usageErrorf(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(cancelOnTerminate(), os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop) // A second Ctrl-C ends even a script that waits for the system.
	cobra.MousetrapHelpText = "" // On Windows, a double click opens the REPL.
	// Otherwise Go lets garbage grow as large as the live tensors, even where those fill the machine.
	// Reading a container's limit takes several files, so start-up goes on meanwhile.
	go func() { debug.SetMemoryLimit(limit.MachineMemory()) }()
	command, err := rootCommand().ExecuteContextC(ctx)
	if errors.Is(context.Cause(ctx), errTerminated) {
		return statusTerminated
	}
	if errors.As(err, &usageError{}) {
		advice := "See " + command.CommandPath() + " --help."
		err = fmt.Errorf("%w\n%s", err, advice)
	}
	return exitStatus(err)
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
		fmt.Fprintln(os.Stderr, "tlua:", err)
		return statusUsage
	}
	fmt.Fprintln(os.Stderr, "tlua:", err)
	if failure, ok := errors.AsType[*session.Failure](err); ok {
		for _, detail := range []string{failure.Excerpt, failure.Lua.Traceback} {
			if detail != "" {
				fmt.Fprintln(os.Stderr, detail)
			}
		}
	}
	return statusFailed
}

const examples = `  tlua                                       the REPL
  tlua help guide                            a short tour
  tlua example train_gpt                     train a small GPT on 8 simulated H100s
  tlua --backend h100_8 train.lua --steps 5  flags after the script are the script's
  tlua -e 'print(tl.ones{2}:sum())'
  tlua -i setup.lua                          run a script, and then the REPL
  tlua - < script.lua                        read the script from standard input`

func rootCommand() *cobra.Command {
	var v invocation
	command := &cobra.Command{
		Use:               "tlua [flags] [FILE [ARG...]]",
		Short:             "Build, shard, run and simulate tensor programs in Lua",
		Example:           examples,
		Version:           version(),
		Args:              mistypedCommand,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		SilenceErrors:     true,
		SilenceUsage:      true,
		RunE: func(command *cobra.Command, args []string) error {
			v.args = args
			return v.run(command.Context())
		},
	}
	command.SetFlagErrorFunc(flagError)
	command.SetHelpCommand(helpCommand())
	v.defineScriptFlags(command)
	flags := command.Flags()
	flags.StringArrayVarP(&v.statements, "execute", "e", nil, "run `CODE` before any script")
	flags.BoolVar(&v.sandbox, "sandbox", false,
		"limit the script's memory and steps, and let it read only its own folder")
	command.AddCommand(
		estimateCommand(), searchCommand(), servingCommand(), testCommand(), explainCommand(),
		exampleCommand(), pullCommand(), backendsCommand(), annotationsCommand(),
	)
	command.TraverseChildren = slices.Contains(os.Args, "-") // Or cobra takes the word after it for a subcommand.
	return command
}
