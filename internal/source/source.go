// Package source reads the files that reports quote.
package source

import (
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxBytes is the size of the largest file that is quoted.
const maxBytes = 16 << 20

// A script or a StableHLO module can name any file, and a page gets passed around. So only programs are quoted.
var extensions = []string{".lua", ".py", ".mlir"}

// Anywhere returns the text of a program's file on this machine, or "".
func Anywhere(file string) string { return Within(osFiles{}, file) }

// Within is [Anywhere] for the files of a sandbox, which may be nil.
func Within(files fs.FS, file string) string {
	if files == nil || !slices.Contains(extensions, strings.ToLower(path.Ext(file))) {
		return ""
	}
	file = path.Clean(file)
	// To open a pipe would be to wait for its writer.
	if info, err := fs.Stat(files, file); err != nil || !info.Mode().IsRegular() || info.Size() > maxBytes {
		return ""
	}
	handle, err := files.Open(file)
	if err != nil {
		return ""
	}
	defer handle.Close() //nolint:errcheck // It is only read.
	// Editors on Windows start a file with a byte-order mark, and PowerShell writes UTF-16.
	decoded := transform.NewReader(io.LimitReader(handle, maxBytes), unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(decoded)
	if err != nil {
		return ""
	}
	return string(text)
}

// osFiles takes paths as the operating system does, absolute ones too.
type osFiles struct{}

func (osFiles) Open(name string) (fs.File, error)     { return os.Open(name) }
func (osFiles) Stat(name string) (fs.FileInfo, error) { return os.Stat(name) }
