package report

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// sample is the report of testdata/version1.json and testdata/summary.txt.
func sample() *Prediction {
	return &Prediction{
		Backend: "h100_2048", Devices: 2048, TokensPerSecond: 4096000,
		Settings:    map[string]any{"model": map[string]any{"layers": 4.0}, "seq": 8192000.0, "stack": "megatron"},
		StepSeconds: 2, ComputeSeconds: 1.2, ExposedSeconds: 0.3, IdleSeconds: 0.5, CommSeconds: 0.4,
		Flops: 1.5e18, MFU: 0.375,
		PeakBytes: 90e9, CapacityBytes: 80e9, Memory: Memory{Parameters: 10e9, Gradients: 20e9, Activations: 60e9},
		Largest: []Value{
			{What: "activations from matmul, bf16[8,8]", Where: "train.lua:2", Bytes: 60e9},
			{What: "parameters", Bytes: 10e9},
		},
		CommBytes: 3e9, Parts: []Part{{0.01, 0.02, 1e9}},
		Collectives: []Collective{
			{
				Kind: "all_reduce", Axes: []string{"tp"}, Bytes: 2e9, Count: 1200, Seconds: 0.3, Where: "train.lua:6",
				Why: "matmul: its sum is pending", From: "[dp,-] pending sum over tp", To: "[dp,-]",
				Remedies: []Remedy{{0, "argument 0", "dp,-"}},
			},
			{
				Kind: "copy", Bytes: 1e9, Count: 1, Seconds: 0.1, Where: "gone.lua:1",
				Why: "to: it goes to the host", From: "gpu:0", To: "cpu:0",
			},
		},
		Meshes: []Mesh{{[]string{"dp", "tp"}, []int{256, 8}, []string{"network", "nvlink"}, "gpu:0"}},
		Timeline: []Lane{
			{
				Device: "gpu:0", PeakBytes: 90e9, Memory: []Level{{0, 10e9}, {0.5, 90e9}},
				Events: []Event{
					{Stream: "compute", Name: "scan", Where: "train.lua:1", Seconds: 1},
					{Stream: "compute", Name: "matmul", Where: "train.lua:2", Seconds: 0.5},
					{Stream: "nvlink", Name: "all_reduce", Where: "train.lua:6", Start: 1, Seconds: 0.3},
					{Stream: "compute", Name: "matmul", Where: "train.lua:2", Backward: true, Start: 1.8, Seconds: 0.2},
				},
			},
			{Device: "cpu:0"},
		},
	}
}

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func saved(t testing.TB, r *Prediction, name string, sources ...Source) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := r.Save(path, sources...); err != nil {
		t.Fatal(err)
	}
	return read(t, path)
}

func decoded[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// Users keep these files, and write programs that read them. So fields may be added, and nothing else may change.
func TestJSONKeepsVersion1(t *testing.T) {
	stored := read(t, "testdata/version1.json")
	added := cmp.FilterPath(func(path cmp.Path) bool {
		old, _ := path.Last().Values()
		_, isField := path.Last().(cmp.MapIndex)
		return isField && !old.IsValid()
	}, cmp.Ignore())
	if diff := cmp.Diff(decoded[any](t, stored), decoded[any](t, saved(t, sample(), "r.json")), added); diff != "" {
		t.Error("written:", diff)
	}
	if diff := cmp.Diff(sample(), decoded[*Prediction](t, stored), cmpopts.EquateEmpty()); diff != "" {
		t.Error("read:", diff)
	}
}

func TestEveryFormSaysPredictionAndHasNoNull(t *testing.T) {
	hollow := &Prediction{
		Collectives: make([]Collective, 1), Meshes: make([]Mesh, 1), Timeline: make([]Lane, 1),
		Advice: make([]Advice, 1),
	}
	for _, r := range []*Prediction{{}, hollow, sample()} {
		forms := map[string]string{
			"summary": r.String(),
			"JSON":    saved(t, r, "r.json"),
			"trace":   saved(t, r, "r.trace.json"),
			"page":    saved(t, r, "r.html"),
		}
		for name, text := range forms {
			hasNull := strings.Contains(text, "null") || strings.Contains(text, "NaN")
			if !strings.Contains(text, "Times are predictions") || hasNull && name != "page" {
				t.Errorf("the %s is %s", name, text)
			}
		}
	}
}

func TestSummary(t *testing.T) {
	if diff := cmp.Diff(read(t, "testdata/summary.txt"), sample().String()+"\n"); diff != "" {
		t.Error(diff)
	}
}

func TestSummaryFitsAndStaysText(t *testing.T) {
	long := strings.Repeat("é/\x1b[2J\t\r\n\u202e", 40) + strings.Repeat("x", 300)
	r := sample()
	r.Backend, r.Notes, r.Settings = long, []string{long}, map[string]any{long: long, "z": long}
	r.Largest[0].What, r.Largest[0].Where = long, long+".lua:77"
	for range 20 {
		r.Collectives = append(r.Collectives, Collective{
			Kind: "reduce_scatter", Axes: []string{long}, Count: 1e9, Where: long + ".lua:88",
			Why: long, Seconds: 1, Remedies: make([]Remedy, 9),
		})
	}
	text := r.String()
	for line := range strings.SplitSeq(text, "\n") {
		hasControl := strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsGraphic(r) })
		if utf8.RuneCountInString(line) > 110 || hasControl {
			t.Errorf("a line is %q", line)
		}
	}
	for _, want := range []string{".lua:77", ".lua:88", "and 14 more (14 s in all)", "and 6 more"} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in\n%s", want, text)
		}
	}
}

func TestSaveChoosesByExtension(t *testing.T) {
	for name, want := range map[string]string{
		"r.HTML": "<!doctype html>", "r.Json": "{\n  \"version\": 1,", "r.TRACE.json": `{"displayTimeUnit"`,
		"trace.json": "{\n  \"version\": 1,", "r.json.html": "<!doctype html>",
	} {
		if got := saved(t, sample(), name); !strings.HasPrefix(got, want) {
			t.Errorf("%s starts %.40q, want %q", name, got, want)
		}
	}
}

func TestFailedSaveLeavesTheOldFile(t *testing.T) {
	r := sample()
	r.Settings["f"] = func() {}
	for name, want := range map[string]string{
		"r.txt": ".html, .json or .trace.json", "r.json": "unsupported type", "r.html": "unsupported type",
	} {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte("old"), 0o600); err != nil {
			t.Fatal(err)
		}
		message := fmt.Sprint(r.Save(path))
		if !strings.Contains(message, want) || !strings.Contains(message, name) || read(t, path) != "old" {
			t.Errorf("%s: got %v, and the file holds %.20q", name, message, read(t, path))
		}
	}
}

func TestExcerpts(t *testing.T) {
	files := map[string]string{
		"a.lua": "1\n2\n3\n4\n5\n6\n7\n8\n9\n", `C:\b.py`: "one\r\ntwo\r\n", "long.lua": strings.Repeat("é", 1000),
	}
	hasNone := func(string) string { return "" }
	sources := newSourceFiles([]Source{hasNone, func(file string) string { return files[file] }})
	for where, want := range map[string]*excerpt{
		"a.lua:1":    {1, 1, []string{"1", "2", "3", "4"}},
		"a.lua:5":    {5, 2, []string{"2", "3", "4", "5", "6", "7", "8"}},
		"a.lua:9":    {9, 6, []string{"6", "7", "8", "9"}},
		`C:\b.py:2`:  {2, 1, []string{"one", "two"}},
		"long.lua:1": {1, 1, []string{strings.Repeat("é", excerptWidth) + "…"}},
		"a.lua:10":   nil, "a.lua:0": nil, "a.lua": nil, "7": nil, "": nil, "gone.lua:1": nil,
	} {
		if diff := cmp.Diff(want, sources.excerpt(where)); diff != "" {
			t.Errorf("%q: %s", where, diff)
		}
	}
}
