package plot_test

import (
	"bytes"
	"encoding/xml"
	"errors"
	"image"
	"image/color"
	"image/png"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tlua/tlua/bindings"
	"github.com/tlua/tlua/bindings/plot"
	"github.com/tlua/tlua/internal/luavm"
)

func run(t *testing.T, options bindings.Options, source string) error {
	t.Helper()
	vm := luavm.New(luavm.Options{})
	defer vm.Close()
	module, err := bindings.Open(vm.State(), options)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = module.Close() }()
	chunk, err := luavm.Load(vm.State(), "plot.lua", source)
	if err == nil {
		_, err = vm.Call(t.Context(), chunk)
	}
	return err
}

// drawn returns the file that a call of tl.plot writes.
func drawn(t *testing.T, function, file, arguments string) []byte {
	t.Helper()
	t.Chdir(t.TempDir())
	source := "tl.plot." + function + "('" + file + "', " + arguments + ")"
	if err := run(t, bindings.Options{Plotter: plot.New()}, source); err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func picture(t *testing.T, function, arguments string) image.Image {
	t.Helper()
	decoded, err := png.Decode(bytes.NewReader(drawn(t, function, "a.png", arguments)))
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

// curveTop returns the highest row in some columns that has the first curve's blue, or -1.
func curveTop(p image.Image, left, right int) int {
	for y := range p.Bounds().Dy() {
		for x := left; x < right; x++ {
			if r, _, b, _ := p.At(x, y).RGBA(); b > r+0x3000 {
				return y
			}
		}
	}
	return -1
}

func TestCurveFallsAndHasGaps(t *testing.T) {
	p := picture(t, "lines", "{ 7, 6, 5, 0/0, 3, 2, 1 }, { width = 600, height = 300 }")
	if size := p.Bounds().Size(); size != image.Pt(600, 300) {
		t.Errorf("the size is %v", size)
	}
	left, middle, right := curveTop(p, 100, 110), curveTop(p, 290, 330), curveTop(p, 500, 510)
	if left < 0 || left > 100 || middle != -1 || right < 200 {
		t.Errorf("the curve is at rows %d, %d and %d", left, middle, right)
	}
}

func TestLongCurveKeepsASpike(t *testing.T) {
	const spike = "tl.arange(1e6):eq(500001)"
	if p := picture(t, "lines", spike); curveTop(p, 390, 440) > 30 || curveTop(p, 100, 380) < 400 {
		t.Errorf("the spike is at row %d, and the rest at %d", curveTop(p, 390, 440), curveTop(p, 100, 380))
	}
	if size := len(drawn(t, "lines", "a.svg", spike)); size > 100_000 {
		t.Errorf("the file has %d bytes", size)
	}
}

func TestEveryFormOfACurveDrawsTheSame(t *testing.T) {
	want := drawn(t, "lines", "a.svg", "{ 3, 1, 2 }")
	for _, curve := range []string{
		"tl.tensor { 3, 1, 2 }", "{ tl.tensor(3), 1, tl.tensor(2) }", "{ x = { 1, 2, 3 }, y = { 3, 1, 2 } }",
		"tl.tensor { 3, 1, 2 }:shard(tl.mesh('x=2'):spec('x'))",
	} {
		if !bytes.Equal(drawn(t, "lines", "a.SVG", curve), want) {
			t.Errorf("%s differs", curve)
		}
	}
}

func TestHeatMapHasRowZeroOnTop(t *testing.T) {
	p := picture(t, "heatmap", "{ { 0, 1 }, { 2, 0/0 } }")
	grey := func(x, y int) uint8 { return color.GrayModel.Convert(p.At(x, y)).(color.Gray).Y }
	low, middle, high := grey(200, 120), grey(550, 120), grey(200, 350)
	if low > 30 || middle < 70 || middle > 160 || high < 200 {
		t.Errorf("0, 1 and 2 have the greys %d, %d and %d", low, middle, high)
	}
	if r, g, _, _ := p.At(550, 350).RGBA(); r < 2*g {
		t.Errorf("NaN has the colour %v", p.At(550, 350))
	}
}

func TestLabelsStayTextInSVG(t *testing.T) {
	const label = `</text><b> & $x^2$ "é"`
	for function, arguments := range map[string]string{
		"lines":   "{ [ [[" + label + "]] ] = { 1, 2 } }, { title = 'a\\1\\255b' }",
		"heatmap": "{ { 1 } }, { rows = { [[" + label + "]] }, title = 'a\\1\\255b' }",
	} {
		var texts []string
		for decoder := xml.NewDecoder(bytes.NewReader(drawn(t, function, "a.svg", arguments))); ; {
			token, err := decoder.Token()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				t.Fatal(err)
			}
			if text, ok := token.(xml.CharData); ok {
				texts = append(texts, string(text))
			}
		}
		if !slices.Contains(texts, label) || !slices.Contains(texts, "a \uFFFDb") {
			t.Errorf("%s has the texts %q", function, texts)
		}
	}
}

func TestExtremeValuesAreDrawn(t *testing.T) {
	for _, values := range []string{
		"{ 5 }", "{ 0, 0 }", "{ 1, 1 + 2^-52 }", "{ -1e300, 1e300 }",
		"{ 1e-320, 1 }", "{ 1e-300, 1e300 }", "{ 1/0, 2, 1 }",
	} {
		if curveTop(picture(t, "lines", values), 0, 800) < 0 {
			t.Errorf("%s has no curve", values)
		}
		if values != "{ 0, 0 }" && curveTop(picture(t, "lines", values+", { log_y = true }"), 0, 800) < 0 {
			t.Errorf("%s has no curve on a log scale", values)
		}
		if p := picture(t, "heatmap", "{ "+values+" }"); p.At(300, 200) == p.At(0, 0) {
			t.Errorf("%s has no cells", values)
		}
	}
}

func TestBadInputWritesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	for call, want := range map[string]string{
		`lines("a.jpg", { 1 })`:                                   ".png or .svg",
		`lines("a.png", {})`:                                      "got the shape [0]",
		`lines("a.png", { 1, "2" })`:                              `got the string "2"`,
		`lines("a.png", tl.ones { 2, 2 })`:                        "got the shape [2,2]",
		`lines("a.png", tl.abstract { 2 })`:                       "has no values",
		`lines("a.png", { 0/0 })`:                                 "no finite value",
		`lines("a.png", { -1, 0 }, { log_y = true })`:             "only those above 0",
		`lines("a.png", { x = { 1 }, y = { 1, 2 } })`:             "1 values of x and 2 of y",
		`lines("a.png", { x = { 2, 1 }, y = { 1, 2 } })`:          "never fall",
		`lines("a.png", { 1, a = { 1 } })`:                        "1 with a name and 1 without",
		`lines("a.png", { 1 }, { titel = "t" })`:                  `did you mean "title"`,
		`lines("a.png", { 1 }, { width = 1e6 })`:                  "from 200 to 4000 pixels",
		`lines("nowhere/a.png", { 1 })`:                           "nowhere",
		`heatmap("a.png", { { 1, 2 }, { 3 } })`:                   "differ in length: 2 and 1",
		`heatmap("a.png", tl.abstract { 1e5, 1e5 })`:              "1 to 16777216 values",
		`heatmap("a.png", { { 1 } }, { min = 2, max = 1 })`:       "min must be below max",
		`heatmap("a.png", { { 1 } }, { columns = { "a", "b" } })`: "columns has 2 names",
	} {
		err := run(t, bindings.Options{Plotter: plot.New()}, "tl.plot."+call)
		if err == nil || !strings.HasPrefix(err.Error(), "plot.lua:1: plot.") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", call, err, want)
		}
	}
	err := run(t, bindings.Options{}, `tl.plot.lines("a.png", { 1 })`)
	if err == nil || !strings.Contains(err.Error(), "Options.Plotter") {
		t.Errorf("with no plotter: got %v", err)
	}
	if files, _ := os.ReadDir("."); len(files) > 0 {
		t.Errorf("wrote %v", files)
	}
}

func TestHostsDoNotLinkWhatOnlyTheCommandNeeds(t *testing.T) {
	packages, err := exec.Command("go", "list", "-deps", "..", "../..").Output()
	if err != nil || !bytes.Contains(packages, []byte("gopher-lua")) {
		t.Fatal(err, string(packages))
	}
	for _, heavy := range []string{"gonum.org/v1/plot", "readline", "cobra"} {
		if bytes.Contains(packages, []byte(heavy)) {
			t.Errorf("a host links %s", heavy)
		}
	}
}
