package report_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/runtime/report"
)

var outcome = regexp.MustCompile(`(?s)<pre id="outcome">(.*?)</pre>`)

// browse opens a page in Chromium, runs a scenario of testdata/scenarios.js on it, and returns what
// that gives. A message on the console, such as a script's error or a refused request, fails the test.
func browse(t testing.TB, page, scenario string, given any) (result any) {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("TLUA_NEED_CHROMIUM") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("the page is tested in a browser, and chromium is not on PATH")
	}
	task, err := json.Marshal(map[string]any{"scenario": scenario, "given": given})
	check(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/report":
			http.ServeFile(w, r, page)
		case "/task.js":
			_, _ = fmt.Fprintf(w, "const task = %s;", task) // The scenario fails without it.
		case "/harness.html", "/scenarios.js":
			http.ServeFile(w, r, "testdata"+r.URL.Path)
		default:
			t.Errorf("the page asked for %s", r.URL)
		}
	}))
	defer server.Close()

	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--user-data-dir=" + t.TempDir(), "--window-size=1300,1000", "--enable-logging=stderr", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // Chromium does not start as root with it.
	}
	var log bytes.Buffer
	command := exec.CommandContext(t.Context(), chromium, append(flags, server.URL+"/harness.html")...)
	command.Stderr = &log
	dom, err := command.Output()
	for line := range strings.Lines(log.String()) {
		if strings.Contains(line, ":CONSOLE") {
			t.Error(line)
		}
	}
	match := outcome.FindSubmatch(dom)
	if err != nil || match == nil || json.Unmarshal([]byte(html.UnescapeString(string(match[1]))), &result) != nil {
		t.Fatalf("the scenario did not finish: %v\n%s\n%s", err, dom, &log)
	}
	return result
}

// pageOf runs a script file, and saves the page of the report that it leaves in r.
func pageOf(t testing.TB, script string) string {
	t.Helper()
	folder := t.TempDir()
	file, page := filepath.Join(folder, "step.lua"), filepath.Join(folder, "r.html")
	rt, err := tlua.New(tlua.WithStdout(io.Discard))
	check(t, err)
	defer func() { check(t, rt.Close()) }()
	script += "\nr:save(page)"
	check(t, os.WriteFile(file, []byte(script), 0o600))
	check(t, rt.Set("page", page))
	_, err = rt.Run(t.Context(), file, script)
	check(t, err)
	return page
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func save(t *testing.T, r *report.Prediction, sources ...report.Source) string {
	t.Helper()
	page := filepath.Join(t.TempDir(), "r.html")
	check(t, r.Save(page, sources...))
	return page
}

func TestCollectivesLeadToTheirLines(t *testing.T) {
	browse(t, pageOf(t, `tl.use_backend("h100_16")
local mesh = tl.mesh("dp=2,tp=8")
local function step(x, w)
  local y = tl.matmul(x, w):shard(mesh:spec("dp,-"))
  return y:shard(mesh:spec("-,-"))
end
local function matrix(spec) return tl.abstract({ 4096, 4096 }, "bf16", mesh:spec(spec)) end
r = tl.simulate(step, matrix("dp,tp"), matrix("tp,-"))`),
		"collectives", nil)
}

func TestTimelineFollowsThePointer(t *testing.T) {
	r := &report.Prediction{StepSeconds: 8, PeakBytes: 4e9, CapacityBytes: 8e9}
	for stage := range 4 {
		name := fmt.Sprint("stage ", stage)
		r.Timeline = append(r.Timeline, report.Lane{
			Device: fmt.Sprint("gpu:", stage), PeakBytes: 4e9,
			Memory: []report.Level{{Bytes: 1e9}, {Seconds: 2, Bytes: 4e9}},
			Events: []report.Event{
				{Stream: "compute", Name: name, Start: float64(stage), Seconds: 1},
				{Stream: "compute", Name: name, Start: float64(7 - stage), Seconds: 1, Backward: true},
			},
		})
	}
	browse(t, save(t, r), "pointer", nil)
}

func TestKeysLeadToAKernelOfAPipeline(t *testing.T) {
	const script = `r = tl.estimate { model = "llama3-8b", backend = "h100_8", seq = 1024, global_batch = 4,
		pp = 4, tp = 2 }`
	browse(t, pageOf(t, script), "keys", nil)
}

func TestOverflowsAndBubblesAreNamed(t *testing.T) {
	r := &report.Prediction{
		StepSeconds: 8, ComputeSeconds: 3, IdleSeconds: 5, BubbleSeconds: 4, FullestDevice: "gpu:0",
		PeakBytes: 9e9, ReservedBytes: 10e9, RuntimeBytes: 1e9, CapacityBytes: 8e9,
	}
	for stage := range 3 {
		name, peak := fmt.Sprint("stage ", stage), int64(9-2*stage)*1e9
		pass := func(start int) report.Event {
			return report.Event{Stream: "compute", Name: name, Pass: true, Start: float64(start), Seconds: 1}
		}
		forward, backward, weights := pass(stage), pass(5-stage), pass(6-stage)
		backward.Backward, weights.WeightGradient, forward.Merged = true, true, stage == 2
		r.Timeline = append(r.Timeline, report.Lane{
			Device: fmt.Sprint("gpu:", stage), Represents: name, Events: []report.Event{forward, backward, weights},
			PeakBytes: peak, ReservedBytes: peak + 1e9, Largest: []report.Value{{What: "held by " + name, Bytes: peak}},
		})
	}
	r.Largest = r.Timeline[0].Largest
	browse(t, save(t, r), "overflow", nil)
}

func TestNamesStayText(t *testing.T) {
	const hostile = `</script></title></pre></noscript><!--<script>top.pwned=1</script>` +
		`<img src=/x onerror="top.pwned=1">&amp;{{data}}'"` + "`${top.pwned=1}\u2028"
	name := func(role string) string { return role + hostile }
	where := name("file") + ":1"
	r := &report.Prediction{
		Backend: name("backend"), Devices: 2, StepSeconds: 1, PeakBytes: 1, CapacityBytes: 2,
		Notes:    []string{name("note")},
		Settings: map[string]any{name("key"): name("value"), "__proto__": 1},
		Largest:  []report.Value{{What: name("what"), Scope: name("scope"), Where: where, Bytes: 1}},
		Blocks:   []report.Block{{Scope: name("block"), Seconds: 1}},
		Lines:    []report.Line{{What: name("line"), Where: where, Seconds: 1}},
		Advice:   []report.Advice{{Cause: name("cause"), Try: name("try")}},
		Collectives: []report.Collective{{
			Kind: name("kind"), Axes: []string{name("axis")}, Where: where, Why: name("why"),
			Remedies: []report.Remedy{{Name: name("remedy")}},
		}},
		Meshes: []report.Mesh{{
			Names: []string{name("mesh")}, Shape: []int{2}, Links: []string{name("link")}, First: name("first"),
		}},
		Timeline: []report.Lane{{
			Device:     name("device"),
			Represents: name("group"),
			Events: []report.Event{
				{Stream: name("stream"), Name: name("op"), Detail: name("detail"), Where: where, Seconds: 1},
			},
		}},
	}
	var names []string
	const roles = "backend note key value what file kind axis why remedy mesh link first device stream op source " +
		"scope block line cause try group detail"
	for role := range strings.FieldsSeq(roles) {
		names = append(names, name(role))
	}
	browse(t, save(t, r, func(string) string { return name("source") }), "names", names)
}

func TestPageOfAProfile(t *testing.T) {
	browse(t, pageOf(t, `local x = tl.ones { 128, 128 }
local step = tl.jit(function(w)
  local scaled = tl.scope("layer", tl.matmul)(x, w) * 2
  return scaled:tanh()
end)
r = tl.profile(step, x)`), "profile", nil)
}

func TestEveryCollectiveCanBeShown(t *testing.T) {
	browse(t, save(t, &report.Prediction{Collectives: make([]report.Collective, 40)}), "manyRows", 40)
}

func TestPageOfAnEmptyReport(t *testing.T) {
	browse(t, save(t, &report.Prediction{Backend: "cpu", Timeline: make([]report.Lane, 1)}), "empty", nil)
}

// BenchmarkRedraw reports the time of one redraw of the whole step, for 64 lanes and some 30,000 events.
func BenchmarkRedraw(b *testing.B) {
	page := pageOf(b, `r = tl.estimate {
		model = "llama3-405b", backend = "h100_1024", seq = 4096, global_batch = 256, tp = 8, pp = 64, dp = 2,
	}`)
	b.ReportMetric(browse(b, page, "redraw", b.N).(float64)*1e6/float64(b.N), "ns/op")
}
