package scripts

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/tlua/tlua" // So that a change to the runtime ends the life of a cached result.
)

// modelRun is a run of an example that needs a published model, on a tiny one that stands in for it.
type modelRun struct {
	args        []string
	input, want string
}

var modelRuns = map[string][]modelRun{
	"chat.lua": {
		{input: "What is the capital of France?\n", want: "> The capital of France is Paris.\n"},
		{
			input: strings.Repeat("long ", 200) + "\nWhat is the capital of France?\n",
			want:  "context is 512\n> The capital of France is Paris.\n",
		},
	},
	"semantic_search.lua": {
		{
			args: []string{"--folder", "testdata/notes", "--query", "Water the ferns weekly."},
			want: "latin1.txt: the text is not UTF-8: byte 4 is 0xE9\n1.00  testdata/notes/house/plants.md:3\n",
		},
		{
			args:  []string{"--folder=testdata/notes", "--reranker=cross-encoder/ms-marco-MiniLM-L6-v2"},
			input: "rice\n",
			want:  "testdata/notes/cooking.txt:1\n      Rinse the rice twice, then simmer it.\n",
		},
	},
	"lora.lua": {
		{args: []string{"--steps=1", "--batch=3"}, want: "Training 4352 parameters beside 26784, on dp=2,tp=2."},
		{
			args: []string{"--data=testdata/answers.jsonl", "--steps=50", "--lr=0.01"},
			want: `After: What is the capital of France? "the capital is Paris."`,
		},
	},
}

func run(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}

// fillCache writes the models that stand in for published ones, and returns their folder.
func fillCache(t *testing.T, tlua string) string {
	cache := t.TempDir()
	command := exec.CommandContext(t.Context(), tlua, "-e", fmt.Sprintf(`require("stand_ins").fill_cache(%q)`, cache))
	command.Dir = "../tests"
	run(t, command)
	return cache
}

func testModelRuns(t *testing.T, tlua, cache, name string) {
	for _, r := range modelRuns[name] {
		command := exec.CommandContext(t.Context(), tlua, append([]string{"example", name}, r.args...)...)
		command.Env = append(command.Environ(), "HF_HUB_CACHE="+cache)
		command.Stdin = strings.NewReader(r.input)
		if output := run(t, command); !strings.Contains(output, r.want) {
			t.Errorf("with %q it prints\n%s\nwhich lacks %q", r.args, output, r.want)
		}
	}
}

// An example with no model to load checks its own results, so running it is its test.
func TestExamples(t *testing.T) {
	tlua := filepath.Join(t.TempDir(), "tlua.exe") // Windows needs the extension, and others ignore it.
	run(t, exec.CommandContext(t.Context(), "go", "build", "-o", tlua, "../cmd/tlua"))
	cache := fillCache(t, tlua)
	names, err := filepath.Glob("*.lua")
	if err != nil || len(names) == 0 {
		t.Fatalf("found %d scripts: %v", len(names), err)
	}
	for _, name := range append(names, "fit/runs_test.lua", "fit/serving/runs_test.lua") {
		if name == "train_gpt.lua" { // The command's own tests run it, for a few steps.
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if modelRuns[name] != nil {
				testModelRuns(t, tlua, cache, name)
				return
			}
			path, err := filepath.Abs(name)
			if err != nil {
				t.Fatal(err)
			}
			command := exec.CommandContext(t.Context(), tlua, "example", name)
			if strings.HasSuffix(name, "_test.lua") {
				command.Args = []string{tlua, "test", path}
			}
			command.Dir = t.TempDir()
			if run(t, command) == "" {
				t.Error("it prints nothing")
			}
		})
	}
}
