package datafile

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"io"

	"github.com/bep/imagemeta"

	"github.com/tlua/tlua/internal/limit"
)

// Limits on an image, as it is stored and as it is resized.
const (
	maxSide   = 1<<16 - 1
	maxPixels = 1 << 27
	// maxScans is for a progressive JPEG. Cameras write about ten, and each costs a pass over the whole image.
	maxScans = 100
)

// The markers of a JPEG's segments, each with the high byte of a short length, so that few occur by chance.
const (
	startOfScan      = "\xff\xda\x00"
	progressiveFrame = "\xff\xc2\x00"
)

// encoded is an image file of which only the header has been read.
type encoded struct {
	data   []byte
	format imagemeta.ImageFormat
	image.Config
	decoder func(io.Reader) (image.Image, error)
	// bytesPerPixel is the most that decoding takes.
	bytesPerPixel int
}

// readHeader goes by the first bytes, since images from the web often have the wrong extension.
func readHeader(data []byte) (e encoded, err error) {
	switch {
	case bytes.HasPrefix(data, []byte("\x89PNG")):
		e = encoded{data: data, format: imagemeta.PNG, decoder: png.Decode, bytesPerPixel: 8}
		e.Config, err = png.DecodeConfig(bytes.NewReader(data))
		if m := e.ColorModel; m == color.RGBA64Model || m == color.NRGBA64Model || m == color.Gray16Model {
			e.bytesPerPixel = 16
		}
	case bytes.HasPrefix(data, []byte("\xff\xd8")):
		e = encoded{data: data, format: imagemeta.JPEG, decoder: jpeg.Decode, bytesPerPixel: 8}
		e.Config, err = jpeg.DecodeConfig(bytes.NewReader(data))
		if bytes.Contains(data, []byte(progressiveFrame)) {
			e.bytesPerPixel = 24
		}
		if bytes.Count(data, []byte(startOfScan)) > maxScans {
			return e, limit.Errorf(limit.ErrExceeded, "the JPEG has more than the limit of %d scans", maxScans)
		}
	default:
		return e, fmt.Errorf("it is not a PNG or a JPEG: it starts with %.12q", data)
	}
	if err != nil {
		return e, imageFault(err)
	}
	return e, checkSize(image.Pt(e.Width, e.Height))
}

func checkSize(size image.Point) error {
	if min(size.X, size.Y) < 1 || max(size.X, size.Y) > maxSide || size.X*size.Y > maxPixels {
		const problem = "an image has 1 to %d pixels a side and up to %d in all, got %d high and %d wide"
		return limit.Errorf(limit.ErrExceeded, problem, maxSide, maxPixels, size.Y, size.X)
	}
	return nil
}

func (e encoded) decode(guard *limit.Guard) (image.Image, error) {
	const blockSide = 32 // A JPEG is padded to whole blocks.
	guard.Reserve((e.Width + blockSide) * (e.Height + blockSide) * e.bytesPerPixel)
	img, err := e.decoder(trickle{bytes.NewReader(e.data), guard})
	return img, imageFault(err)
}

// trickle gives a decoder little at a time, and stops it when told. A few bytes may stand for a great many pixels.
type trickle struct {
	io.Reader
	guard *limit.Guard
}

func (t trickle) Read(buffer []byte) (int, error) {
	const mostAtOnce = 256
	t.guard.Poll()
	return t.Reader.Read(buffer[:min(len(buffer), mostAtOnce)])
}

func imageFault(err error) error {
	_, isRareJPEG := errors.AsType[jpeg.UnsupportedError](err)
	_, isRarePNG := errors.AsType[png.UnsupportedError](err)
	if err == nil || isRareJPEG || isRarePNG {
		return err
	}
	return fmt.Errorf("the image is truncated or damaged: %w", err)
}

// orientation says how to show the stored pixels: with their axes swapped, and then with either reversed.
type orientation struct{ swap, flipX, flipY bool }

// orientation is that of the EXIF tag. Like a viewer, it takes damaged metadata for none.
func (e encoded) orientation() orientation {
	var tag uint16
	_, _ = imagemeta.Decode(imagemeta.Options{
		R: bytes.NewReader(e.data), ImageFormat: e.format, Sources: imagemeta.EXIF,
		ShouldHandleTag: func(t imagemeta.TagInfo) bool { return t.Namespace == "IFD0" && t.Tag == "Orientation" },
		HandleTag: func(t imagemeta.TagInfo) error {
			tag, _ = t.Value.(uint16)
			return imagemeta.ErrStopWalking
		},
	})
	return orientation{
		swap:  5 <= tag && tag <= 8,
		flipX: tag == 2 || tag == 3 || tag == 6 || tag == 7,
		flipY: tag == 3 || tag == 4 || tag == 7 || tag == 8,
	}
}

// turn takes a stored size to the one that is shown, or back.
func (o orientation) turn(size image.Point) image.Point {
	if o.swap {
		return image.Pt(size.Y, size.X)
	}
	return size
}

// row returns where the stored row y starts in a shown plane of some size, and the step between its pixels.
func (o orientation) row(y int, shown image.Point) (start, step int) {
	right, down := 1, shown.X
	if o.flipX {
		start, right = shown.X-1, -right
	}
	if o.flipY {
		start, down = start+(shown.Y-1)*shown.X, -down
	}
	if o.swap {
		return start + y*right, down
	}
	return start + y*down, right
}
