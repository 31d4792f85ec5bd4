package repl

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/chzyer/readline"
	"golang.org/x/term"
)

const historyLines = 5000

// style says whether text is coloured.
type style bool

// The terminal's codes for the styles of text.
const (
	bold  = 1
	faint = 2
	red   = 31
)

func (s style) paint(code int, text string) string {
	if !s {
		return text
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", code, text)
}

// runOnTerminal runs the loop with a line editor. That draws on standard error, so that standard output
// holds only values, and may be sent to a file.
func (r *repl) runOnTerminal(ctx context.Context, banner string) error {
	// Between entries Ctrl-C must not end the process, and the state with it.
	ignored := make(chan os.Signal, 1)
	signal.Notify(ignored, os.Interrupt)
	defer signal.Stop(ignored)

	canDraw := term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb"
	r.style = style(canDraw && os.Getenv("NO_COLOR") == "")
	fmt.Fprintln(os.Stderr, banner)
	if !canDraw {
		return r.loop(ctx, func(prompt string) (string, error) { return r.promptPlainly(ctx, prompt) })
	}
	history, err := historyFile()
	if err != nil {
		fmt.Fprintln(os.Stderr, "warning: history will not be saved:", err)
	}
	keys := r.newKeyboard()
	editor, err := readline.NewEx(&readline.Config{
		Stdin: keys, Stdout: os.Stderr, AutoComplete: keys,
		HistoryFile: history, HistoryLimit: historyLines, HistorySearchFold: true, EOFPrompt: "\n",
	})
	if err != nil {
		return err
	}
	defer editor.Close() //nolint:errcheck // It only restores the terminal.
	return r.loop(ctx, func(prompt string) (string, error) {
		editor.SetPrompt(r.style.paint(bold, prompt))
		return editor.Readline()
	})
}

// promptPlainly leaves editing to the terminal, on which Ctrl-C is then a signal.
func (r *repl) promptPlainly(ctx context.Context, prompt string) (string, error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	fmt.Fprint(os.Stderr, prompt)
	line, err := r.plainLine(ctx)
	if errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr)
		return "", readline.ErrInterrupt
	}
	return line, err
}

// historyFile returns a path in a folder that only the user can enter. The file's own mode would not
// do, as the editor replaces the file with one that all can read whenever it trims it.
func historyFile() (string, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	folder := filepath.Join(home, ".tlua")
	if err := errors.Join(os.MkdirAll(folder, 0o700), os.Chmod(folder, 0o700)); err != nil {
		return "", err
	}
	path := filepath.Join(folder, "history")
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return "", err
	}
	return path, file.Close()
}
