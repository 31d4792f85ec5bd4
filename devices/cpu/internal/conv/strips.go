package conv

import (
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/internal/workers"
)

const (
	// A tile has from minColumns to maxColumns, as it takes to reach minTileWork, which outweighs setting it up.
	minColumns, maxColumns = 256, 1024
	minTileWork            = 1 << 16
	// A task's patches and its sums stay in the L2 cache together.
	patchBytes, sumBytes = 128 << 10, 192 << 10
	// l1Bytes of patches are gathered at once for groups that are so small.
	l1Bytes = 16 << 10
)

// strips multiplies the kernel, a row for each filter, by patches that have a row for each channel and tap.
type strips[T kernel.Element] struct {
	Conv
	patches      *patches[T]
	rows         *kernel.Taps[T]
	places, taps int
	// These many channels of one group are gathered at once, or else all those of these many groups.
	channelsAtOnce, groupsAtOnce int
}

func planStrips[T kernel.Element](c Conv) *strips[T] {
	s := &strips[T]{Conv: c}
	s.places, s.taps = c.placesAndTaps()
	columns := min(max(minColumns, minTileWork/(c.Filters*c.Channels*s.taps)), maxColumns)
	axes := slices.Concat([]Axis{stackAxis(c.Batch, c.ImageStrides[0])}, c.Space)
	s.patches = newPatches[T](axes, columns, c.Filters >= manyFilters)
	s.channelsAtOnce = evenPart(c.Channels, fitting[T](patchBytes)/s.patches.planeSize)
	s.groupsAtOnce = 1
	if c.Filters < manyFilters {
		s.groupsAtOnce = evenPart(c.Groups, fitting[T](l1Bytes)/(c.Channels*s.patches.planeSize))
	}
	s.rows = kernel.NewTaps[T](s.patches.rowOffsets(s.channelsAtOnce))
	return s
}

// filtersAtOnce cuts the filters of a group into parts that fit the cache, take a short time, and occupy the threads.
func (s *strips[T]) filtersAtOnce(threads int) int {
	if s.Filters < manyFilters {
		return s.Filters
	}
	tiles, _ := s.patches.tiles()
	columns := s.patches.columns()
	most := min(fitting[T](sumBytes)/columns, maxTaskWork/(columns*s.Channels*s.taps))
	parts := kernel.CeilDiv(s.Filters, max(most, kernel.StripRows))
	isUnbalanced := func() bool {
		tasks := tiles * s.Groups * parts
		return tasks%threads != 0 && tasks < 8*threads
	}
	for isUnbalanced() && s.Filters/(parts+1) >= 2*manyFilters {
		parts++
	}
	return roundUp(kernel.CeilDiv(s.Filters, parts), kernel.StripRows)
}

// A part is the result of some filters of some groups on one tile.
type part struct {
	tile
	group, groups   int
	filter, filters int // within a group
}

func (s *strips[T]) Run(t workers.Threads, result, images, weights []T) {
	filters, sumStride := s.filtersAtOnce(t.Count()), scratch.Stride(s.patches.columns())
	filterParts, groupParts := kernel.CeilDiv(s.Filters, filters), kernel.CeilDiv(s.Groups, s.groupsAtOnce)
	tiles, tilesPerImage := s.patches.tiles()
	count := tiles * groupParts * filterParts
	perTask := max(1, minTaskWork/(s.groupsAtOnce*(filters+4)*s.Channels*s.taps*s.patches.columns()))

	t.For(kernel.CeilDiv(count, perTask), func(task int) {
		patchMemory, patches := scratch.Of[T](s.patches.memorySize(s.groupsAtOnce * s.channelsAtOnce))
		defer patchMemory.Release()
		sumMemory, sums := scratch.Of[T](s.groupsAtOnce * filters * sumStride)
		defer sumMemory.Release()
		for i := task * perTask; i < min(count, (task+1)*perTask); i++ { // in the order of the images' memory
			inImage, plane := i/filterParts%tilesPerImage, i/filterParts/tilesPerImage
			p := part{
				tile:  s.patches.tile(plane/groupParts*tilesPerImage + inImage),
				group: plane % groupParts * s.groupsAtOnce, filter: i % filterParts * filters,
			}
			p.groups, p.filters = min(s.groupsAtOnce, s.Groups-p.group), min(filters, s.Filters-p.filter)

			out := result[((p.image*s.Groups+p.group)*s.Filters+p.filter)*s.places+p.first:]
			if p.images == 1 && p.length == kernel.WholeVectors[T](p.length) {
				s.multiply(rowMajor(out, s.places), &p, patches, images, weights)
				continue
			}
			s.multiply(rowMajor(sums, sumStride), &p, patches, images, weights)
			for image := range p.images {
				to := out[image*s.Groups*s.Filters*s.places:]
				kernel.Copy(to, s.places, sums[image*p.length:], sumStride, p.groups*p.filters, p.length)
			}
		}
	})
}

// prefetchAfter asks for the pixels of the next part of a depthwise convolution, which follow those of p. It has so
// little arithmetic that it would otherwise wait for them.
func (s *strips[T]) prefetchAfter(p *part, planes []T) {
	plane := s.Space[0].Pixels * s.Space[0].PixelStride
	size := min(p.groups*plane*p.length/s.places, fitting[T](l1Bytes))
	start := p.image*s.ImageStrides[0] + (p.groups-1)*s.ImageStrides[1] + plane*(p.first+p.length)/s.places
	kernel.PrefetchElements(planes[min(start, len(planes)):min(start+size, len(planes))])
}

// multiply computes a part in whole vectors.
func (s *strips[T]) multiply(sums kernel.MatrixOf[T], p *part, patches, images, weights []T) {
	depth, channelStride := s.Channels*s.taps, s.ImageStrides[1]
	product := kernel.ProductOf[T]{C: sums, A: rowMajor(weights, depth), M: p.filters}
	product.N = kernel.WholeVectors[T](p.columns())
	for channel := 0; channel < s.Channels; channel += s.channelsAtOnce {
		channels := min(s.channelsAtOnce, s.Channels-channel)
		planes := images[(p.group*s.Channels+channel)*channelStride:]
		s.patches.gather(patches, &p.tile, planes, channelStride, p.groups*channels)
		if s.Channels == 1 && s.Groups > 1 {
			s.prefetchAfter(p, planes)
		}
		product.K, product.Accumulate = channels*s.taps, channel > 0
		for g := range p.groups {
			product.C.Data = sums.Data[g*p.filters*sums.RowStride:]
			product.A.Data = weights[((p.group+g)*s.Filters+p.filter)*depth+channel*s.taps:]
			product.B.Data = patches[g*channels*s.patches.planeSize:]
			s.rows.Multiply(&product)
		}
	}
}
