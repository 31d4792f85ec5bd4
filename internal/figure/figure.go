// Package figure describes the pictures of tl.plot. It lets package bindings check a script's
// arguments without importing what draws them.
package figure

// Plotter draws a figure, and returns the bytes of its file.
type Plotter interface {
	Lines(Lines) ([]byte, error)
	HeatMap(HeatMap) ([]byte, error)
}

// Sealed is a plotter that a host can hand on, but neither call nor implement.
type Sealed struct{ plotter Plotter }

// Seal hides a plotter.
func Seal(p Plotter) *Sealed { return &Sealed{p} }

// Open returns the plotter inside.
func (s *Sealed) Open() Plotter { return s.plotter }

// Frame is what every figure has.
type Frame struct {
	// SVG chooses that format over PNG.
	SVG                   bool
	Width, Height         int
	Title, XLabel, YLabel string
}

// Lines is curves on shared axes.
type Lines struct {
	Frame
	Curves []Curve
	LogY   bool
}

// Curve has a finite X, which never falls, for each Y. A Y that is not finite is a gap.
type Curve struct {
	Name string
	X, Y []float64
}

// HeatMap is a matrix with at least one element, in row-major order.
type HeatMap struct {
	Frame
	Rows, Columns int
	Values        []float64
	// Min and Max are the ends of the colour scale. NaN stands for that of the finite values.
	Min, Max float64
	// RowNames and ColumnNames, unless nil, have an entry for each.
	RowNames, ColumnNames []string
}
