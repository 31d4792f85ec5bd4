//go:build !unix

package atomicfile

import (
	"io/fs"
	"os"
)

// On Windows a file takes its access rights from its directory, which cannot be synced.

func inheritAccess(file *os.File, _ string, old fs.FileInfo) error {
	return file.Chmod(old.Mode().Perm())
}

func syncDirectory(string) error { return nil }
