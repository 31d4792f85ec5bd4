package fused

import (
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/internal/workers"
)

const (
	tilePixels    = 256     // output pixels in a task
	maxTilePixels = 2048    // the most, where so few would take less than minTileWork
	minTileWork   = 1 << 16 // multiply-adds that outweigh setting a tile up
	tileFilters   = 192     // the most filters in a task
	patchSize     = 1 << 16 // elements of gathered input that stay in the L2 cache
)

// Conv is a two-dimensional cross-correlation. The pairs are (height, width).
// The input is first dilated by InputDilation and then padded with zeros:
// PadBefore at the start, which crops if negative, and at the end as far as
// the output needs. Strides and dilations are at least 1.
type Conv struct {
	Batch, Channels, Height, Width             int
	Filters, KernelHeight, KernelWidth         int
	OutHeight, OutWidth, Groups                int
	Stride, PadBefore, Dilation, InputDilation [2]int
}

// A band is gathered input that some rows of the kernel share.
//
// A convolution is a sum of matrix products, one for each row of the kernel.
// The right-hand matrix has a row for each channel and kernel column, holding
// the input pixel that this tap meets at each output pixel. Going down the
// kernel mostly moves those pixels along by whole output rows, so the products
// can read one matrix and start at different places in it.
type band struct {
	top  int // the row of the padded input that its first row holds, for output row 0
	taps []tap
}

// A tap is a row of the kernel, and the row of a band at which it starts.
type tap struct{ kernelRow, shift int }

func (b band) extraRows() int { return b.taps[len(b.taps)-1].shift }

// A convTile is the output that one task computes. It spans the whole width or
// one row, so that its pixels are contiguous.
type convTile struct {
	batch, group, filter, row, col int
	filters, rows, cols            int
}

// Forward sets y [Batch, Filters, OutHeight, OutWidth] to the convolution of
// x [Batch, Channels, Height, Width] with w [Filters, Channels/Groups,
// KernelHeight, KernelWidth].
func (p Conv) Forward(t workers.Threads, y, x, w []float32) {
	y = y[:p.Batch*p.Filters*p.OutHeight*p.OutWidth]
	if len(y) == 0 {
		return
	}
	depth := p.Channels / p.Groups * p.KernelHeight * p.KernelWidth
	if depth == 0 {
		clear(y)
		return
	}
	memory := scratch.Get(p.Filters * depth)
	defer memory.Release()
	weights := p.byKernelRow(t, memory.Take(p.Filters*depth), w)

	perGroup := p.Filters / p.Groups
	pixels := min(max(tilePixels, minTileWork/(depth*perGroup)), maxTilePixels)
	cols := min(p.OutWidth, 2*tilePixels)
	rows := kernel.CeilDiv(p.OutHeight, kernel.CeilDiv(p.OutHeight, max(1, pixels/cols)))
	if cols < p.OutWidth {
		rows = 1
	}
	filters := kernel.CeilDiv(perGroup, kernel.CeilDiv(perGroup, tileFilters))

	// These count the tiles along the width, the height and the filters of one group of one image.
	across := kernel.CeilDiv(p.OutWidth, cols)
	down := kernel.CeilDiv(p.OutHeight, rows)
	deep := kernel.CeilDiv(perGroup, filters)
	bands := p.bands(rows)
	forRanges(t, p.Batch*p.Groups*deep*down*across, rowsPerTask(rows*cols*depth), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			image := i / across / down / deep
			tile := convTile{
				batch:  image / p.Groups,
				group:  image % p.Groups,
				filter: i / across / down % deep * filters,
				row:    i / across % down * rows,
				col:    i % across * cols,
			}
			tile.filters = min(filters, perGroup-tile.filter)
			tile.rows, tile.cols = min(rows, p.OutHeight-tile.row), min(cols, p.OutWidth-tile.col)
			p.forwardTile(tile, bands, y, x, weights)
		}
	})
}

// byKernelRow returns w as [filter, kernel row, channel, kernel column], using
// dst if the order has to change.
func (p *Conv) byKernelRow(t workers.Threads, dst, w []float32) []float32 {
	channels, height, width := p.Channels/p.Groups, p.KernelHeight, p.KernelWidth
	if channels == 1 || height == 1 {
		return w
	}
	depth := channels * height * width
	forRanges(t, p.Filters, rowsPerTask(depth), func(lo, hi int) {
		for f := lo; f < hi; f++ {
			for r := range height {
				kernel.Copy(dst[f*depth+r*channels*width:], width, w[f*depth+r*width:], height*width, channels, width)
			}
		}
	})
	return dst
}

// bands groups the kernel rows whose input overlaps in tiles of the given height. A kernel of
// three rows has one band at stride 1, and two at stride 2: rows 0 and 2, and row 1.
func (p *Conv) bands(tileRows int) []band {
	var bands []band
	for r := range p.KernelHeight {
		top := r * p.Dilation[0]
		i := slices.IndexFunc(bands, func(b band) bool {
			inPhase := (top-b.top)%p.Stride[0] == 0
			overlaps := (top-b.top)/p.Stride[0] <= b.extraRows()+tileRows
			return inPhase && overlaps
		})
		if i < 0 {
			i = len(bands)
			bands = append(bands, band{top: top})
		}
		bands[i].taps = append(bands[i].taps, tap{r, (top - bands[i].top) / p.Stride[0]})
	}
	return bands
}

func (p *Conv) forwardTile(tile convTile, bands []band, y, x, weights []float32) {
	channels, pixels := p.Channels/p.Groups, p.OutHeight*p.OutWidth
	filter := tile.group*p.Filters/p.Groups + tile.filter
	w := kernel.Matrix{Data: weights, RowStride: p.KernelHeight * channels * p.KernelWidth, ColStride: 1}
	output := kernel.Matrix{Data: y, RowStride: pixels, ColStride: 1}
	product := kernel.Product{
		C: output.From(tile.batch*p.Filters+filter, tile.row*p.OutWidth+tile.col),
		M: tile.filters, N: tile.rows * tile.cols,
	}
	for _, b := range bands {
		rows := tile.rows + b.extraRows()
		stride := scratch.Stride(rows * tile.cols)
		step := min(channels, max(1, patchSize/(stride*p.KernelWidth)))
		memory := scratch.Get(step * p.KernelWidth * stride)
		patches := kernel.Matrix{Data: memory.Take(step * p.KernelWidth * stride), RowStride: stride, ColStride: 1}
		for c := 0; c < channels; c += step {
			count := min(step, channels-c)
			planes := x[(tile.batch*p.Channels+tile.group*channels+c)*p.Height*p.Width:]
			p.gather(patches, planes, count, tile, b.top, rows)
			for _, tap := range b.taps {
				product.A = w.From(filter, (tap.kernelRow*channels+c)*p.KernelWidth)
				product.B, product.K = patches.From(0, tap.shift*tile.cols), count*p.KernelWidth
				product.ByRows()
				product.Accumulate = true
			}
		}
		memory.Release()
	}
}
