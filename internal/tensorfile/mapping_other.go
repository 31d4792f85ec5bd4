//go:build !linux || !(amd64 || arm64)

package tensorfile

import "io/fs"

// A mappedFile maps nothing here: no lease would tell of a change to the file.
type mappedFile struct{}

func newMappedFile(fs.File) *mappedFile { return nil }

func (*mappedFile) bytes(int64, int) []byte { return nil }
