package bindings

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tlua/tlua/internal/atomicfile"
)

// listFiles is tl.list_files. It follows a link to a file but not one to a folder, which could lead in a circle.
func listFiles(c call) int {
	paths, files := []string{}, c.files()
	root := c.arg(1, "folder").text()
	c.check(fs.WalkDir(files, root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return cmp.Or(err, c.context().Err())
		}
		if path == root {
			return fmt.Errorf("%s is not a folder", root)
		}
		c.machine.Spend(c.LState, 1)
		if info, err := fs.Stat(files, path); err == nil && info.Mode().IsRegular() {
			paths = append(paths, path)
		}
		return nil
	}))
	return c.push(paths)
}

// These are the helpers with which stdlib writes a folder. Each first takes the name of the function to blame.

// makeFolder makes a folder and any that it is in.
func makeFolder(c call) int {
	c = c.current(c.CheckString(1))
	c.check(os.MkdirAll(c.writable(c.arg(2, "the folder")), 0o777))
	return 0
}

// writeFile replaces the file at a path by a text. A failure leaves the old file whole.
func writeFile(c call) int {
	c = c.current(c.CheckString(1))
	c.check(atomicfile.Write(c.writable(c.arg(2, "the path")), []byte(c.CheckString(3))))
	return 0
}

// copyFile copies the contents of one path to another, whose folder it makes.
func copyFile(c call) int {
	c = c.current(c.CheckString(1))
	source, target := c.open(c.CheckString(2)), c.writable(c.arg(3, "the path"))
	defer source.Close() //nolint:errcheck // It is only read.
	c.check(os.MkdirAll(filepath.Dir(target), 0o777))
	c.check(atomicfile.Replace(c.context(), target, func(w io.Writer) error {
		_, err := io.Copy(w, source)
		return err
	}))
	return 0
}
