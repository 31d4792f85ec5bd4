package luavm_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tlua/tlua/internal/luavm"
)

var programs = flag.Uint64("programs", 150, "how many random programs to compare with PUC Lua")

// output runs source as the chunk "case" and returns what it printed, followed by its error.
func output(t *testing.T, options luavm.Options, source string) string {
	t.Helper()
	var printed strings.Builder
	options.Stdout = &printed
	vm := luavm.New(options)
	defer vm.Close()
	if _, err := run(t.Context(), vm, source); err != nil {
		fmt.Fprintf(&printed, "error: %v\n", err)
	}
	return printed.String()
}

// pucOutput is output for PUC Lua 5.1.
func pucOutput(t *testing.T, source string) string {
	t.Helper()
	if _, err := exec.LookPath("lua5.1"); err != nil {
		t.Skip("lua5.1, the oracle, is not installed")
	}
	command := exec.CommandContext(t.Context(), "lua5.1", "-e", `
		local chunk, fault = loadstring(io.read "*a", "=case")
		local ok = false
		if chunk then ok, fault = pcall(chunk) end
		if not ok then print("error: " .. tostring(fault)) end`)
	command.Stdin = strings.NewReader(source)
	printed, err := command.Output()
	if err != nil {
		t.Fatalf("lua5.1: %v", err)
	}
	return string(printed)
}

func TestRandomProgramsAgreeWithPUC(t *testing.T) {
	for seed := range *programs {
		source := randomProgram(seed)
		want := pucOutput(t, source)
		if strings.HasPrefix(want, "error:") {
			t.Fatalf("seed %d gives an invalid program: %s\n%s", seed, want, source)
		}
		var options luavm.Options
		if seed%4 == 0 { // A sandbox counts each instruction.
			options.Sandbox = &luavm.Sandbox{}
		}
		if diff := cmp.Diff(strings.Split(want, " "), strings.Split(output(t, options, source), " ")); diff != "" {
			t.Fatalf("seed %d (-PUC +ours):\n%s\n%s", seed, diff, source)
		}
	}
}

func TestRandomLibraryCallsAgreeWithPUC(t *testing.T) {
	script, err := os.ReadFile("testdata/random_calls.lua")
	if err != nil {
		t.Fatal(err)
	}
	source := fmt.Sprintf("rounds = %d %s", *programs*10, script)
	want, got := strings.Split(pucOutput(t, source), "\n"), strings.Split(output(t, luavm.Options{}, source), "\n")
	if last := want[len(want)-2]; strings.HasPrefix(last, "error:") || len(got) != len(want) {
		t.Errorf("got %d lines; PUC gives %d, ending %s", len(got), len(want), last)
	}
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("\n got: %s\nwant: %s", got[i], want[i])
		}
	}
}

func TestDamagedProgramsGetPUCsSyntaxErrors(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for seed := range *programs {
		program := randomProgram(seed)
		var source strings.Builder
		for range 4 {
			cut := random.IntN(len(program) - 8)
			damaged := program[:cut] + program[cut+1+random.IntN(8):]
			fmt.Fprintf(&source, "print((select(2, loadstring([==[%s]==], '=s'))))\n", damaged)
		}
		if diff := cmp.Diff(pucOutput(t, source.String()), output(t, luavm.Options{}, source.String())); diff != "" {
			t.Errorf("seed %d (-PUC +ours):\n%s", seed, diff)
		}
	}
}

// eachCase visits the paragraphs of the matching files. A paragraph is a
// chunk, and its lines that start with --> hold its output.
func eachCase(t *testing.T, glob string, visit func(t *testing.T, source, want string)) {
	paths, err := filepath.Glob(glob)
	if err != nil || len(paths) == 0 {
		t.Fatalf("no files match %s: %v", glob, err)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			for paragraph := range strings.SplitSeq(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n\n") {
				source, want, _ := strings.Cut(strings.TrimSuffix(paragraph, "\n"), "\n--> ")
				visit(t, source, strings.ReplaceAll(want, "\n--> ", "\n")+"\n")
			}
		})
	}
}

func TestCases(t *testing.T) {
	eachCase(t, "testdata/*/*.txt", func(t *testing.T, source, want string) {
		if got := output(t, luavm.Options{}, source); got != want {
			t.Errorf("%s\n got: %s\nwant: %s", source, got, want)
		}
	})
}

func TestCasesRecordWhatPUCPrints(t *testing.T) {
	eachCase(t, "testdata/puc/*.txt", func(t *testing.T, source, want string) {
		if got := pucOutput(t, source); got != want {
			t.Errorf("%s\n     PUC: %s\nrecorded: %s", source, got, want)
		}
	})
}
