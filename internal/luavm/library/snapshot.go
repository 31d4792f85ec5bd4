package library

import (
	"bufio"
	"errors"
	"io"
)

// SaveFiles returns a function that undoes what calls do with files from now on, apart from writing to them. It closes
// those that they have opened, and rewinds the others, which no script can close any more.
func (l *Library) SaveFiles() (rollBack func()) {
	input, output, positions := l.input, l.output, map[*file]int64{}
	for pointer := range l.openFiles {
		f := pointer.Value()
		if f == nil {
			continue
		}
		f.lasting = true
		if f.writer != nil {
			continue
		}
		position, err := f.seek(0, io.SeekCurrent)
		if err != nil {
			f.reader = bufio.NewReader(unrewindable{})
			continue
		}
		positions[f] = position
	}
	return func() {
		l.input, l.output = input, output
		for f, position := range positions {
			_, _ = f.seek(position, io.SeekStart) // It has been there.
		}
		for pointer, close := range l.openFiles {
			if f := pointer.Value(); f == nil || !f.lasting {
				_ = close() // Writes are unbuffered, so their errors were reported.
				delete(l.openFiles, pointer)
			}
		}
	}
}

var errLastingFile = errors.New("the file is from the pool's set-up, and later calls need it; open one in the call")

// unrewindable stands for a lasting file, such as a pipe, of which a call would take what the next one is to read.
type unrewindable struct{}

func (unrewindable) Read([]byte) (int, error) { return 0, errLastingFile }
