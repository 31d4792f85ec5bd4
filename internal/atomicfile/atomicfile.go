// Package atomicfile writes files so that a failure, or a kill, leaves the old contents.
package atomicfile

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// maxLinks is how many symbolic links Linux follows.
const maxLinks = 40

// ErrNotRegular is the error for a path that names a directory, a pipe or a device.
var ErrNotRegular = errors.New("it is not a regular file")

// Write is [Replace] for contents that are at hand. Its error names the path.
func Write(path string, contents []byte) error {
	err := Replace(path, func(w io.Writer) error {
		_, err := w.Write(contents)
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Replace writes a new file beside path, and renames it over path once all of it is on the disk.
func Replace(path string, write func(io.Writer) error) error {
	path, old, err := resolve(path)
	if err != nil {
		return err
	}
	permissions := fs.FileMode(0o666)
	if old != nil {
		permissions = old.Mode().Perm()
	}
	directory, _ := filepath.Split(path)
	temporary := directory + ".tlua-" + rand.Text() + ".tmp"
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, permissions)
	if err != nil {
		return fmt.Errorf("cannot create a file in its directory: %w", errors.Unwrap(err))
	}
	// After the rename, there is nothing left for these to do.
	defer func() { _, _ = file.Close(), os.Remove(temporary) }()
	if old != nil {
		if err := file.Chmod(permissions); err != nil { // The umask may have taken some away.
			return err
		}
	}
	buffer := bufio.NewWriter(file)
	if err := write(buffer); err != nil {
		return err
	}
	if err := errors.Join(buffer.Flush(), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}

// resolve follows symbolic links to a regular file, or to where there is none yet and old is nil.
func resolve(path string) (_ string, old fs.FileInfo, _ error) {
	for range maxLinks + 1 {
		info, err := os.Lstat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return path, nil, nil
		case err != nil:
			return "", nil, err
		case info.Mode().IsRegular():
			return path, info, nil
		case info.Mode()&fs.ModeSymlink == 0:
			return "", nil, ErrNotRegular
		}
		target, err := os.Readlink(path)
		if err != nil {
			return "", nil, err
		}
		if !filepath.IsAbs(target) {
			// Join would cancel ".." against a directory that may itself be a link.
			directory, _ := filepath.Split(path)
			target = directory + target
		}
		path = target
	}
	return "", nil, errors.New("too many levels of symbolic links")
}
