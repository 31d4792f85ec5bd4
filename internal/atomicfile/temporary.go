package atomicfile

import (
	"crypto/rand"
	"io/fs"
	"os"
)

// temporary is a file that is being written. Where the system allows, it has no name until it is complete, and so
// vanishes with a process that is killed.
type temporary struct {
	*os.File
	path    string
	unnamed bool
}

func newTemporary(directory string, permissions fs.FileMode) (*temporary, error) {
	path := directory + ".tlua-" + rand.Text() + ".tmp"
	if file, ok := createUnnamed(directory, permissions); ok {
		return &temporary{File: file, path: path, unnamed: true}, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, permissions)
	return &temporary{File: file, path: path}, err
}

// commit puts the file on the disk, and then in the place of target.
func (t *temporary) commit(target string) error {
	if err := t.Sync(); err != nil {
		return err
	}
	if t.unnamed {
		// Only a rename can take the place of another file, and that needs a name to start from.
		if err := giveName(t.File, t.path); err != nil {
			return err
		}
	}
	if err := t.Close(); err != nil {
		return err
	}
	return os.Rename(t.path, target)
}

// discard removes what is left of the file. After commit that is nothing, so its errors say nothing either.
func (t *temporary) discard() {
	_ = t.Close()
	t.removeName()
}

func (t *temporary) removeName() { _ = os.Remove(t.path) }
