package library

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	lua "github.com/yuin/gopher-lua"
)

// shell prepares a command line. Finish waits for it, and then passes on what
// it wrote to streams that are not files, as those are not safe to share.
func (l *Library) shell(ctx context.Context, line string) (command *exec.Cmd, finish func() error) {
	program, flag := "/bin/sh", "-c"
	if runtime.GOOS == "windows" {
		program, flag = "cmd", "/c"
	}
	command = exec.CommandContext(ctx, program, flag, line)
	if stdin, ok := l.host.Stdin.(*os.File); ok {
		command.Stdin = stdin
	}
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = fileOr(l.host.Stdout, &stdout), fileOr(l.host.Stderr, &stderr)
	return command, func() error {
		err := command.Wait()
		if _, exited := errors.AsType[*exec.ExitError](err); exited {
			err = nil
		}
		_, stdoutErr := stdout.WriteTo(l.host.Stdout)
		_, stderrErr := stderr.WriteTo(l.host.Stderr)
		return errors.Join(err, stdoutErr, stderrErr)
	}
}

func fileOr(stream, fallback io.Writer) io.Writer {
	if _, ok := stream.(*os.File); ok {
		return stream
	}
	return fallback
}

// execute returns the status as C's system does on Unix, with the exit code in its second byte.
func (l *Library) execute(L *lua.LState) int {
	if L.Get(1) == lua.LNil {
		return give(L, lua.LNumber(1))
	}
	command, finish := l.shell(l.machine.Context(L), checkString(L, 1))
	failed := command.Start() != nil || finish() != nil
	l.machine.RaiseIfHalted(L)
	if failed {
		return give(L, lua.LNumber(-1))
	}
	return give(L, lua.LNumber(command.ProcessState.ExitCode()<<8))
}

func (l *Library) openProcess(L *lua.LState) int {
	line := checkString(L, 1)
	l.makeRoomForFile(L)
	// The handle may outlive the running call, and so its context.
	command, finish := l.shell(context.Background(), line)
	var (
		source io.ReadCloser
		writer io.WriteCloser
		pipe   io.Closer
		err    error = syscall.EINVAL
	)
	switch optional(L, 2, checkString, "r") {
	case "r":
		command.Stdout = nil
		source, err = command.StdoutPipe()
		pipe = source
	case "w":
		command.Stdin = nil
		writer, err = command.StdinPipe()
		pipe = writer
	}
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return giveStatus(L, line, err)
	}
	return give(L, l.newHandle(newFile(source, writer, func() error { return errors.Join(pipe.Close(), finish()) })))
}
