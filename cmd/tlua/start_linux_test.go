package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// BenchmarkStart times a whole run of the real binary, and reports the peak of its resident memory.
func BenchmarkStart(b *testing.B) {
	const code = "print(tl.ones{2}:sum())"
	binary := filepath.Join(b.TempDir(), "tlua")
	if output, err := exec.Command("go", "build", "-o", binary, ".").CombinedOutput(); err != nil {
		b.Fatal(err, string(output))
	}
	for b.Loop() {
		output, err := exec.Command(binary, "-e", code).Output()
		if err != nil || !strings.HasPrefix(string(output), "2 ") {
			b.Fatal(err, string(output))
		}
	}

	// The peak that wait reports includes the parent's, so the child is held in a read and looked at.
	command := exec.Command(binary, "-e", code, "-e", "io.read()")
	stdin, _ := command.StdinPipe()
	stdout, _ := command.StdoutPipe()
	if err := command.Start(); err != nil {
		b.Fatal(err)
	}
	defer func() { _, _ = stdin.Close(), command.Wait() }()
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		b.Fatal(err)
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.Process.Pid))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	if _, scanErr := fmt.Sscan(peak, &kibibytes); err != nil || scanErr != nil {
		b.Fatal(err, scanErr)
	}
	b.ReportMetric(kibibytes*1024/1e6, "peak-MB")
}
