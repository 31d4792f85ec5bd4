package plot

import (
	"fmt"
	"image"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/palette/moreland"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/tlua/tlua/internal/figure"
	"github.com/tlua/tlua/internal/printable"
)

// ramp rises evenly in lightness, so that it reads the same in grey.
var ramp = []color.Color{
	color.Gray{10},
	color.RGBA{60, 40, 130, 255},
	color.RGBA{30, 130, 150, 255},
	color.RGBA{110, 200, 100, 255},
	color.RGBA{250, 240, 110, 255},
}

// nanColour is a pink that is nowhere on the ramp.
var nanColour = color.RGBA{230, 60, 160, 255}

const (
	shades   = 256
	barWidth = 16 * pixel
	// nameRoom is the pixels that the name of a row or a column needs along its axis.
	nameRoom = 16
	// cellShare is roughly how much of the picture's width or height the cells take.
	cellShare = 0.7
)

func (gonum) HeatMap(f figure.HeatMap) ([]byte, error) {
	scale, err := colourScale(f)
	if err != nil {
		return nil, err
	}
	colourMap, err := moreland.NewLuminance(ramp)
	if err != nil {
		return nil, err
	}
	palette := colourMap.Palette(shades).Colors()

	p, bar := matrixAxes(f), colourBar(scale, palette)

	return render(f.Frame, func(canvas draw.Canvas) {
		barLabelsWidth := bar.DataCanvas(canvas).Min.X - canvas.Min.X
		barRoom := barLabelsWidth + barWidth
		axes := draw.Crop(canvas, 0, -barRoom-2*margin, 0, 0)
		area := p.DataCanvas(axes)
		width, height := max(int(area.Size().X/pixel), 1), max(int(area.Size().Y/pixel), 1)
		p.Add(plotter.NewImage(cells(f, scale, palette, width, height), p.X.Min, p.Y.Min, p.X.Max, p.Y.Max))
		p.Draw(axes)

		// The bar stands at the right, as high as the cells.
		canvas.Min.X = canvas.Max.X - barRoom
		canvas.Min.Y, canvas.Max.Y = area.Min.Y, area.Max.Y
		bar.Draw(canvas)
	})
}

// matrixAxes returns empty axes on which the cell of row r and column c is centred on (c, -r), so that rows go down.
func matrixAxes(f figure.HeatMap) *plot.Plot {
	p := newPlot(f.Frame)
	p.X.Min, p.X.Max = -0.5, float64(f.Columns)-0.5
	p.Y.Min, p.Y.Max = 0.5-float64(f.Rows), 0.5
	p.X.Tick.Marker = cellTicks(f.Columns, f.ColumnNames, f.Width, 1)
	p.Y.Tick.Marker = cellTicks(f.Rows, f.RowNames, f.Height, -1)
	p.X.Padding, p.Y.Padding = 0, 0

	label := &p.X.Tick.Label
	columnWidth := vg.Length(f.Width) * pixel * cellShare / vg.Length(f.Columns)
	isTooWide := func(name string) bool { return label.Width(name) > columnWidth }
	if slices.ContainsFunc(f.ColumnNames, isTooWide) {
		label.Rotation, label.XAlign, label.YAlign = math.Pi/2, draw.XRight, draw.YCenter
	}
	return p
}

// colourBar returns the key that shows the colour of each value.
func colourBar(scale span, palette []color.Color) *plot.Plot {
	strip := image.NewRGBA(image.Rect(0, 0, 1, shades))
	for i, shade := range palette {
		strip.Set(0, shades-1-i, shade)
	}
	bar := newPlot(figure.Frame{})
	bar.Add(plotter.NewImage(strip, 0, scale.low, 1, scale.high))
	bar.HideX()
	bar.X.Padding, bar.Y.Padding = 0, 0
	return bar
}

// colourScale returns the values that have the first and the last colour.
func colourScale(f figure.HeatMap) (span, error) {
	scale := emptySpan
	for _, value := range f.Values {
		if drawable(value) {
			scale.add(value)
		}
	}
	if scale == emptySpan {
		return scale, errNothing
	}
	if !math.IsNaN(f.Min) {
		scale = span{f.Min, max(f.Min, scale.high)}
	}
	if !math.IsNaN(f.Max) {
		scale = span{min(f.Max, scale.low), f.Max}
	}
	if f.Min >= f.Max || !drawable(scale.low) || !drawable(scale.high) {
		return scale, fmt.Errorf("min must be below max, and both within ±%g; got %v and %v", largest, f.Min, f.Max)
	}
	return scale.widened(), nil
}

// cells paints the matrix at the size it is shown, so that no viewer blurs it. A pixel that covers
// several cells has the colour of their mean, and so shows a NaN among them.
func cells(f figure.HeatMap, scale span, palette []color.Color, width, height int) image.Image {
	picture := image.NewRGBA(image.Rect(0, 0, width, height))
	// Of count cells over so many pixels, pixel i covers those from first up to but not including end.
	covered := func(i, pixels, count int) (first, end int) {
		first = i * count / pixels
		return first, max((i+1)*count/pixels, first+1)
	}
	for y := range height {
		top, bottom := covered(y, height, f.Rows)
		for x := range width {
			left, right := covered(x, width, f.Columns)
			sum := 0.0
			for row := top; row < bottom; row++ {
				for _, value := range f.Values[row*f.Columns:][left:right] {
					sum += scale.fraction(value)
				}
			}
			mean := sum / float64((bottom-top)*(right-left))
			if math.IsNaN(mean) {
				picture.Set(x, y, nanColour)
			} else {
				picture.Set(x, y, palette[min(int(mean*shades), shades-1)])
			}
		}
	}
	return picture
}

// cellTicks marks round indices, or as many of the names as have room. Direction is 1 or -1.
func cellTicks(count int, names []string, pixels int, direction float64) (ticks plot.ConstantTicks) {
	step := max(int(roundStep(float64(count))), 1)
	if names != nil {
		step = 1 + count*nameRoom/int(float64(pixels)*cellShare)
	}
	for i := 0; i < count; i += step {
		label := fmt.Sprint(i)
		if names != nil {
			label = printable.Text(names[i])
		}
		ticks = append(ticks, plot.Tick{Value: direction * float64(i), Label: label})
	}
	return ticks
}
