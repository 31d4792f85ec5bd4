//go:build !linux

package atomicfile

import (
	"errors"
	"io/fs"
	"os"
)

// Only Linux has files without a name, and keeps access control lists in the permission bits.

func createUnnamed(string, fs.FileMode) (*os.File, bool) { return nil, false }

func giveName(*os.File, string) error { return errors.ErrUnsupported }

func copyACL(*os.File, string) error { return nil }
