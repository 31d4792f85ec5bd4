package repl

import (
	"bytes"
	"io"
	"os"
	"sync/atomic"

	"github.com/chzyer/readline"
)

// keyboard is both the editor's input and its completer, so that a pasted tab stays a tab. Otherwise pasting
// "x<TAB>= 1" would run "xpcall= 1". A tab that arrives together with the end of a line counts as pasted.
type keyboard struct {
	source     io.Reader
	completer  readline.AutoCompleter
	pastedTabs atomic.Int64
}

func (r *repl) newKeyboard() *keyboard {
	k := &keyboard{source: r.Stdin, completer: completer{r.VM.State(), r.locals}}
	if readline.Stdin != io.ReadCloser(os.Stdin) { // On Windows the library reads console events.
		k.source = readline.Stdin
	}
	return k
}

func (k *keyboard) Read(p []byte) (int, error) {
	n, err := k.source.Read(p)
	if bytes.ContainsAny(p[:n], "\r\n") {
		k.pastedTabs.Add(int64(bytes.Count(p[:n], []byte("\t"))))
	}
	return n, err
}

func (k *keyboard) Close() error { return nil }

// Do is called for each tab. See [completer.Do].
func (k *keyboard) Do(line []rune, cursor int) (suffixes [][]rune, length int) {
	if k.pastedTabs.Load() > 0 {
		k.pastedTabs.Add(-1)
		return [][]rune{{'\t'}}, 0
	}
	return k.completer.Do(line, cursor)
}
