//go:build unix

package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// started runs tlua with standard input held open, and returns once it has printed a line.
func started(t *testing.T, args ...string) (command *exec.Cmd, stdout io.Closer, stderr *strings.Builder) {
	t.Helper()
	command, stderr = exec.CommandContext(t.Context(), "tlua", args...), &strings.Builder{}
	command.Stderr = stderr
	_, _ = command.StdinPipe()
	output, _ := command.StdoutPipe()
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		t.Fatal(err, command.Wait(), stderr)
	}
	return command, output, stderr
}

func TestInterruptGivesStatus130(t *testing.T) {
	for name, args := range map[string][]string{
		"loop":       {"-e", "print() while true do pcall(function() while true do end end) end"},
		"read":       {"-e", "print() io.read()"},
		"piped REPL": {"-e", "print()", "-i"},
	} {
		t.Run(name, func(t *testing.T) {
			command, _, stderr := started(t, args...)
			if err := command.Process.Signal(os.Interrupt); err != nil {
				t.Fatal(err)
			}
			err := command.Wait()
			if command.ProcessState.ExitCode() != 130 || stderr.String() != "tlua: interrupted\n" {
				t.Errorf("got %v and %q", err, stderr)
			}
		})
	}
}

func TestBrokenPipeIsQuiet(t *testing.T) {
	command, stdout, stderr := started(t, "-e", "while true do print(1) end")
	if err := stdout.Close(); err != nil {
		t.Fatal(err)
	}
	if err := command.Wait(); err == nil || stderr.Len() > 0 {
		t.Errorf("got %v and %q", err, stderr)
	}
}

func TestSignalDuringSaveLeavesAWholeFile(t *testing.T) {
	statuses := map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143, syscall.SIGKILL: -1}
	for signal, wantStatus := range statuses {
		for _, name := range []string{"x.npz", "x.safetensors"} {
			folder := t.TempDir()
			define := "path = [[" + filepath.Join(folder, name) + "]]"
			// After its first line it does nothing but save.
			command, _, _ := started(t, "-e", define, "-e", `
				local tree = { x = tl.ones { 1000, 1000 } }
				tl.save(path, tree)
				print()
				while true do tl.save(path, tree) end`)
			time.Sleep(10 * time.Millisecond)
			_, _ = command.Process.Signal(signal), command.Wait()

			left, _ := os.ReadDir(folder)
			status := command.ProcessState.ExitCode()
			if status != wantStatus || len(left) != 1 && signal != syscall.SIGKILL {
				t.Errorf("%s, %v: the status is %d, and the folder has %v", name, signal, status, left)
			}
			const printSum = "print(tl.load(path).x:sum():item())"
			output, err := exec.Command("tlua", "-e", define, "-e", printSum).CombinedOutput()
			if string(output) != "1000000\n" {
				t.Errorf("%s, %v: got %v and %s", name, signal, err, output)
			}
		}
	}
}
