package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// createUnnamed reports false where it cannot be done, as on NFS or without /proc.
func createUnnamed(directory string, permissions fs.FileMode) (*os.File, bool) {
	if _, err := os.Stat(openFiles); err != nil {
		return nil, false
	}
	file, err := os.OpenFile(directory, os.O_WRONLY|unix.O_TMPFILE, permissions)
	return file, err == nil
}

// openFiles has a link to each file that the process has open.
const openFiles = "/proc/self/fd/"

func giveName(file *os.File, path string) error {
	link := fmt.Sprint(openFiles, file.Fd())
	return unix.Linkat(unix.AT_FDCWD, link, unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
}

// copyACL gives a file the access control list of another. With a list, the group's permission bits are the most that
// anyone on it gets, so copying them alone would open the file to its whole group.
func copyACL(file *os.File, from string) error {
	const attribute, maxBytes = "system.posix_acl_access", 64 << 10
	acl := make([]byte, maxBytes)
	size, err := unix.Getxattr(from, attribute, acl)
	if err == nil {
		return unix.Fsetxattr(int(file.Fd()), attribute, acl[:size], 0)
	}
	if errors.Is(err, unix.ENODATA) {
		err = unix.Fremovexattr(int(file.Fd()), attribute) // The directory may have handed one down.
	}
	if errors.Is(err, unix.ENODATA) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
