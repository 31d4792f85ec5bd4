package conv

import (
	"slices"
	"unsafe"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
)

// The patches of a plane, such as one channel, are a matrix with a row for each tap and a column for each place.
// Its columns are cut into tiles, and each is gathered just before it is multiplied. Rows share memory where they can.
// For 3×3 taps and a tile of four rows of an image, three strips of six rows are gathered, one for each column of the
// kernel. Going down the kernel then moves a row's start along its strip.

const (
	// longRow is a number of columns that is worth a tile of its own, in which all the taps can share memory.
	longRow = 192
	// maxPlaneBytes keeps the patches of one plane in the L2 cache.
	maxPlaneBytes = 128 << 10
	// maxPlanned bounds the places that are planned in advance for the edges. Under a very long kernel, each of many
	// runs meets the padding differently.
	maxPlanned = 1 << 18
)

// patches cuts the places of some axes into tiles. The first axis stacks images, and has one tap. A tile has one
// place of each axis before the cut one, a run of that, and all of the later ones. So its columns are consecutive.
type patches[T kernel.Element] struct {
	axes []Axis
	cut  int
	// run is how many places of the cut axis a tile has, and each of those has inner columns.
	run, inner int
	// Each band has some strips, one for each tap of the axes after the cut.
	bands  []band
	strips int
	// A block is what one tap of the axes before the cut gathers, and a plane has one for each such tap.
	blocks, blockSize, planeSize int
	// gathers has the plan of a block for each run of the cut axis. Runs that are clipped alike share one.
	// It is nil for those beyond maxPlanned, which are planned as they are needed.
	gathers []*kernel.Gather[T]
}

// A band is the taps of the cut axis that share strips. Tap taps[i] meets the pixels of the first, shifts[i] places on.
type band struct{ taps, shifts []int }

func (b *band) extraPlaces() int { return b.shifts[len(b.shifts)-1] }

// newPatches aims at tiles of some columns. Unless it may stack images, a tile keeps to one.
func newPatches[T kernel.Element](axes []Axis, columns int, mayStack bool) *patches[T] {
	p := cutAt[T](axes, len(axes)-1, columns)
	for p.cut > 1 || p.cut == 1 && mayStack {
		whole := p.inner * axes[p.cut].Places
		if whole >= longRow || 2*whole > columns {
			break
		}
		wider := cutAt[T](axes, p.cut-1, columns)
		if wider.run == 1 || !wider.fitsCache() {
			break
		}
		p = wider
	}
	p.planGathers()
	return p
}

// cutAt finds the longest run of an axis that has no more than some columns, and fits the cache if any does.
func cutAt[T kernel.Element](axes []Axis, cut, columns int) *patches[T] {
	const fewColumns = 32 // Narrower tiles would leave registers idle.
	p := layOut[T](axes, cut, columns)
	for !p.fitsCache() && p.columns() > fewColumns {
		shorter := layOut[T](axes, cut, p.columns()/2)
		if isMostlyKernel := 4*shorter.planeSize > 3*p.planeSize; isMostlyKernel {
			break
		}
		p = shorter
	}
	return p
}

func (p *patches[T]) fitsCache() bool { return p.planeSize <= fitting[T](maxPlaneBytes) }

// layOut sizes the patches for tiles of about some columns.
func layOut[T kernel.Element](axes []Axis, cut, columns int) *patches[T] {
	p := &patches[T]{axes: axes, cut: cut, inner: 1, blocks: 1, strips: 1}
	for _, a := range axes[:cut] {
		p.blocks *= a.Taps
	}
	for _, a := range axes[cut+1:] {
		p.inner, p.strips = p.inner*a.Places, p.strips*a.Taps
	}
	p.run = evenPart(axes[cut].Places, columns/p.inner)
	p.lengthenToWholeVectors()
	p.bands = bandsOf(axes[cut], p.run)
	for _, b := range p.bands {
		p.blockSize += p.strips * p.stripSize(&b)
	}
	p.planeSize = scratch.Stride(p.blocks * p.blockSize)
	return p
}

// lengthenToWholeVectors makes a run a little longer, if it then fills its vectors.
func (p *patches[T]) lengthenToWholeVectors() {
	for run := p.run; run <= min(p.run+p.run/3, p.axes[p.cut].Places); run++ {
		if run*p.inner%scratch.Line == 0 {
			p.run = run
			return
		}
	}
}

// bandsOf groups the taps whose pixels overlap in a run of places. Three taps are one band at a stride of 1, and two at
// a stride of 2: taps 0 and 2, and tap 1.
func bandsOf(a Axis, run int) (bands []band) {
	latest := map[int]int{} // the last band of each phase
	for tap := range a.Taps {
		phase := tap * a.Dilation % a.Stride
		if i, ok := latest[phase]; ok {
			b := &bands[i]
			if shift := (tap - b.taps[0]) * a.Dilation / a.Stride; shift <= b.extraPlaces()+run {
				b.taps, b.shifts = append(b.taps, tap), append(b.shifts, shift)
				continue
			}
		}
		latest[phase] = len(bands)
		bands = append(bands, band{[]int{tap}, []int{0}})
	}
	return bands
}

func (p *patches[T]) stripSize(b *band) int {
	return kernel.WholeVectors[T]((p.run + b.extraPlaces()) * p.inner)
}

// innerPlaces has, for each tap of the axes after the cut, where it falls in memory for each of their places.
func (p *patches[T]) innerPlaces() [][]int {
	byTap := [][]int{{0}}
	for _, a := range p.axes[p.cut+1:] {
		var longer [][]int
		for _, outer := range byTap {
			for tap := range a.Taps {
				var places []int
				for _, start := range outer {
					for place := range a.Places {
						places = append(places, a.from(start, a.pixel(place, tap)))
					}
				}
				longer = append(longer, places)
			}
		}
		byTap = longer
	}
	return byTap
}

func (a *Axis) pixel(place, tap int) int { return place*a.Stride + tap*a.Dilation - a.Padding }

// from returns where in memory a pixel is, from a start that may itself be padding.
func (a *Axis) from(start, pixel int) int {
	if start == kernel.Padding || pixel < 0 || pixel >= a.Pixels {
		return kernel.Padding
	}
	return start + pixel*a.PixelStride
}

// clipped returns the cut axis as a run sees it: from its first pixel that is not padding, to the last that it meets.
func (p *patches[T]) clipped(run int) (a Axis, firstPixel int) {
	a = p.axes[p.cut]
	first, last := a.pixel(run*p.run, 0), a.pixel((run+1)*p.run-1, a.Taps-1)
	firstPixel = min(max(first, 0), a.Pixels-1)
	a.Pixels, a.Padding = min(last+1, a.Pixels)-firstPixel, firstPixel-first
	if meetsNone := a.Pixels <= 0 || a.Padding < 0; meetsNone {
		a.Pixels, a.Padding = 0, 0
	}
	return a, firstPixel
}

func (p *patches[T]) planGathers() {
	known := map[Axis]*kernel.Gather[T]{}
	for run := range kernel.CeilDiv(p.axes[p.cut].Places, p.run) {
		a, _ := p.clipped(run)
		isInterior := a.Padding == 0 && a.Pixels > a.pixel(p.run-1, a.Taps-1)
		if known[a] == nil && (isInterior || len(known)*p.blockSize < maxPlanned) {
			known[a] = p.planGather(a)
		}
		p.gathers = append(p.gathers, known[a])
	}
}

// planGather lays out the strips of a block, band after band.
func (p *patches[T]) planGather(cut Axis) *kernel.Gather[T] {
	block := slices.Repeat([]int{kernel.Padding}, p.blockSize)
	strip, innerPlaces := block, p.innerPlaces()
	for _, b := range p.bands {
		for _, starts := range innerPlaces {
			for place := range p.run + b.extraPlaces() {
				for i, start := range starts {
					strip[place*p.inner+i] = cut.from(start, cut.pixel(place, b.taps[0]))
				}
			}
			strip = strip[p.stripSize(&b):]
		}
	}
	return kernel.NewGather[T](block)
}

// rowOffsets returns where each row of the patches of some planes starts.
func (p *patches[T]) rowOffsets(planes int) (offsets []int) {
	inBlock, start := make([]int, p.axes[p.cut].Taps*p.strips), 0
	for _, b := range p.bands {
		for strip := range p.strips {
			for i, tap := range b.taps {
				inBlock[tap*p.strips+strip] = start + b.shifts[i]*p.inner
			}
			start += p.stripSize(&b)
		}
	}
	for plane := range planes {
		for block := range p.blocks {
			for _, offset := range inBlock {
				offsets = append(offsets, plane*p.planeSize+block*p.blockSize+offset)
			}
		}
	}
	return offsets
}

// memorySize is the room for some planes, and for the whole vector that ends the last row.
func (p *patches[T]) memorySize(planes int) int { return planes*p.planeSize + scratch.Line }

// columns is the width of a whole tile.
func (p *patches[T]) columns() int { return p.run * p.inner }

// tiles counts the tiles, and those that make up an image or a stack of them.
func (p *patches[T]) tiles() (all, perImage int) {
	if p.cut == 0 {
		return len(p.gathers), 1
	}
	perImage = len(p.gathers)
	for _, a := range p.axes[1:p.cut] {
		perImage *= a.Places
	}
	return perImage * p.axes[0].Places, perImage
}

// A tile has the same run of columns in each of some images. If those are several, it has all their columns.
type tile struct {
	image, images int
	first, length int
	// It is run number run of the cut axis, at place number outer of the axes before that.
	run, outer int
}

func (t *tile) columns() int { return t.images * t.length }

func (p *patches[T]) tile(i int) tile {
	t := tile{run: i % len(p.gathers), outer: i / len(p.gathers)}
	start, all := t.run*p.run, p.axes[p.cut].Places
	places := min(p.run, all-start)
	if p.cut == 0 {
		t.image, t.images, t.length = start, places, p.inner
		return t
	}
	rows := 1 // places of the axes between the first and the cut
	for _, a := range p.axes[1:p.cut] {
		rows *= a.Places
	}
	t.image, t.images = t.outer/rows, 1
	t.first, t.length = (t.outer%rows*all+start)*p.inner, places*p.inner
	return t
}

// gather fills dst with a tile of the patches of some planes, which are a stride apart in src.
func (p *patches[T]) gather(dst []T, t *tile, src []T, stride, planes int) {
	cut, firstPixel := p.clipped(t.run)
	plan := p.gathers[t.run]
	if plan == nil {
		plan = p.planGather(cut)
	}
	for block := range p.blocks {
		start, places, taps := firstPixel*cut.PixelStride, t.outer, block
		for i := p.cut - 1; i >= 0; i-- {
			a := &p.axes[i]
			start = a.from(start, a.pixel(places%a.Places, taps%a.Taps))
			places, taps = places/a.Places, taps/a.Taps
		}
		to := dst[block*p.blockSize:]
		if start != kernel.Padding {
			plan.Run(to, p.planeSize, src[start:], stride, planes)
			continue
		}
		for plane := range planes {
			clear(to[plane*p.planeSize:][:p.blockSize])
		}
	}
}

// stackAxis is the axis that puts some images, a stride apart, side by side.
func stackAxis(images, stride int) Axis {
	return Axis{Pixels: images, Places: images, Taps: 1, Stride: 1, Dilation: 1, PixelStride: stride}
}

// fitting returns how many Ts fit in a number of bytes.
func fitting[T kernel.Element](bytes int) int { return bytes / int(unsafe.Sizeof(T(0))) }
