package session

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/internal/printable"
)

// maxExcerpt is how many characters of a line are shown.
const maxExcerpt = 160

// Failure is a Lua error, with the text of the line that it blames.
type Failure struct {
	Lua *luavm.Error
	// Excerpt is the numbered line, or "" if its text is not known.
	Excerpt string
}

func (f *Failure) Error() string { return f.Lua.Message }
func (f *Failure) Unwrap() error { return f.Lua }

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

// excerptOf shortens a line, and replaces the characters that a terminal would obey.
func excerptOf(line string) string {
	line = strings.TrimSpace(printable.Text(line))
	if short := fmt.Sprintf("%.*s", maxExcerpt, line); short != line {
		return short + "..."
	}
	return line
}
