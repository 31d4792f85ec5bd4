// Package fft takes many short Fourier transforms at once, with one in each lane of a vector.
package fft

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/workers"
)

const (
	lanes, point = kernel.FFTLanes, kernel.FFTPoint
	// maxPoints take 2 MiB in their two buffers. Beyond that, a lone line would leave too much of the work idle.
	maxPoints = 8192
)

// radices returns the radix of each stage, and the part of the length that has only larger factors.
func radices(length int) (stages []int, rest int) {
	divideBy := func(radix int) {
		for length%radix == 0 {
			stages, length = append(stages, radix), length/radix
		}
	}
	divideBy(4)
	for radix := 2; radix <= op.MaxRadix; radix++ {
		divideBy(radix)
	}
	return stages, length
}

// isPaired reports whether each point holds two neighbouring real numbers, which halves the length of the transform.
func isPaired(o op.FFT) bool { return o.Kind != op.Complex && o.Length%2 == 0 }

func pointsOf(o op.FFT) int {
	if isPaired(o) {
		return o.Length / 2
	}
	return o.Length
}

// Takes reports whether a transform is short, and its length has only small factors.
func Takes(o op.FFT) bool {
	_, rest := radices(pointsOf(o))
	return pointsOf(o) <= maxPoints && rest == 1
}

// A Plan is an [op.FFT] along the middle axis of row-major [outer, length, inner].
type Plan struct {
	op.FFT
	outer, inner int
	stages       []kernel.FFTStage
	// mirror leads from the transform of pairs to that of real numbers, or back.
	mirror [][4]complex64
}

// NewPlan needs an op that [Takes] accepts.
func NewPlan(o op.FFT, outer, inner int) *Plan {
	p := &Plan{FFT: o, outer: outer, inner: inner}
	stages, _ := radices(pointsOf(o))
	run := 1
	for _, radix := range stages {
		p.stages = append(p.stages, kernel.NewFFTStage(radix, pointsOf(o)/(run*radix), run))
		run *= radix
	}
	if isPaired(o) {
		p.mirror = mirrorFactors(o)
	}
	return p
}

// Run takes the elements of each result and each argument of the op.
func (p *Plan) Run(t workers.Threads, results, args [][]float32) {
	bundles := p.outer * kernel.CeilDiv(p.inner, lanes)
	if p.inner == 1 {
		bundles = kernel.CeilDiv(p.outer, lanes)
	}
	size := (pointsOf(p.FFT) + 1) * point
	cost := float64(bundles*size) * float64(split.Memory+split.Vector*len(p.stages))
	split.Ranges(t, bundles, split.Tasks(t, cost), func(first, end int) {
		memory := scratch.Get(size, size)
		defer memory.Release()
		points, spare := memory.Take(size), memory.Take(size)
		for index := first; index < end; index++ {
			switch b := p.bundle(index); {
			case !isPaired(p.FFT):
				p.transform(b, results, args, points, spare)
			case p.Kind == op.FromReal:
				p.fromPairs(b, results, args[0], points, spare)
			default:
				p.toPairs(b, results[0], args, points, spare)
			}
		}
	})
}

// runStages returns the buffer that has the result, and the other.
func (p *Plan) runStages(points, spare []float32) (result, free []float32) {
	for i := range p.stages {
		p.stages[i].Apply(spare, points)
		points, spare = spare, points
	}
	return points, spare
}

// transform takes a point for each element.
func (p *Plan) transform(b bundle, results, args [][]float32, points, spare []float32) {
	taken, given := p.Lengths()
	if p.Kind != op.Complex || b.lines < lanes {
		clear(points)
	}
	if p.Kind == op.ToReal {
		// With the two parts exchanged, before and after, the transform is its own inverse.
		b.load(points[lanes:], point, args[0], taken)
		b.load(points, point, args[1], taken)
		p.weigh(points)
	} else {
		for part, arg := range args {
			b.load(points[part*lanes:], point, arg, taken)
		}
	}

	points, _ = p.runStages(points, spare)
	if p.Kind == op.ToReal {
		points = points[lanes:]
	}
	for part, result := range results {
		b.store(result, points[part*lanes:], point, given)
	}
}

// weigh divides half a spectrum by the length, and doubles the frequencies that also stand for their mirror images.
func (p *Plan) weigh(points []float32) {
	scale := func(first, end int, weight float32) {
		some := points[first*point : end*point]
		kernel.Affine(some, some, 0, weight/float32(p.Length), 0)
	}
	mirroredEnd := (p.Length + 1) / 2
	scale(0, 1, 1)
	scale(1, mirroredEnd, 2)
	scale(mirroredEnd, p.Length/2+1, 1)
}

// A bundle is the lines that share the lanes: neighbouring rows if inner is 1, and else neighbouring columns.
type bundle struct{ outer, column, inner, lines int }

func (p *Plan) bundle(index int) bundle {
	if p.inner == 1 {
		return bundle{outer: index * lanes, inner: 1, lines: min(lanes, p.outer-index*lanes)}
	}
	across := kernel.CeilDiv(p.inner, lanes)
	column := index % across * lanes
	return bundle{outer: index / across, column: column, inner: p.inner, lines: min(lanes, p.inner-column)}
}

// in returns a tensor with lines of some length, from the bundle's first element on.
func (b bundle) in(x []float32, length int) []float32 { return x[b.outer*length*b.inner+b.column:] }

// load puts the elements of the lines in vectors of lanes that are a stride apart.
func (b bundle) load(points []float32, stride int, x []float32, length int) {
	if b.inner == 1 {
		kernel.Transpose(points, stride, b.in(x, length), length, b.lines, length)
	} else {
		kernel.Copy(points, stride, b.in(x, length), b.inner, length, b.lines)
	}
}

func (b bundle) store(y, points []float32, stride, length int) {
	if b.inner == 1 {
		kernel.Transpose(b.in(y, length), length, points, stride, length, b.lines)
	} else {
		kernel.Copy(b.in(y, length), b.inner, points, stride, length, b.lines)
	}
}
