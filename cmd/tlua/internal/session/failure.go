package session

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/internal/printable"
)

const (
	// maxSource is the longest chunk that luavm compiles.
	maxSource = 64 << 20
	// maxExcerpt is how many characters of a line are shown.
	maxExcerpt = 160
)

// Failure is a Lua error, with the text of the line that it blames.
type Failure struct {
	Lua *luavm.Error
	// Excerpt is the numbered line, or "" if its text is not known.
	Excerpt string
}

func (f *Failure) Error() string { return f.Lua.Message }
func (f *Failure) Unwrap() error { return f.Lua }

// ReadSource reads the text of a script. A byte-order mark, which editors on Windows write, is
// obeyed and dropped.
func ReadSource(r io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, textunicode.BOMOverride(transform.Nop)), maxSource+1))
	if len(text) > maxSource {
		return "", fmt.Errorf("it is longer than the limit of %d bytes", maxSource)
	}
	return string(text), err
}

// AddLine adds to the text of a chunk that arrives a line at a time, and returns the line's number.
func (s *Session) AddLine(name, line string) int {
	s.sources[name] = append(s.sources[name], line)
	return len(s.sources[name])
}

// Locate turns a [*luavm.Error] into a [*Failure], and leaves any other error as it is.
func (s *Session) Locate(err error) error {
	cause, ok := errors.AsType[*luavm.Error](err)
	if !ok {
		return err
	}
	failure := &Failure{Lua: cause}
	if lines := s.lines(cause.File); cause.Line >= 1 && cause.Line <= len(lines) {
		if text := excerptOf(lines[cause.Line-1]); text != "" {
			failure.Excerpt = fmt.Sprintf("%5d | %s", cause.Line, text)
		}
	}
	return failure
}

// lines reads a chunk that a script loaded itself from its file. A script can give a chunk any name,
// so this reads only what the script could.
func (s *Session) lines(name string) []string {
	if lines, ok := s.sources[name]; ok {
		return lines
	}
	files, path := s.options.Files, filepath.ToSlash(filepath.Clean(name))
	if !s.options.Sandbox {
		files, path = os.DirFS(filepath.Dir(name)), filepath.Base(name)
	}
	if files == nil {
		return nil
	}
	if info, err := fs.Stat(files, path); err != nil || !info.Mode().IsRegular() || info.Size() > maxSource {
		return nil
	}
	text, _ := fs.ReadFile(files, path) // Without it, the error goes without its line.
	return splitLines(string(text))
}

func splitLines(source string) []string {
	return strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
}

// excerptOf shortens a line, and replaces the characters that a terminal would obey.
func excerptOf(line string) string {
	line = strings.TrimSpace(printable.Text(line))
	if short := fmt.Sprintf("%.*s", maxExcerpt, line); short != line {
		return short + "..."
	}
	return line
}
