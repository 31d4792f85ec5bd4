//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
)

const (
	ctrlC, ctrlD, up = "\x03", "\x04", "\x1b[A"
	// patience only keeps a broken REPL from hanging the tests.
	patience = time.Minute
)

// terminal is tlua in a pseudo-terminal.
type terminal struct {
	*testing.T
	command *exec.Cmd
	device  *os.File
	chunks  chan string
	// screen is all the output, of which the tests have matched the first bytes.
	screen  string
	matched int
}

func openTerminal(t *testing.T, home string, env []string, args ...string) *terminal {
	command := exec.CommandContext(t.Context(), "tlua", args...)
	command.Env = append(append(os.Environ(), "HOME="+home, "TERM=xterm", "NO_COLOR="), env...)
	device, err := pty.StartWithSize(command, &pty.Winsize{Rows: 40, Cols: 120})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = device.Close(), command.Wait() })
	term := &terminal{T: t, command: command, device: device, chunks: make(chan string, 1<<16)}
	go func() {
		defer close(term.chunks)
		for buffer := make([]byte, 4096); ; {
			n, err := device.Read(buffer)
			term.chunks <- string(buffer[:n])
			if err != nil {
				return
			}
		}
	}()
	term.expect(`(?s)Try help\(\).*?> `)
	return term
}

func (t *terminal) send(keys string) {
	if _, err := t.device.WriteString(keys); err != nil {
		t.Fatal(err)
	}
}

func (t *terminal) expect(pattern string) {
	t.Helper()
	for wanted, timeout := regexp.MustCompile(pattern), time.After(patience); ; {
		if match := wanted.FindStringIndex(t.screen[t.matched:]); match != nil {
			t.matched += match[1]
			return
		}
		select {
		case chunk, open := <-t.chunks:
			for len(t.chunks) > 0 { // A search after each small piece would be slow.
				chunk += <-t.chunks
			}
			t.screen += chunk
			if open {
				continue
			}
		case <-timeout:
		}
		t.Fatalf("no %q in %q", pattern, t.screen[t.matched:])
	}
}

// answers types some keys, and waits for a line of output and the next prompt.
func (t *terminal) answers(keys, line string) {
	t.Helper()
	t.send(keys)
	t.expect(`(?s)(\n|\x08)` + regexp.QuoteMeta(line) + `\r\n.*?> `)
}

func (t *terminal) leave(status int) {
	t.Helper()
	t.send(ctrlD)
	if err := t.command.Wait(); t.command.ProcessState.ExitCode() != status {
		t.Errorf("got %v, want status %d", err, status)
	}
}

func TestTerminalTakesLinesAndPastes(t *testing.T) {
	term := openTerminal(t, t.TempDir(), nil)
	term.answers("6 * 7\r", "42")
	term.send("local function twice(x)\r")
	term.expect(">> ")
	term.answers("return 2 * x end\rtwice(50)\r", "100")
	term.answers("local\tsum = 0\nfor i = 1, 4 do\n\t\tsum = sum + i\nend\nsum\n", "10")
	term.answers("x\t= 'a\tb'\nx:byte(2) + 100\n", "109")
	term.answers(strings.Repeat("\tsum = sum + 1 -- a line of a long paste\n", 300)+"sum - 5\n", "305")
	term.send("if sum then\r")
	term.expect(">> ")
	term.answers("half typed"+ctrlC+"sum + 1\r", "311")
	term.send("error('not' .. 'fatal')\r")
	term.expect(`(?s)\x1b\[31mstdin:\d+: notfatal.*> `)
	term.leave(0)
}

func TestTerminalCompletes(t *testing.T) {
	term := openTerminal(t, t.TempDir(), nil)
	complete := func(typed, completed string) {
		term.send(typed + "\t")
		term.expect(regexp.QuoteMeta(completed))
	}
	complete("local vector = tl.aran", "tl.arange")
	term.answers("(5) print(6 * 7)\r", "42")
	complete("vect", "vector")
	complete(":cums", ":cumsum")
	complete("():max():ite", ":item")
	term.answers("()\r", "10")
	term.send("tl.linalg.\t")
	term.expect(`cholesky +det`)
	complete(ctrlC+ctrlC+"tl.nn.cou", "tl.nn.count")
	term.answers("({ vector })\r", "5")
	term.leave(0)
}

func TestTerminalInterruptKeepsTheState(t *testing.T) {
	term := openTerminal(t, t.TempDir(), nil)
	term.answers("local x = tl.random.normal { 700, 700 }\rx:size()\r", "490000")
	for _, work := range []string{
		"while true do end",
		"while true do x:matmul(x) end",
		"while true do tl.linalg.svd(x) end",
		"io.read()",
	} {
		term.send("print(6 * 7) " + work + "\r")
		term.expect(`42\r\n`)
		term.send(ctrlC)
		term.expect(`(?s)interrupted.*?> `)
		term.answers("x:size(0) + 1\r", "701")
	}
	term.leave(0)
}

func TestTerminalHistoryIsPrivateAndKept(t *testing.T) {
	home := t.TempDir()
	first := openTerminal(t, home, nil)
	first.answers("111 * 3\r", "333")
	first.leave(0)
	for path, want := range map[string]os.FileMode{".tlua": 0o700, ".tlua/history": 0o600} {
		if info, err := os.Stat(filepath.Join(home, path)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: got %v, %v; want mode %v", path, info, err, want)
		}
	}
	second := openTerminal(t, home, nil)
	second.answers(up+"\r", "333")
	second.leave(0)
}

func TestTerminalWithoutColour(t *testing.T) {
	for setting, forbidden := range map[string]string{"NO_COLOR=1": `\x1b\[\d*m`, "TERM=dumb": `\x1b`} {
		term := openTerminal(t, t.TempDir(), []string{setting})
		term.send("error('not' .. 'red')\r")
		term.expect(`(?s)notred.*> `)
		term.leave(0)
		if regexp.MustCompile(forbidden).MatchString(term.screen) {
			t.Errorf("%s gave %q", setting, term.screen)
		}
	}
}

func TestTerminalAfterAFailedScript(t *testing.T) {
	term := openTerminal(t, t.TempDir(), nil, "-i", "-e", "reached = 12 error('stopped')")
	term.answers("reached + 1\r", "13")
	term.leave(1)
	if !strings.Contains(term.screen, "(command line):1: stopped") {
		t.Errorf("got %q", term.screen)
	}
}
