package conv

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/internal/workers"
)

const (
	// dotLength outweighs adding up the lanes of a dot product.
	dotLength = 512
	// rowsInTask is how many rows of patches repay fetching a tile of the kernel.
	rowsInTask = 576
	// manyTasks are enough to share out. It is not the number of threads, which must not change the sums.
	manyTasks = 16
)

// dots exchanges the roles of places and taps, and of images and channels. Its patches have a row for each image and
// place, and a column for each channel and tap, so each element of the result is a long dot product.
type dots[T kernel.Element] struct {
	Conv
	patches      *patches[T]
	rows         *kernel.Taps[T]
	places, taps int
	// The patches of imagesAtOnce stay in the L1 cache. A task has whole such runs of images, and some filters.
	imagesAtOnce, imagesInTask, filtersInTask int
	// Each share of the tiles has sums of its own. A task adds up to tilesInTask to them.
	shares, tilesInTask int
}

func planDots[T kernel.Element](c Conv) *dots[T] {
	d := &dots[T]{Conv: c}
	d.places, d.taps = c.placesAndTaps()
	axes := []Axis{stackAxis(c.Channels, c.ImageStrides[1])}
	for _, a := range c.Space {
		a.Places, a.Taps, a.Stride, a.Dilation = a.Taps, a.Places, a.Dilation, a.Stride
		axes = append(axes, a)
	}
	d.patches = newPatches[T](axes, dotLength, c.Filters >= manyFilters)

	grain := 1 // images whose rows are whole groups
	for grain*d.places%kernel.TapGroup != 0 {
		grain *= 2
	}
	d.imagesAtOnce = min(max(fitting[T](l1Bytes)/d.patches.planeSize/grain, 1)*grain, c.Batch)
	d.imagesInTask = roundUp(evenPart(c.Batch, rowsInTask/d.places), d.imagesAtOnce)
	d.filtersInTask = roundUp(evenPart(c.Filters, fitting[T](sumBytes)/d.patches.columns()), kernel.StripRows)

	offsets := d.patches.rowOffsets(d.imagesAtOnce)
	d.rows = kernel.NewTaps[T](append(offsets, make([]int, kernel.TapGroup)...)) // The last group may be partial.

	tiles, _ := d.patches.tiles()
	tileWork := min(d.filtersInTask, c.Filters+4) * d.imagesInTask * d.places * d.patches.columns()
	d.shares = max(1, min(kernel.CeilDiv(manyTasks, d.blocks()), tiles/2, tiles/kernel.CeilDiv(minTaskWork, tileWork)))
	d.tilesInTask = max(1, maxTaskWork/tileWork)
	return d
}

// blocks counts the parts of the result that tasks take.
func (d *dots[T]) blocks() int {
	return d.Groups * kernel.CeilDiv(d.Filters, d.filtersInTask) * kernel.CeilDiv(d.Batch, d.imagesInTask)
}

// A block of the result is some filters of a group, on some images.
type block struct {
	group           int
	filter, filters int // among those of all the groups
	image, images   int
}

func (d *dots[T]) block(i int) block {
	filterParts, imageParts := kernel.CeilDiv(d.Filters, d.filtersInTask), kernel.CeilDiv(d.Batch, d.imagesInTask)
	group := i / imageParts / filterParts
	filter, image := i/imageParts%filterParts*d.filtersInTask, i%imageParts*d.imagesInTask
	return block{
		group:  group,
		filter: group*d.Filters + filter, filters: min(d.filtersInTask, d.Filters-filter),
		image: image, images: min(d.imagesInTask, d.Batch-image),
	}
}

func (d *dots[T]) Run(t workers.Threads, result, images, weights []T) {
	width := d.Batch * d.places
	stride := roundUp(width, kernel.TapGroup)
	size, blocks := d.Groups*d.Filters*stride, d.blocks()
	sums, isInPlace := result, d.shares == 1 && stride == width
	if !isInPlace {
		var memory *scratch.Buffer
		memory, sums = scratch.Of[T](d.shares * size)
		defer memory.Release()
	}
	tiles, _ := d.patches.tiles()
	perShare := kernel.CeilDiv(tiles, d.shares)
	for done := 0; done < perShare; done += d.tilesInTask {
		t.For(d.shares*blocks, func(task int) {
			share, b := task/blocks, d.block(task%blocks)
			c := rowMajor(sums[share*size+b.filter*stride+b.image*d.places:], stride)
			for i := 0; i < b.filters && done == 0; i++ {
				clear(c.Data[i*stride:][:roundUp(b.images*d.places, kernel.TapGroup)])
			}
			first := share*perShare + done
			d.addTiles(c, b, first, min(first+d.tilesInTask, (share+1)*perShare, tiles), images, weights)
		})
	}
	if !isInPlace {
		t.For(blocks, func(i int) { d.addShares(result, rowMajor(sums, stride), d.block(i)) })
	}
}

// addTiles adds the terms of a range of tiles to a block.
func (d *dots[T]) addTiles(sums kernel.MatrixOf[T], b block, first, end int, images, weights []T) {
	patchMemory, patches := scratch.Of[T](d.patches.memorySize(d.imagesAtOnce))
	defer patchMemory.Release()
	stackStride := scratch.Stride(d.patches.columns())
	stackMemory, stacked := scratch.Of[T](b.filters * stackStride)
	defer stackMemory.Release()

	images = images[b.group*d.Channels*d.ImageStrides[1]:]
	filterStride, channelStride := d.KernelStrides[0], d.KernelStrides[1]
	product := kernel.ProductOf[T]{C: sums, B: rowMajor(patches, 0), M: b.filters}
	for i := first; i < end; i++ {
		t := d.patches.tile(i) // Its images are our channels.
		ofTile := weights[b.filter*filterStride+t.image*channelStride+t.first:]
		product.A, product.K = rowMajor(ofTile, filterStride), t.columns()
		if t.images > 1 {
			for channel := range t.images {
				to, from := stacked[channel*t.length:], ofTile[channel*channelStride:]
				kernel.Copy(to, stackStride, from, filterStride, b.filters, t.length)
			}
			product.A = rowMajor(stacked, stackStride)
		}
		for image := 0; image < b.images; image += d.imagesAtOnce {
			count := min(d.imagesAtOnce, b.images-image)
			d.patches.gather(patches, &t, images[(b.image+image)*d.ImageStrides[0]:], d.ImageStrides[0], count)
			product.C.Data, product.N = sums.Data[image*d.places:], roundUp(count*d.places, kernel.TapGroup)
			d.rows.AddDots(&product)
		}
	}
}

// addShares sets a block of the result to the total of the shares' sums, taken in order.
func (d *dots[T]) addShares(result []T, sums kernel.MatrixOf[T], b block) {
	for filter := b.filter; filter < b.filter+b.filters; filter++ {
		total := result[(filter*d.Batch+b.image)*d.places:][:b.images*d.places]
		copy(total, sums.From(filter, b.image*d.places).Data)
		for share := 1; share < d.shares; share++ {
			for i, sum := range sums.From(share*d.Groups*d.Filters+filter, b.image*d.places).Data[:len(total)] {
				total[i] += sum
			}
		}
	}
}
