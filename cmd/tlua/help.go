package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/reference"
	"github.com/tlua/tlua/internal/spell"
)

func helpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "help [TOPIC]",
		Short: "Describe a command, a function of tl, or a page of the manual such as guide",
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 1 {
				return usageErrorf("help takes one topic, got %d", len(args))
			}
			if named, rest, _ := command.Root().Find(args); len(rest) == 0 { // What it cannot find is left over.
				return named.Help()
			}
			text, err := reference.Search(args[0])
			if err != nil {
				return usageError{err}
			}
			_, err = fmt.Fprintln(command.OutOrStdout(), text)
			return err
		},
	}
}

// flagError suggests a flag for one that is unknown.
func flagError(command *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		name, isNear := spell.Near(unknown.GetSpecifiedName(), names)
		isLongFlag := unknown.GetSpecifiedShortnames() == ""
		if isNear && isLongFlag {
			err = fmt.Errorf("%w; did you mean --%s?", err, name)
		}
	}
	return usageError{err}
}

// mistypedCommand refuses a first word that names no file, but is close to a command.
func mistypedCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	looksLikePath := filepath.Base(args[0]) != args[0] || filepath.Ext(args[0]) != ""
	if looksLikePath {
		return nil
	}
	name, near := spell.Near(args[0], list.Map(root.Commands(), (*cobra.Command).Name))
	if _, err := os.Stat(args[0]); near && errors.Is(err, fs.ErrNotExist) {
		return usageErrorf("%q is neither a script nor a command; did you mean tlua %s?", args[0], name)
	}
	return nil
}
