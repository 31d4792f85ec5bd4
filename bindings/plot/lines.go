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

// Curves take the colours in turn, and the next kind of dash when those run out.
var (
	colours = []color.RGBA{
		{20, 100, 190, 255}, {230, 120, 0, 255}, {20, 150, 110, 255}, {200, 40, 60, 255},
		{130, 80, 190, 255}, {130, 90, 50, 255}, {220, 110, 180, 255}, {90, 90, 90, 255},
	}
	dashes = [][]vg.Length{nil, {5, 3}, {1, 2}, {6, 2, 1, 2}}
)

func (gonum) Lines(f figure.Lines) ([]byte, error) {
	shown := func(y float64) bool { return drawable(y) && (!f.LogY || y >= 1/largest) }
	xs, ys := emptySpan, emptySpan
	for _, curve := range f.Curves {
		for i, y := range curve.Y {
			if xs.add(curve.X[i]); shown(y) {
				ys.add(y)
			}
		}
	}
	switch {
	case ys == emptySpan && f.LogY:
		return nil, fmt.Errorf("%w: log_y shows only those above 0", errNothing)
	case ys == emptySpan:
		return nil, errNothing
	case !drawable(xs.low) || !drawable(xs.high):
		return nil, fmt.Errorf("x must be within ±%g", largest)
	}
	xs, ys = xs.widened(), ys.widened()

	p, grid := newPlot(f.Frame), plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{230}, color.Gray{230}
	p.Add(grid)
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = xs.low, xs.high, ys.low, ys.high
	if f.LogY {
		p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.TickerFunc(logTicks)
	}
	legend, legendWidth := p.Legend, vg.Length(0)
	legend.Top, legend.Left, legend.Padding = true, true, 3
	for i, curve := range f.Curves {
		style := draw.LineStyle{Color: colours[i%len(colours)], Width: 1.5 * pixel, Dashes: dashes[i/len(colours)%len(dashes)]}
		for _, run := range runs(curve, shown, (xs.high-xs.low)/float64(f.Width)) {
			if len(run) == 1 {
				p.Add(&plotter.Scatter{XYs: run, GlyphStyle: draw.GlyphStyle{Color: style.Color, Radius: 2 * pixel, Shape: draw.CircleGlyph{}}})
			} else {
				p.Add(&plotter.Line{XYs: run, LineStyle: style})
			}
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

// runs cuts a curve at its gaps. Of the points in one column of the picture it keeps the first, the last
// and the extremes, which look the same as all of them. A column with no value to show is a gap.
func runs(curve figure.Curve, shown func(y float64) bool, columnWidth float64) []plotter.XYs {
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
	return slices.DeleteFunc(all, func(run plotter.XYs) bool { return run == nil })
}
