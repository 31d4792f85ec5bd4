package session

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxSource is the longest chunk that luavm compiles.
const maxSource = 64 << 20

// ReadSource reads the text of a script. A byte-order mark, which editors on Windows write, is
// obeyed and dropped.
func ReadSource(r io.Reader) (string, error) {
	decoded := transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, maxSource+1))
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

// lines returns the text of a chunk. One that a script loaded itself is read from its file. A script can give
// a chunk any name, so this reads only what the script could.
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
