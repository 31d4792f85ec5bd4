package bindings

import (
	"math"
	"path/filepath"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/atomicfile"
	"github.com/tlua/tlua/internal/figure"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/luavm/tables"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/tensor"
)

// Plotter draws the pictures of tl.plot. It must come from package bindings/plot.
type Plotter figure.Sealed

func (p *Plotter) open() figure.Plotter { return (*figure.Sealed)(p).Open() }

// Limits on a figure.
const (
	minPixels, maxPixels = 200, 4000
	maxPlotted           = 1 << 24 // values of one curve or matrix
	maxCurves            = 32
	maxLabel             = 200 // bytes
)

func (m *Module) openPlots() {
	m.define(functions{"plot.lines": plotLines, "plot.heatmap": plotHeatMap})
}

func plotLines(c call) int {
	path, frame, option := c.frame("log_y")
	lines := figure.Lines{Frame: frame, LogY: option("log_y").flag(), Curves: c.arg(2, "the curve").curves()}
	picture, err := c.options.Plotter.open().Lines(lines)
	return c.savePicture(path, picture, err)
}

// curves takes one curve, or a table of them by name.
func (in input) curves() []figure.Curve {
	table, isTable := in.value.(*lua.LTable)
	if !isTable || len(stringKeys(table)) == 0 || isPoints(table) {
		return []figure.Curve{in.curve()}
	}
	names, unnamed := stringKeys(table), tables.LastIndex(table)
	if len(names) > maxCurves || unnamed > 0 {
		in.c.fail("give one curve, or a table of up to %d by name; got %d with a name and %d without",
			maxCurves, len(names), unnamed)
	}
	return list.Map(names, func(name string) figure.Curve {
		curve := in.part("the curve "+name, table.RawGetString(name)).curve()
		curve.Name = in.part("a curve's name", lua.LString(name)).label()
		return curve
	})
}

func plotHeatMap(c call) int {
	path, frame, option := c.frame("min", "max", "rows", "columns")
	shape, values := c.arg(2, "the matrix").plotted(2)
	names := func(in input, count int) []string {
		names := items(in, input.label)
		if names != nil && len(names) != count {
			c.fail("%s has %d names, but the matrix is %v", in.name, len(names), shape)
		}
		return names
	}
	bound := func(in input) float64 {
		if in.given() && !isFinite(in.number()) {
			in.wrong("finite")
		}
		return or(in, input.number, math.NaN())
	}
	picture, err := c.options.Plotter.open().HeatMap(figure.HeatMap{
		Frame:       frame,
		Rows:        shape[0],
		Columns:     shape[1],
		Values:      values,
		Min:         bound(option("min")),
		Max:         bound(option("max")),
		RowNames:    names(option("rows"), shape[0]),
		ColumnNames: names(option("columns"), shape[1]),
	})
	return c.savePicture(path, picture, err)
}

// frame reads the path and the options that all figures share, and allows some more.
func (c call) frame(more ...string) (path string, frame figure.Frame, option func(string) input) {
	path = c.writable(c.arg(1, "path"))
	if c.options.Plotter == nil || c.options.Plotter.open() == nil {
		c.fail("this host cannot draw; it must set bindings.Options.Plotter from package bindings/plot")
	}
	format := strings.ToLower(filepath.Ext(path))
	if format != ".png" && format != ".svg" {
		c.fail("a plot is saved as .png or .svg, got %q", path)
	}
	option = c.arg(3, "options").options(append(more, "title", "xlabel", "ylabel", "width", "height")...)
	label := func(key string) string { return or(option(key), input.label, "") }
	return path, figure.Frame{
		SVG:    format == ".svg",
		Width:  or(option("width"), input.pixels, 800),
		Height: or(option("height"), input.pixels, 500),
		Title:  label("title"),
		XLabel: label("xlabel"),
		YLabel: label("ylabel"),
	}, option
}

func (c call) savePicture(path string, picture []byte, err error) int {
	c.check(err)
	return c.done(atomicfile.Write(path, picture))
}

func (in input) pixels() int {
	if n := in.int(); n < minPixels || n > maxPixels {
		in.c.fail("%s must be from %d to %d pixels, got %d", in.name, minPixels, maxPixels, n)
	}
	return in.int()
}

func (in input) label() string {
	if len(in.text()) > maxLabel {
		in.c.fail("%s is longer than the limit of %d bytes", in.name, maxLabel)
	}
	return in.text()
}

// isPoints tells { x = ..., y = ... } from curves by name.
func isPoints(table *lua.LTable) bool {
	return slices.Equal(slices.Sorted(slices.Values(stringKeys(table))), []string{"x", "y"})
}

func (in input) curve() figure.Curve {
	table, ok := in.value.(*lua.LTable)
	if !ok || !isPoints(table) {
		_, y := in.plotted(1)
		x := list.Map(list.Range(1, len(y)+1), func(i int) float64 { return float64(i) })
		return figure.Curve{X: x, Y: y}
	}
	_, x := in.part("x of "+in.name, table.RawGetString("x")).plotted(1)
	_, y := in.part("y of "+in.name, table.RawGetString("y")).plotted(1)
	if len(x) != len(y) {
		in.c.fail("%s has %d values of x and %d of y", in.name, len(x), len(y))
	}
	if !slices.IsSorted(x) || !isFinite(x[0]) || !isFinite(x[len(x)-1]) {
		in.c.fail("x of %s must be finite and never fall", in.name)
	}
	return figure.Curve{X: x, Y: y}
}

// plotted reads a tensor of a rank, or nested lists in which tensors may stand for rows and numbers.
func (in input) plotted(rank int) (shape tensor.Shape, values []float64) {
	want := []string{"a number or a 0-d tensor", "a list of numbers or a vector", "a list of rows or a matrix"}[rank]
	check := func(shape tensor.Shape) {
		if len(shape) != rank || shape.Size() == 0 || shape.Size() > maxPlotted {
			in.c.fail("%s must be %s, with 1 to %d values; got the shape %v", in.name, want, maxPlotted, shape)
		}
	}
	if a, ok := is[*client.Array](in.value); ok {
		check(a.Type().Shape)
		return a.Type().Shape, in.c.fetch(a).Floats()
	}
	if n, ok := in.value.(lua.LNumber); ok && rank == 0 {
		return nil, []float64{float64(n)}
	}
	if in.value.Type() != lua.LTTable || rank == 0 {
		in.wrong(want)
	}
	entries := in.entries()
	shape = make(tensor.Shape, rank)
	for i, entry := range entries {
		inner, more := entry.plotted(rank - 1)
		if i == 0 {
			shape = append(tensor.Shape{len(entries)}, inner...)
			check(shape)
		} else if !slices.Equal(inner, shape[1:]) {
			in.c.fail("the rows of %s differ in length: %d and %d", in.name, shape[1], inner[0])
		}
		values = append(values, more...)
	}
	check(shape)
	return shape, values
}

func isFinite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }
