// Package atomicfile writes files so that a failure, a kill or a power cut leaves either the old contents or the new.
package atomicfile

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// ErrNotRegular is the error for a path that names a directory, a pipe or a device.
var ErrNotRegular = errors.New("it is not a regular file")

// Write is [Replace] for contents that are at hand. Its error names the path.
func Write(path string, contents []byte) error {
	err := Replace(context.Background(), path, func(w io.Writer) error {
		_, err := w.Write(contents)
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Replace writes a new file beside path, and renames it over path once all of it is on the disk. The new file takes
// the owner and the permissions of the old. Writes fail once the context is done.
func Replace(ctx context.Context, path string, write func(io.Writer) error) error {
	path, old, err := resolve(path)
	if err != nil {
		return err
	}
	permissions := fs.FileMode(0o666)
	if old != nil {
		if err := checkWritable(path); err != nil {
			return err
		}
		permissions = 0o600 // Until it has the old file's owner and group.
	}
	file, err := newTemporary(directoryOf(path), permissions)
	if err != nil {
		return fmt.Errorf("cannot create a file in its directory: %w", errors.Unwrap(err))
	}
	defer file.discard()
	// The process may be about to end, and not wait for a slow write or sync.
	stopWatching := context.AfterFunc(ctx, file.removeName)
	defer stopWatching()
	if old != nil {
		if err := inheritAccess(file.File, path, old); err != nil {
			return err
		}
	}
	buffer := bufio.NewWriter(cancellable{ctx, file})
	if err := write(buffer); err != nil {
		return err
	}
	if err := buffer.Flush(); err != nil {
		return err
	}
	if err := file.commit(path); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return syncDirectory(directoryOf(path))
}

// checkWritable refuses a write-protected file, which a rename would replace all the same.
func checkWritable(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return fmt.Errorf("cannot replace it: %w", errors.Unwrap(err))
	}
	return file.Close()
}

// directoryOf ends in a separator. Unlike filepath.Dir, it does not cancel ".." against a directory that may be a link.
func directoryOf(path string) string {
	directory, _ := filepath.Split(path)
	if directory == "" {
		return "." + string(filepath.Separator)
	}
	return directory
}

// resolve follows symbolic links to a regular file, or to where there is none yet and old is nil.
func resolve(path string) (_ string, old fs.FileInfo, _ error) {
	const maxLinks = 40 // As in Linux.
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
			target = directoryOf(path) + target
		}
		path = target
	}
	return "", nil, errors.New("too many levels of symbolic links")
}

// cancellable writes in pieces, so that even one large tensor stops soon after its context is done.
type cancellable struct {
	ctx context.Context
	w   io.Writer
}

func (c cancellable) Write(data []byte) (written int, err error) {
	const pieceBytes = 4 << 20
	for piece := range slices.Chunk(data, pieceBytes) {
		if err := c.ctx.Err(); err != nil {
			return written, err
		}
		n, err := c.w.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}
