package xla

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tlua/tlua"
)

// lua runs a chunk in a new runtime, and returns what it prints.
func lua(t *testing.T, source string, args ...any) []byte {
	t.Helper()
	var printed bytes.Buffer
	rt := must(tlua.New(tlua.WithStdout(&printed)))
	defer func() { _ = rt.Close() }()
	if _, err := rt.Run(t.Context(), "test", source, args...); err != nil {
		t.Fatal(err)
	}
	return printed.Bytes()
}

func launcher(t *testing.T, folder, flags string) *exec.Cmd {
	command := python(t, "launch.py", strings.Fields(flags)...)
	command.Dir = folder
	return command
}

// launchTwo runs the launcher as two processes on the loopback address, and returns the result
// called name of each step.
func launchTwo(t *testing.T, folder, flags, name string) (results []float64) {
	t.Helper()
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	_ = free.Close()
	var printed, logs [2]bytes.Buffer
	ended := make(chan error, len(printed))
	for i := range printed {
		joining := fmt.Sprintf(" --coordinator %v --processes 2 --process %d", free.Addr(), i)
		command := launcher(t, folder, flags+joining)
		command.Stdout, command.Stderr = &printed[i], &logs[i]
		go func() {
			if err := command.Run(); err != nil {
				ended <- fmt.Errorf("process %d: %w\n%s", i, err, &logs[i])
				return
			}
			ended <- nil
		}()
	}
	for range printed {
		if err := <-ended; err != nil {
			t.Fatal(err)
		}
	}
	for line := range bytes.Lines(slices.Concat(printed[0].Bytes(), printed[1].Bytes())) {
		var step map[string]float64
		if err := json.Unmarshal(line, &step); err != nil {
			t.Fatalf("%v in the line %q", err, line)
		}
		results = append(results, step[name])
	}
	return results
}

func TestTwoProcessesTrainAsTluaDoes(t *testing.T) {
	needJAX(t)
	t.Parallel()
	const train = `arg = { [0] = "train_gpt.lua", "--steps", "5", ... } dofile "../train_gpt.lua"`
	folder := t.TempDir()
	lua(t, train, "--export", filepath.Join(folder, "gpt."))
	const flags = "gpt.step.mlir --state gpt.state.safetensors --batches gpt.batches.safetensors --cpu-devices 4"
	got := launchTwo(t, folder, flags, "2")
	var want struct{ Losses []float64 }
	if err := json.Unmarshal(lua(t, train, "--json"), &want); err != nil || len(want.Losses) != 5 {
		t.Fatal(want, err)
	}
	if !slices.EqualFunc(got, want.Losses, func(a, b float64) bool { return math.Abs(a-b) <= 1e-4 }) {
		t.Errorf("XLA gives the losses %v, and tlua %v", got, want.Losses)
	}
	t.Log("XLA:", got, "tlua:", want.Losses)
}

// exportWalk writes the files of walk.lua to a folder, and returns a function that checks others against it.
func exportWalk(t *testing.T) (folder string, check func(totals []float64)) {
	const walk = `assert(loadfile "testdata/walk.lua")(...)`
	folder = t.TempDir()
	lua(t, walk, folder+"/")
	return folder, func(totals []float64) { lua(t, walk, folder+"/", totals) }
}

const walkFlags = "step.mlir --state state.safetensors --batches batches.safetensors --fixed fixed.safetensors "

func TestStateIsSavedAndResumed(t *testing.T) {
	needJAX(t)
	t.Parallel()
	folder, check := exportWalk(t)
	const flags = walkFlags + "--cpu-devices 3 --save state.safetensors --results last.safetensors "
	first := launchTwo(t, folder, flags+"--steps 2", "1.total")
	rest := launchTwo(t, folder, flags+"--done 2 --listen 127.0.0.1", "1.total")
	check(append(first, rest...))
}

func TestAFailedStepIsNotSaved(t *testing.T) {
	needJAX(t)
	t.Parallel()
	folder := t.TempDir()
	lua(t, `local folder = ...
		local function step(w, at) return w + w:take(at) end
		local file = assert(io.open(folder .. "/step.mlir", "wb"))
		assert(file:write(tl.trace(step, tl.ones { 3 }, tl.tensor(0, "i32")):stablehlo()))
		assert(file:close())
		tl.save(folder .. "/state.safetensors", { tl.ones { 3 } })
		tl.save(folder .. "/batches.safetensors", { [2] = tl.tensor({ 2, 3, 0 }, "i32") })`, folder)
	const flags = "step.mlir --state state.safetensors --batches batches.safetensors --cpu-devices 1"
	output, err := launcher(t, folder, flags+" --save state.safetensors --save-every 1").CombinedOutput()
	const want = "step 2 failed, and its results are not saved: test:2: take: an index is out of range"
	if err == nil || !strings.Contains(string(output), want) {
		t.Errorf("got %v and %s, want %s", err, output, want)
	}
	lua(t, `assert(tl.load(... .. "/state.safetensors")["0"]:sum():item() == 6)`, folder)
}

func TestWrongInputIsRefused(t *testing.T) {
	needJAX(t)
	t.Parallel()
	folder, _ := exportWalk(t)
	state := must(os.ReadFile(filepath.Join(folder, "state.safetensors")))
	for flags, want := range map[string]string{
		"--cpu-devices 4":               "cannot run step.mlir: it is for 6 devices, and JAX has 4 of kind cpu",
		"--fixed state.safetensors":     "must be in one file, and is in state.safetensors and state.safetensors",
		"--fixed wrong.safetensors":     "'2' in wrong.safetensors is I32[2], and must be F32[]",
		"--batches step.mlir":           "cannot read step.mlir",
		"--steps 5":                     "--steps is 5, and batches.safetensors has only 4 batches",
		"--results no/such.safetensors": "cannot write no/such.safetensors",
	} {
		command := launcher(t, folder, walkFlags+"--cpu-devices 6 --save state.safetensors "+flags)
		output, err := command.CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) || strings.Contains(string(output), "Traceback") {
			t.Errorf("%s: got %v and %s, want %s", flags, err, output, want)
		}
	}
	if !bytes.Equal(state, must(os.ReadFile(filepath.Join(folder, "state.safetensors")))) {
		t.Error("a refused run changed the state")
	}
}
