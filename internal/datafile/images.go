package datafile

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"math"

	"golang.org/x/image/draw"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/tensor"
)

// band is how many rows or columns are worked on between looks at the context.
const band = 32

// ImageOptions say what to make of images, however they are stored.
type ImageOptions struct {
	// Channels is 1 for grey, 3 for RGB or 4 for RGBA. Without alpha, an image is seen against white.
	Channels int
	// Size, unless nil, is what each is stretched to.
	Size *image.Point
	// DType is a float, for values up to 1, or else U8 or U16, for values up to its largest.
	DType tensor.DType
}

func (o ImageOptions) check() error {
	switch {
	case o.Channels != 1 && o.Channels != 3 && o.Channels != 4:
		return fmt.Errorf("channels must be 1, 3 or 4, got %d", o.Channels)
	case !o.DType.IsFloat() && o.DType != tensor.U8 && o.DType != tensor.U16:
		return fmt.Errorf("dtype must be a float, u8 or u16, got %v", o.DType)
	case o.Size != nil:
		return checkSize(*o.Size)
	}
	return nil
}

// Images reads PNG and JPEG files, the right way up, as [images, channels, height, width].
func (s Source) Images(ctx context.Context, names []string, o ImageOptions) (*tensor.Tensor, error) {
	if len(names) == 0 {
		return nil, errors.New("the list of paths is empty")
	}
	if err := o.check(); err != nil {
		return nil, err
	}
	stack := imageStack{ImageOptions: o, names: names}
	err := limit.Run(ctx, s.Memory, func(whole *limit.Guard) error {
		stack.guard = whole
		for i, name := range names {
			add := func(guard *limit.Guard, contents io.Reader) error { return stack.add(guard, i, contents) }
			if err := s.read(ctx, name, add); err != nil {
				return err
			}
		}
		return nil
	})
	return stack.values, err
}

// imageStack is the tensor of several images, which takes its size from the first.
type imageStack struct {
	ImageOptions
	names []string
	// guard holds the memory of values. That of one file's work is let go after it.
	guard  *limit.Guard
	values *tensor.Tensor
	size   image.Point
}

func (s *imageStack) add(guard *limit.Guard, index int, contents io.Reader) error {
	data, err := readAll(guard, contents)
	if err != nil {
		return err
	}
	file, err := readHeader(data)
	if err != nil {
		return err
	}
	turned := file.orientation()
	size := turned.turn(image.Pt(file.Width, file.Height))
	if s.Size != nil {
		size = *s.Size
	}
	t := tensor.Type{DType: s.DType, Shape: tensor.Shape{len(s.names), s.Channels, size.Y, size.X}}
	if index == 0 {
		s.size = size
		s.guard.Reserve(t.Bytes())
	}
	if size != s.size {
		const problem = "it is %d high and %d wide, but %s is %d and %d; give the option size"
		return fmt.Errorf(problem, size.Y, size.X, s.names[0], s.size.Y, s.size.X)
	}

	img, err := file.decode(guard)
	if err != nil {
		return err
	}
	if index == 0 { // Only now, so that a header alone cannot take the memory.
		s.values = tensor.New(t)
	}
	return s.store(guard, index, resized(guard, img, turned.turn(size)), turned)
}

// resized filters bilinearly, over all the pixels that a new one covers. It does one axis at a time, in bands.
func resized(guard *limit.Guard, img image.Image, size image.Point) image.Image {
	from := img.Bounds().Size()
	if from == size {
		return img
	}
	const bytesPerPixel, bytesPerScratchPixel = 8, 32
	guard.Reserve(bytesPerPixel*size.X*(from.Y+size.Y) + bytesPerScratchPixel*band*max(size.X, from.Y))
	between := image.NewRGBA64(image.Rect(0, 0, size.X, from.Y))
	for y := 0; y < from.Y; y += band {
		guard.Poll()
		end := min(y+band, from.Y)
		rows := image.Rect(0, y, from.X, end)
		draw.BiLinear.Scale(between, image.Rect(0, y, size.X, end), img, rows, draw.Src, nil)
	}
	result := image.NewRGBA64(image.Rectangle{Max: size})
	for x := 0; x < size.X; x += band {
		guard.Poll()
		end := min(x+band, size.X)
		columns := image.Rect(x, 0, end, from.Y)
		draw.BiLinear.Scale(result, image.Rect(x, 0, end, size.Y), between, columns, draw.Src, nil)
	}
	return result
}

// croppable is any image that the decoders make.
type croppable interface {
	SubImage(image.Rectangle) image.Image
}

// store writes an image of the right size to its place in the stack.
func (s *imageStack) store(guard *limit.Guard, index int, img image.Image, turned orientation) error {
	width, height := img.Bounds().Dx(), img.Bounds().Dy()
	rgba, row := limit.Make[float64](guard, 4*width), limit.Make[float64](guard, width)
	for y := range height {
		guard.Work(width)
		pixels, err := tensor.FromImageAs(img.(croppable).SubImage(image.Rect(0, y, width, y+1)), 4)
		if err != nil {
			return err
		}
		tensor.Load(rgba, pixels, 0, 1)
		start, step := turned.row(y, s.size)
		for channel := range s.Channels {
			s.fill(row, channel, rgba, fullScale(pixels.DType()))
			tensor.Store(s.values, (index*s.Channels+channel)*width*height+start, step, row)
		}
	}
	return nil
}

// fill computes one channel of a row from its RGBA pixels, in which full is the largest value.
func (s *imageStack) fill(row []float64, channel int, rgba []float64, full float64) {
	target, isRounded := fullScale(s.DType), s.DType.IsInteger()
	for x := range row {
		pixel := rgba[4*x:][:4]
		value, alpha := pixel[channel], pixel[3]
		if s.Channels == 1 {
			value = (299*pixel[0] + 587*pixel[1] + 114*pixel[2]) / 1000 // Luma, by ITU-R BT.601.
		}
		if s.Channels != 4 && alpha != full {
			value = value*alpha/full + full - alpha
		}
		row[x] = value * target / full
		if isRounded {
			row[x] = math.Round(row[x])
		}
	}
}

// fullScale is the value of white.
func fullScale(d tensor.DType) float64 {
	if d.IsFloat() {
		return 1
	}
	return math.Ldexp(1, 8*d.Size()) - 1
}
