package library

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"weak"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
)

const (
	readOnly           = os.O_RDONLY
	stepsPerSystemCall = 100
	maxSandboxFiles    = 256 // open at once
)

// file is the value of a Lua file handle. Writes are not buffered, so nothing
// is lost however the script ends.
type file struct {
	source io.Reader     // nil if it cannot be read
	reader *bufio.Reader // buffers source
	writer io.Writer     // nil if it cannot be written
	close  func() error  // nil for a standard stream
	closed bool
	// lasting marks one that was open at a snapshot.
	lasting bool
}

func newFile(source io.Reader, writer io.Writer, close func() error) *file {
	f := &file{source: source, writer: writer, close: close}
	if source != nil {
		f.reader = bufio.NewReader(source)
	}
	return f
}

// openPath is the only way from a script to a file.
func (l *Library) openPath(L *lua.LState, name string, flags int) (fs.File, error) {
	l.makeRoomForFile(L)
	switch {
	case !l.host.Sandboxed:
		return os.OpenFile(name, flags, 0o666)
	case l.host.Files == nil || flags != readOnly:
		return nil, syscall.EACCES
	case len(l.openFiles) >= maxSandboxFiles:
		return nil, syscall.EMFILE
	}
	name = path.Clean(filepath.ToSlash(name))
	if !fs.ValidPath(name) {
		return nil, syscall.EACCES
	}
	return l.host.Files.Open(name)
}

func (l *Library) openFile(L *lua.LState, name string, flags int) (*file, error) {
	stream, err := l.openPath(L, name, flags)
	if err != nil {
		return nil, err
	}
	var writer io.Writer
	if flags != readOnly {
		writer = stream.(io.Writer)
	}
	return newFile(stream, writer, stream.Close), nil
}

func (l *Library) newHandle(f *file) *lua.LUserData {
	if f.close != nil {
		l.openFiles[weak.Make(f)] = f.close
	}
	handle := l.machine.Main.NewUserData()
	handle.Value, handle.Metatable = f, l.fileMetatable
	return handle
}

// makeRoomForFile comes before a file is opened. Go's collector does not run for want of descriptors, so it is
// asked to whenever another batch of files has been left open.
func (l *Library) makeRoomForFile(L *lua.LState) {
	isDue := len(l.openFiles) >= l.collectFilesAt
	if isDue {
		l.machine.ForceCollection(L)
	}
	l.closeDroppedFiles()
	if isDue && !l.host.Sandboxed {
		l.collectFilesAt = len(l.openFiles) + maxSandboxFiles
	}
}

// closeDroppedFiles closes the files that the script no longer has, as PUC Lua's collector does.
func (l *Library) closeDroppedFiles() {
	for pointer, close := range l.openFiles {
		if pointer.Value() == nil {
			_ = close() // Writes are unbuffered, so their errors were reported.
			delete(l.openFiles, pointer)
		}
	}
}

func (l *Library) closeFile(f *file) error {
	if f.close == nil {
		return errors.New("cannot close standard file")
	}
	if f.lasting {
		return errLastingFile
	}
	f.closed = true
	delete(l.openFiles, weak.Make(f))
	return f.close()
}

func (f *file) seek(offset int64, whence int) (int64, error) {
	seeker, ok := f.source.(io.Seeker)
	if !ok {
		return 0, syscall.ESPIPE
	}
	if whence == io.SeekCurrent {
		offset -= int64(f.reader.Buffered())
	}
	position, err := seeker.Seek(offset, whence)
	if err == nil {
		f.reader.Reset(f.source)
	}
	return position, err
}

func (f *file) write(text string) error {
	if f.writer == nil {
		return syscall.EBADF
	}
	if f.reader != nil && f.reader.Buffered() > 0 { // Go back over what was read ahead.
		if _, err := f.seek(0, io.SeekCurrent); err != nil {
			return err
		}
	}
	_, err := io.WriteString(f.writer, text)
	return err
}

func asFile(v lua.LValue) *file {
	if handle, ok := v.(*lua.LUserData); ok {
		f, _ := handle.Value.(*file)
		return f
	}
	return nil
}

func checkFile(L *lua.LState) *file {
	f := asFile(L.Get(1))
	if f == nil {
		wrongType(L, 1, "FILE*")
	} else if f.closed {
		machine.Errorf(L, "attempt to use a closed file")
	}
	return f
}

func errorNumber(err error) (syscall.Errno, bool) {
	code, ok := errors.AsType[syscall.Errno](err)
	if !ok && errors.Is(err, fs.ErrNotExist) {
		return syscall.ENOENT, true
	}
	return code, ok
}

// reason words an error as C's strerror does.
func reason(err error) string {
	code, ok := errorNumber(err)
	if !ok {
		return err.Error()
	}
	text := code.Error()
	return strings.ToUpper(text[:1]) + text[1:]
}

// giveStatus returns true, or nil, a message and a number. Name may be empty.
func giveStatus(L *lua.LState, name string, err error) int {
	if err == nil {
		return give(L, lua.LTrue)
	}
	if name != "" {
		name += ": "
	}
	code, _ := errorNumber(err)
	return give(L, lua.LNil, lua.LString(name+reason(err)), lua.LNumber(code))
}
