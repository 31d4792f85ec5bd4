// Package plot draws the pictures of tl.plot, on gonum/plot. Its fonts add megabytes to a program, so
// package bindings does not import it. A host that wants it sets Options.Plotter:
//
//	module, err := bindings.Open(L, bindings.Options{Plotter: plot.New()})
package plot

import (
	"bytes"
	"errors"
	"image/color"
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/tlua/tlua/bindings"
	"github.com/tlua/tlua/internal/figure"
	"github.com/tlua/tlua/internal/printable"
)

// New returns a plotter for package bindings. It is safe for concurrent use.
func New() *bindings.Plotter { return (*bindings.Plotter)(figure.Seal(gonum{})) }

type gonum struct{}

// pixel is the length of a pixel. Both formats have 96 to the inch.
const pixel = vg.Inch / vgimg.DefaultDPI

const margin = 12 * pixel

// newPlot returns empty axes with the frame's labels.
func newPlot(frame figure.Frame) *plot.Plot {
	p := plot.New()
	p.Title.Text = printable.Text(frame.Title)
	p.X.Label.Text = printable.Text(frame.XLabel)
	p.Y.Label.Text = printable.Text(frame.YLabel)
	sans := func(size vg.Length) font.Font { return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size} }
	p.Title.TextStyle.Font, p.Title.Padding = sans(13), margin/2
	p.Legend.TextStyle.Font = sans(10)
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Label.Padding = sans(11), margin/2
		axis.Tick.Label.Font = sans(10)
		axis.Tick.Marker = plot.TickerFunc(roundTicks)
	}
	return p
}

// render returns the file of what paint draws.
func render(frame figure.Frame, paint func(draw.Canvas)) ([]byte, error) {
	width, height := vg.Length(frame.Width)*pixel, vg.Length(frame.Height)*pixel
	var file vg.CanvasWriterTo
	if frame.SVG {
		file = vgsvg.New(width, height)
	} else {
		file = vgimg.PngCanvas{Canvas: vgimg.New(width, height)}
	}
	canvas := draw.New(file)
	canvas.SetColor(color.White)
	canvas.Fill(canvas.Path())
	paint(draw.Crop(canvas, margin, -margin, margin, -margin))
	var picture bytes.Buffer
	_, err := file.WriteTo(&picture)
	return picture.Bytes(), err
}

// largest bounds what is drawn, so that the difference of two values is finite.
const largest = 1e300

func drawable(x float64) bool { return math.Abs(x) <= largest }

// span is the range of some values.
type span struct{ low, high float64 }

var emptySpan = span{math.Inf(1), math.Inf(-1)}

var errNothing = errors.New("there is no finite value to draw")

func (s *span) add(x float64) { s.low, s.high = min(s.low, x), max(s.high, x) }

// fraction returns how far along s a value is: 0 at or below its low end, and 1 at or above its high one.
func (s span) fraction(x float64) float64 {
	return (min(max(x, s.low), s.high) - s.low) / (s.high - s.low)
}

// widened gives room around values that are too close for ticks to tell apart.
func (s span) widened() span {
	size := max(math.Abs(s.low), math.Abs(s.high))
	switch {
	case size < 1/largest:
		return span{-1, 1}
	case s.high-s.low < size*1e-9:
		return span{s.low - size/10, s.high + size/10}
	}
	return s
}
