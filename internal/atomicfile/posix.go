//go:build unix

package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// inheritAccess gives a new file the owner, the group and the permissions of the old one at path.
//
// Only root may give a file away. Someone else who may write to the old file still saves, and owns the new one.
func inheritAccess(file *os.File, path string, old fs.FileInfo) error {
	const unchanged = -1
	status := old.Sys().(*syscall.Stat_t)
	permissions := old.Mode().Perm()
	if err := file.Chown(unchanged, int(status.Gid)); err != nil {
		// The file is in another group, whose members may do only what anyone could.
		others := permissions & 0o007
		permissions = permissions&^0o070 | others<<3
	}
	if err := copyACL(file, path); err != nil {
		return err
	}
	if err := file.Chmod(permissions); err != nil {
		return err
	}
	_ = file.Chown(int(status.Uid), unchanged)
	return nil
}

// syncDirectory makes a rename last through a power cut.
func syncDirectory(path string) error {
	directory, err := os.Open(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil // A drop box, which may be written to and not read.
	}
	if err != nil {
		return err
	}
	defer directory.Close() //nolint:errcheck // Nothing was written through it.
	err = directory.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil // Some network file systems have no directory to sync.
	}
	return err
}
