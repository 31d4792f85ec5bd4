package testrun

import (
	"bytes"
	"context"
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tlua/tlua/internal/list"
)

// find writes a_test.lua, whose source starts on line 2, and other files as name and text, in a new folder.
func find(t *testing.T, source string, others ...string) []Target {
	t.Helper()
	t.Chdir(t.TempDir())
	files := append([]string{"a_test.lua", "local test = require 'tl.test'\n" + source}, others...)
	for i := 0; i < len(files); i += 2 {
		if err := os.MkdirAll(filepath.Dir(files[i]), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(files[i], []byte(files[i+1]), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	targets, err := Find(t.Context(), []string{".", "a_test.lua"})
	if err != nil {
		t.Fatal(err)
	}
	return targets
}

func expect(t *testing.T, got, want any) {
	t.Helper()
	if difference := cmp.Diff(want, got, cmpopts.EquateEmpty()); difference != "" {
		t.Errorf("-want +got:\n%s", difference)
	}
}

func names(targets []Target) string {
	return strings.Join(list.Map(targets, func(t Target) string { return t.Name }), " ")
}

func outcomes(results []Result) (lines []string) {
	for _, r := range results {
		for _, c := range r.Cases {
			lines = append(lines, strings.TrimSpace(fmt.Sprint(r.Name, "/", c.Name, " ", c.Status, " ", c.Message)))
		}
	}
	return lines
}

func TestExpansion(t *testing.T) {
	targets := find(t, `test.suite { name = "m", additional_backends = { "2gpus", "gpu" }, disable = { "gpu", "tpu" },
		enable = { "tpu", "tpu_v3_2x2" }, disable_ref = { "tpu" }, tags = { "mine" },
		backend_tags = { gpu = { "big" } },
		deps = { "all" }, backend_deps = { gpu = { "own" } }, data = { "x.npy" }, args = { "--n" }, size = "large",
		env = { K = "v", DTENSOR_TEST_UTIL_BACKEND = "pw" }, shard_count = { gpu = 3 } }
		error("listing must not run this far")`)
	summary := func(t Target) string { return fmt.Sprint(t.Name, t.Tags, t.Deps, t.Reference, t.ShardCount != nil) }
	expect(t, list.Map(targets, summary), []string{
		"m_cpu[mine] [all] false false", "m_cpu_ref[mine] [all] true false",
		"m_gpu[requires-gpu gpu big manual disabled mine] [own all] false true",
		"m_gpu_ref[requires-gpu gpu big manual disabled mine] [own all] true true",
		"m_tpu[mine] [all] false false", "m_tpu_ref[manual disabled mine] [all] true false",
		"m_2gpus[requires-gpu:2 gpu mine] [all] false false", "m_2gpus_ref[requires-gpu:2 gpu mine] [all] true false",
	})
	gpu := targets[2]
	expect(t, gpu.Env, map[string]string{"K": "v", "DTENSOR_TEST_UTIL_BACKEND": "pw", "TLUA_TEST_BACKEND": "gpu"})
	expect(t, gpu.Args, []string{"--n"})
	expect(t, gpu.Data, []string{"x.npy"})
	expect(t, *gpu.ShardCount, 3)
	expect(t, gpu.LimitSeconds, 900.0)
	expect(t, names(Select(targets, []string{"cpu", "2gpus"}, nil)), "m_cpu m_cpu_ref m_2gpus m_2gpus_ref")
	expect(t, names(Select(targets, nil, []string{"gpu", "-big"})), "m_2gpus m_2gpus_ref")
}

func TestFindWalksFolders(t *testing.T) {
	const plain = "\uFEFFtl.test.case('x', print)\r\n"
	targets := find(t, "test.suite()",
		"sub dir/b c_test.lua", plain, "helper.lua", "?", ".git/c_test.lua", "?", ".#d_test.lua", "?")
	expect(t, names(Select(targets, []string{"cpu"}, nil)), "a_cpu a_cpu_ref b_c_cpu b_c_cpu_ref")
}

func TestBadFiles(t *testing.T) {
	for source, want := range map[string]string{
		`test.suite { disabled = {} }`: `a_test.lua:2: test.suite: unknown option "disabled"; did you mean "disable"?`,

		`test.suite { disable = { "gpus" } }`:                  `unknown backend "gpus"`,
		`test.suite { backend_tags = { cpu = "x" } }`:          "backend_tags.cpu must be a list of strings",
		`test.suite { shard_count = { cpu = 51 } }`:            "from 1 to 50",
		`test.suite { env = { N = 1 } }`:                       "env must be a table of strings",
		`test.suite { size = "smal" }`:                         `did you mean "small"?`,
		`test.suite { data = { "gone.npy" } }`:                 "gone.npy",
		`test.suite { deps = { "gone" } }`:                     "module 'gone' not found",
		`test.suite {}`:                                        "declares no case",
		`test.case("x", print) test.suite {}`:                  "before its first case",
		`test.case("x", print) test.case("x", print)`:          `already a case "x"`,
		`test.case("x", print) test.data("x")`:                 `a_test.lua:2: test.data: unknown file`,
		`test.case("x")`:                                       "a name and a function",
		`test.case("x", function() os.exit(0) end)`:            "os.exit(0)",
		`test.case("x", function() test.case("y", print) end)`: "inside another",
		`local x = = 1`:                                        "a_test.lua:2:",
		``:                                                     "calls neither test.suite nor test.case",
	} {
		result := Run(t.Context(), find(t, source)[:1], Options{})[0]
		if result.Status != Failed || !strings.Contains(result.String(), want) {
			t.Errorf("%s gives\n%v\nwant a failure with %s", source, result, want)
		}
	}
}

func TestEachTargetHasItsOwnWorld(t *testing.T) {
	t.Setenv("OUTER", "o")
	targets := find(t, `test.suite { deps = { "dep" }, data = { "in/x.json" }, args = { "--n" }, env = { K = "v" } }
		test.case("spoil", function() count = (count or 0) + 1 tl.use_backend("h100_8") tl.random.uniform {} end)
		test.case("see", function(t)
			local state = tl.random.state()
			tl.random.seed(0)
			t:equal(state, tl.random.state())
			t:skip(table.concat({ count, loaded, arg[1], tl.json.load(test.data("in/x.json")), tl.backend():name(),
				os.getenv("TLUA_TEST_BACKEND"), os.getenv("K"), os.getenv("OUTER") }, " "))
		end)`, "dep.lua", "loaded = 'dep'", "in/x.json", "7")
	for _, r := range Run(t.Context(), targets, Options{}) {
		expect(t, r.Status, Passed)
		expect(t, r.Cases[1].Message, fmt.Sprintf("1 dep --n 7 %s %[1]s v o", r.Backend))
	}
}

func TestTheTwinRunsOnTheReferenceEvaluator(t *testing.T) {
	for _, target := range find(t, "test.suite {}") {
		s, err := newSession(target)
		if err != nil {
			t.Fatal(err)
		}
		want := "cpu.Device"
		if strings.HasSuffix(target.Name, "_ref") {
			want = "eval.Device"
		}
		expect(t, fmt.Sprintf("%T", s.module.Client().Backend().Device), want)
		s.close()
	}
}

func TestShardsShareTheCases(t *testing.T) {
	targets := find(t, `test.suite { shard_count = { cpu = 2 } }
		local seen = ""
		for name in ("abc"):gmatch(".") do test.case(name, function(t) seen = seen .. name t:skip(seen) end) end`)
	results := Run(t.Context(), targets[:1], Options{})
	expect(t, outcomes(results), []string{"a_cpu/a skipped a", "a_cpu/b skipped b", "a_cpu/c skipped ac"})
}

func TestChoosingCases(t *testing.T) {
	targets := find(t, `test.suite { disable_ref = { "cpu" } } test.case("one", print) test.case("two", print)`)
	targets = Select(targets, []string{"cpu"}, nil)
	run := func(pattern string, manual bool) []string {
		return outcomes(Run(t.Context(), targets, Options{Match: regexp.MustCompile(pattern), Manual: manual}))
	}
	expect(t, run("^two$", false), []string{"a_cpu/two passed"})
	expect(t, run("_ref$", false), []string{"a_cpu_ref/(file) skipped tagged manual"})
	expect(t, run("ref/one", true), []string{"a_cpu_ref/one passed"})
	expect(t, run("three", true), []string{})
}

const endless = `test.case("spin", function() while true do pcall(math.abs, 1) end end) test.case("later", print)`

func TestTimeLimit(t *testing.T) {
	targets := find(t, endless)[:1]
	targets[0].LimitSeconds = 1
	const cause = "over the time limit of 1s; give the suite a larger size or more shards"
	expect(t, outcomes(Run(t.Context(), targets, Options{})), []string{
		"a_cpu/spin failed a_test.lua:2: " + cause,
		"a_cpu/later failed not run: " + cause,
	})
}

func TestCancellingKeepsWhatIsComplete(t *testing.T) {
	targets := find(t, `test.suite {}
		if tl.backend():name() == "cpu" then test.case("quick", print) else `+endless+" end")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	expect(t, outcomes(Run(ctx, targets, Options{Done: func(Result) { cancel() }})), []string{"a_cpu/quick passed"})
}

func TestReports(t *testing.T) {
	const text = `</failure>]]>&"%s`
	results := Run(t.Context(), find(t, `local function check(t) t:close(tl.tensor { 1, 2 }, { 1, 2.5 }) end
		test.case([=[`+text+`]=], function(t)
			print([=[`+text+`]=] .. "\0")
			check(t)
		end)
		test.case("wide", function(t) t:need_devices(2) end)`)[2:3], Options{})
	const message = "a_test.lua:2: t:close: at element 1: got 2, want 2.5 (off by 0.5)"
	results[0].Seconds = 0
	expect(t, strings.Split(results[0].String(), "\n"), []string{
		"FAIL  a_gpu  0 passed, 1 failed, 1 skipped in 0.00 s", "  --- " + text,
		"      " + message, "      from a_test.lua:5", "      output:", "      " + text + "\x00",
	})

	var file bytes.Buffer
	var read struct {
		Cases []junitCase `xml:"testsuite>testcase"`
	}
	if err := WriteJUnit(&file, results); err != nil {
		t.Fatal(err)
	}
	if err := xml.Unmarshal(file.Bytes(), &read); err != nil {
		t.Fatal(err)
	}
	failed := read.Cases[0]
	// Jenkins requires errors, and allows skipped only on a suite.
	expect(t, strings.Split(file.String(), "\n")[1:3], []string{
		`<testsuites tests="2" failures="1" errors="0">`,
		`  <testsuite name="a_gpu" file="a_test.lua" time="0.000" tests="2" failures="1" errors="0" skipped="1">`,
	})
	expect(t, failed.Name, text)
	expect(t, failed.Failure.Message, message)
	expect(t, failed.Output, text+"\uFFFD\n")
	expect(t, read.Cases[1].Skipped.Message, "needs 2 devices, and gpu has 1")
}
