package tensor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"slices"
)

// The channels of a pixel: grey alone, red, green and blue, or those and alpha.
const (
	grey = 1
	rgb  = 3
	rgba = 4
)

var errNoImage = errors.New("the image is nil")

// FromImage copies an image into a tensor of shape [height, width, channels]. A grey image has 1 channel, another
// opaque one 3, and any other 4. The dtype is U16 for an image with 16 bits a channel, and otherwise U8.
func FromImage(img image.Image) (*Tensor, error) {
	switch {
	case img == nil:
		return nil, errNoImage
	case img.ColorModel() == color.GrayModel || img.ColorModel() == color.Gray16Model:
		return FromImageAs(img, grey)
	case isOpaque(img):
		return FromImageAs(img, rgb)
	}
	return FromImageAs(img, rgba)
}

// FromImageAs is [FromImage] with 1, 3 or 4 channels, whatever the image has. Colours are not multiplied by alpha,
// and grey is the luma of ITU-R BT.601.
func FromImageAs(img image.Image, channels int) (*Tensor, error) {
	if img == nil {
		return nil, errNoImage
	}
	if !isChannelCount(channels) {
		return nil, fmt.Errorf("an image has 1, 3 or 4 channels, got %d", channels)
	}
	bounds := img.Bounds()
	const mostPixels = 1 << 32 // Some images, such as image.Uniform, are endless.
	if float64(bounds.Dx())*float64(bounds.Dy()) > mostPixels {
		return nil, fmt.Errorf("an image of %d by %d pixels is too big: the limit is 2^32", bounds.Dx(), bounds.Dy())
	}
	shape := Shape{max(bounds.Dy(), 0), max(bounds.Dx(), 0), channels}
	switch img.ColorModel() {
	case color.Gray16Model, color.RGBA64Model, color.NRGBA64Model, color.Alpha16Model:
		return fromPixels(shape, func(x, y int) [rgba]uint16 {
			c := color.NRGBA64Model.Convert(img.At(bounds.Min.X+x, bounds.Min.Y+y)).(color.NRGBA64)
			return [rgba]uint16{c.R, c.G, c.B, c.A}
		}), nil
	}
	pixels := asNRGBA(img)
	return fromPixels(shape, func(x, y int) [rgba]uint8 {
		return [rgba]uint8(pixels.Pix[y*pixels.Stride+rgba*x:])
	}), nil
}

func isChannelCount(n int) bool { return n == grey || n == rgb || n == rgba }

func isOpaque(img image.Image) bool {
	scannable, ok := img.(interface{ Opaque() bool })
	return ok && scannable.Opaque()
}

func asNRGBA(img image.Image) *image.NRGBA {
	if same, ok := img.(*image.NRGBA); ok {
		return same
	}
	bounds := img.Bounds()
	pixels := image.NewNRGBA(bounds)
	if isOpaque(img) { // RGBA then has the same bytes, and package draw has fast paths to it.
		draw.Draw((*image.RGBA)(pixels), bounds, img, bounds.Min, draw.Src)
		return pixels
	}
	// Package draw would multiply by alpha on the way, and so lose the colours of faint pixels.
	for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
		for x := bounds.Min.X; x < bounds.Max.X; x++ {
			pixels.Set(x, y, img.At(x, y))
		}
	}
	return pixels
}

func fromPixels[T uint8 | uint16](shape Shape, pixelAt func(x, y int) [rgba]T) *Tensor {
	result := New(Type{dtypeOf[T](), shape})
	rest, channels := Data[T](result), shape[2]
	for y := range shape[0] {
		for x := range shape[1] {
			pixel := pixelAt(x, y)
			if channels == grey {
				pixel[0] = luma(pixel)
			}
			rest = rest[copy(rest, pixel[:channels]):]
		}
	}
	return result
}

// luma weighs red, green and blue by 0.299, 0.587 and 0.114, here in 65536ths.
func luma[T uint8 | uint16](pixel [rgba]T) T {
	weighted := 19595*uint64(pixel[0]) + 38470*uint64(pixel[1]) + 7471*uint64(pixel[2])
	return T((weighted + 1<<15) >> 16)
}

// ToImage is the reverse of [FromImage]. It also takes [height, width] as grey.
func ToImage(x *Tensor) (image.Image, error) {
	if x == nil {
		return nil, errNoTensor
	}
	shape := x.Shape()
	if len(shape) == 2 {
		shape = Shape{shape[0], shape[1], grey}
	}
	if len(shape) != 3 || !isChannelCount(shape[2]) {
		return nil, fmt.Errorf("an image is [height, width], or [height, width, 1, 3 or 4 channels]; got %v", x.typ)
	}
	if x.DType() != U8 && x.DType() != U16 {
		return nil, fmt.Errorf("an image is u8 or u16, got %v; scale it to 0 to 255, round it and cast it", x.typ)
	}
	bounds, channels := image.Rect(0, 0, shape[1], shape[0]), shape[2]
	samples := slices.Clone(x.data)
	if x.DType() == U16 { // Package image stores the high byte first.
		for i, sample := range Data[uint16](x) {
			binary.BigEndian.PutUint16(samples[2*i:], sample)
		}
	}
	if channels == rgb {
		samples, channels = withAlpha(samples, x.DType().Size()), rgba
	}
	stride := shape[1] * channels * x.DType().Size()
	switch {
	case channels == grey && x.DType() == U8:
		return &image.Gray{Pix: samples, Stride: stride, Rect: bounds}, nil
	case channels == grey:
		return &image.Gray16{Pix: samples, Stride: stride, Rect: bounds}, nil
	case x.DType() == U8:
		return &image.NRGBA{Pix: samples, Stride: stride, Rect: bounds}, nil
	}
	return &image.NRGBA64{Pix: samples, Stride: stride, Rect: bounds}, nil
}

// withAlpha adds to each pixel of red, green and blue an alpha with every bit set.
func withAlpha(samples []byte, sampleBytes int) []byte {
	opaque := slices.Repeat([]byte{0xff}, sampleBytes)
	pixels := make([]byte, 0, len(samples)/rgb*rgba)
	for pixel := range slices.Chunk(samples, rgb*sampleBytes) {
		pixels = append(append(pixels, pixel...), opaque...)
	}
	return pixels
}
