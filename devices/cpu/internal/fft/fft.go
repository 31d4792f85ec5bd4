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
	// maxLength is the longest whose two buffers of points fit a second-level cache of 1 MiB.
	maxLength = 4096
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

// Takes reports whether a length is short, and has only small factors.
func Takes(length int) bool {
	_, rest := radices(length)
	return length <= maxLength && rest == 1
}

// A Plan is an [op.FFT] along the middle axis of row-major [outer, length, inner].
type Plan struct {
	op.FFT
	outer, inner int
	stages       []kernel.FFTStage
}

// NewPlan needs a length that [Takes] accepts.
func NewPlan(o op.FFT, outer, inner int) *Plan {
	p := &Plan{FFT: o, outer: outer, inner: inner}
	stages, _ := radices(o.Length)
	run := 1
	for _, radix := range stages {
		p.stages = append(p.stages, kernel.NewFFTStage(radix, o.Length/(run*radix), run))
		run *= radix
	}
	return p
}

// Run takes the elements of each result and each argument of the op.
func (p *Plan) Run(t workers.Threads, results, args [][]float32) {
	bundles := p.outer * kernel.CeilDiv(p.inner, lanes)
	if p.inner == 1 {
		bundles = kernel.CeilDiv(p.outer, lanes)
	}
	size := p.Length * point
	cost := float64(bundles*size) * float64(split.Memory+split.Vector*len(p.stages))
	split.Ranges(t, bundles, split.Tasks(t, cost), func(first, end int) {
		memory := scratch.Get(size, size)
		defer memory.Release()
		points, spare := memory.Take(size), memory.Take(size)
		for index := first; index < end; index++ {
			p.transform(p.bundle(index), results, args, points, spare)
		}
	})
}

func (p *Plan) transform(b bundle, results, args [][]float32, points, spare []float32) {
	taken, given := p.Lengths()
	if p.Kind != op.Complex || b.lines < lanes {
		clear(points)
	}
	if p.Kind == op.ToReal {
		// With the two parts exchanged, before and after, the transform is its own inverse.
		b.load(points[lanes:], args[0], taken)
		b.load(points, args[1], taken)
		p.weigh(points)
	} else {
		for part, arg := range args {
			b.load(points[part*lanes:], arg, taken)
		}
	}

	for i := range p.stages {
		p.stages[i].Apply(spare, points)
		points, spare = spare, points
	}

	if p.Kind == op.ToReal {
		points = points[lanes:]
	}
	for part, result := range results {
		b.store(result, points[part*lanes:], given)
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

func (b bundle) load(points, x []float32, length int) {
	if b.inner == 1 {
		kernel.Transpose(points, point, b.in(x, length), length, b.lines, length)
	} else {
		kernel.Copy(points, point, b.in(x, length), b.inner, length, b.lines)
	}
}

func (b bundle) store(y, points []float32, length int) {
	if b.inner == 1 {
		kernel.Transpose(b.in(y, length), length, points, point, length, b.lines)
	} else {
		kernel.Copy(b.in(y, length), b.inner, points, point, length, b.lines)
	}
}
