package plot

import (
	"cmp"
	"fmt"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/tlua/tlua/internal/figure"
	"github.com/tlua/tlua/internal/printable"
)

var (
	colours = []color.RGBA{
		{20, 100, 190, 255}, {230, 120, 0, 255}, {20, 150, 110, 255}, {200, 40, 60, 255},
		{130, 80, 190, 255}, {130, 90, 50, 255}, {220, 110, 180, 255}, {90, 90, 90, 255},
	}
	dashes = [][]vg.Length{nil, {5, 3}, {1, 2}, {6, 2, 1, 2}}
)

func (gonum) Lines(f figure.Lines) ([]byte, error) {
	shown := func(y float64) bool { return drawable(y) && (!f.LogY || y >= 1/largest) }
	xs, ys, err := bounds(f, shown)
	if err != nil {
		return nil, err
	}
	p, grid := newPlot(f.Frame), plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{230}, color.Gray{230}
	p.Add(grid)
	p.X.Min, p.X.Max = xs.low, xs.high
	p.Y.Min, p.Y.Max = ys.low, ys.high
	if f.LogY {
		p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.TickerFunc(logTicks)
	}

	legend, legendWidth := p.Legend, vg.Length(0)
	legend.Top, legend.Left, legend.Padding = true, true, 3
	columnWidth := (xs.high - xs.low) / float64(f.Width)
	for i, curve := range f.Curves {
		style := curveStyle(i)
		for _, segment := range segments(curve, shown, columnWidth) {
			p.Add(lineOrDot(segment, style))
		}
		if name := printable.Text(curve.Name); name != "" {
			legend.Add(name, &plotter.Line{LineStyle: style})
			legendWidth = max(legendWidth, legend.TextStyle.Width(name)+legend.ThumbnailWidth+2*margin)
		}
	}
	return render(f.Frame, func(canvas draw.Canvas) { // The legend has a column of its own, where it hides nothing.
		axes := draw.Crop(canvas, 0, -min(legendWidth, canvas.Size().X/2), 0, 0)
		p.Draw(axes)
		canvas.Min.X, canvas.Max.Y = axes.Max.X+margin, p.DataCanvas(axes).Max.Y
		legend.Draw(canvas)
	})
}

// bounds returns the ranges of the two axes.
func bounds(f figure.Lines, shown func(y float64) bool) (xs, ys span, err error) {
	xs, ys = emptySpan, emptySpan
	for _, curve := range f.Curves {
		for i, y := range curve.Y {
			xs.add(curve.X[i])
			if shown(y) {
				ys.add(y)
			}
		}
	}
	switch {
	case ys == emptySpan && f.LogY:
		err = fmt.Errorf("%w: log_y shows only those above 0", errNothing)
	case ys == emptySpan:
		err = errNothing
	case !drawable(xs.low) || !drawable(xs.high):
		err = fmt.Errorf("x must be within ±%g", largest)
	}
	return xs.widened(), ys.widened(), err
}

// curveStyle gives each curve the next colour, and the next kind of dash when the colours run out.
func curveStyle(index int) draw.LineStyle {
	return draw.LineStyle{
		Color:  colours[index%len(colours)],
		Dashes: dashes[index/len(colours)%len(dashes)],
		Width:  1.5 * pixel,
	}
}

// lineOrDot joins some points. A lone point has no line, and is drawn as a dot.
func lineOrDot(points plotter.XYs, style draw.LineStyle) plot.Plotter {
	if len(points) > 1 {
		return &plotter.Line{XYs: points, LineStyle: style}
	}
	dot := draw.GlyphStyle{Color: style.Color, Radius: 2 * pixel, Shape: draw.CircleGlyph{}}
	return &plotter.Scatter{XYs: points, GlyphStyle: dot}
}

// segments cuts a curve at its gaps. Of the points in one column of the picture it keeps the first, the last
// and the extremes, which look the same as all of them. A column with no value to show is a gap.
// The values 1, 2, NaN, 4 in four columns give the segments 1, 2 and 4.
func segments(curve figure.Curve, shown func(y float64) bool, columnWidth float64) []plotter.XYs {
	all := []plotter.XYs{nil}
	column := func(i int) float64 { return math.Floor((curve.X[i] - curve.X[0]) / columnWidth) }
	for i := 0; i < len(curve.Y); {
		var inside []int
		for start := i; i < len(curve.Y) && column(i) == column(start); i++ {
			if shown(curve.Y[i]) {
				inside = append(inside, i)
			}
		}
		if len(inside) == 0 {
			all = append(all, nil)
			continue
		}
		byY := func(a, b int) int { return cmp.Compare(curve.Y[a], curve.Y[b]) }
		kept := []int{inside[0], slices.MinFunc(inside, byY), slices.MaxFunc(inside, byY), inside[len(inside)-1]}
		slices.Sort(kept)
		for _, k := range slices.Compact(kept) {
			all[len(all)-1] = append(all[len(all)-1], plotter.XY{X: curve.X[k], Y: curve.Y[k]})
		}
	}
	return slices.DeleteFunc(all, func(segment plotter.XYs) bool { return segment == nil })
}
