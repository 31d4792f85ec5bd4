package fused

import "github.com/tlua/tlua/devices/cpu/internal/kernel"

// A walk is the steps along one axis that land on the input and not on zeros:
// for i < count, step first+i*gap lands on position source+i*sourceGap.
type walk struct{ count, first, gap, source, sourceGap int }

// walk follows the given number of strides from a position of the padded input. With padding 1, stride 1
// and size 3, five steps from 0 meet 0 a b c 0: steps 1 to 3 land on positions 0 to 2.
func (p *Conv) walk(axis, start, steps, size int) walk {
	stride, dilation := p.Stride[axis], p.InputDilation[axis]
	w := walk{gap: 1, sourceGap: stride}
	for w.sourceGap%dilation != 0 {
		w.gap++
		w.sourceGap += stride
	}
	w.sourceGap /= dilation
	for ; w.first < steps; w.first++ {
		if at := start - p.PadBefore[axis] + w.first*stride; at >= 0 && at%dilation == 0 {
			w.source = at / dilation
			w.count = max(0, min(kernel.CeilDiv(steps-w.first, w.gap), kernel.CeilDiv(size-w.source, w.sourceGap)))
			break
		}
	}
	return w
}

// gather fills a row of patches for each of the channels and each kernel
// column, with the input that it meets in a band of the given top and height.
func (p *Conv) gather(patches kernel.Matrix, planes []float32, channels int, tile convTile, top, rows int) {
	clear(patches.Data[:channels*p.KernelWidth*patches.RowStride])
	down := p.walk(0, top+tile.row*p.Stride[0], rows, p.Height)
	for kx := range p.KernelWidth {
		across := p.walk(1, kx*p.Dilation[1]+tile.col*p.Stride[1], tile.cols, p.Width)
		if down.count == 0 || across.count == 0 {
			continue
		}
		dst := patches.Data[kx*patches.RowStride+down.first*tile.cols+across.first:]
		src := planes[down.source*p.Width+across.source:]
		dstPlane, srcPlane := p.KernelWidth*patches.RowStride, p.Height*p.Width
		dstStride, srcStride := down.gap*tile.cols, down.sourceGap*p.Width
		if across.gap == 1 && across.sourceGap == 1 && dstStride == srcStride {
			// All the rows of a plane move as one run, and what came along between them is put right.
			length := (down.count-1)*dstStride + across.count
			kernel.Copy(dst, dstPlane, src, srcPlane, channels, length)
			for c := range channels {
				clearBetween(dst[c*dstPlane:][:length], across.count, dstStride)
			}
			continue
		}
		for c := range channels {
			dst, src := dst[c*dstPlane:], src[c*srcPlane:]
			switch {
			case across.gap == 1 && across.sourceGap == 1:
				kernel.Copy(dst, dstStride, src, srcStride, down.count, across.count)
			case across.gap == 1 && across.sourceGap == 2:
				kernel.CopyEvens(dst, dstStride, src, srcStride, down.count, across.count)
			default:
				for i := range down.count {
					copyStrided(dst[i*dstStride:], across.gap, src[i*srcStride:], across.sourceGap, across.count)
				}
			}
		}
	}
}

func copyStrided(dst []float32, dstGap int, src []float32, srcGap, count int) {
	for i := range count {
		dst[i*dstGap] = src[i*srcGap]
	}
}

// clearBetween zeroes what lies between rows of a width that start stride apart.
func clearBetween(rows []float32, width, stride int) {
	for col := width; col < stride; col++ {
		for at := col; at < len(rows); at += stride {
			rows[at] = 0
		}
	}
}
