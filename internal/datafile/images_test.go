package datafile

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/tensor"
)

// readImage reads RGB in u8 unless the options say otherwise.
func readImage(contents string, o ImageOptions) (*tensor.Tensor, error) {
	o.Channels, o.DType = cmp.Or(o.Channels, 3), cmp.Or(o.DType, tensor.U8)
	return holding(contents).Images(context.Background(), []string{"f"}, o)
}

func wantPixels(t *testing.T, name, contents string, o ImageOptions, tolerance float64, want ...float64) {
	t.Helper()
	x, err := readImage(contents, o)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	if !slices.EqualFunc(x.Floats(), want, func(a, b float64) bool { return math.Abs(a-b) <= tolerance }) {
		t.Errorf("%s gives %v, want %v", name, x.Floats(), want)
	}
}

func asPNG(t testing.TB, img image.Image) string {
	var file bytes.Buffer
	if err := png.Encode(&file, img); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func asJPEG(t testing.TB, img image.Image) string {
	var file bytes.Buffer
	if err := jpeg.Encode(&file, img, &jpeg.Options{Quality: 100}); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func blankPNG(t testing.TB, side int) string {
	return asPNG(t, image.NewGray(image.Rect(0, 0, side, side)))
}

func pngChunk(kind, data string) string {
	chunk := append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), kind+data...)
	return string(binary.BigEndian.AppendUint32(chunk, crc32.ChecksumIEEE(chunk[4:])))
}

// afterPNGHeader is where the signature and the first chunk end.
const afterPNGHeader = 33

// ramp is 2 high and 3 wide.
var ramp = &image.Gray{Pix: []byte{0, 40, 80, 120, 160, 200}, Stride: 3, Rect: image.Rect(0, 0, 3, 2)}

func TestEveryKindOfPixel(t *testing.T) {
	one := image.Rect(0, 0, 1, 1)
	grey := &image.Gray{Pix: []byte{70}, Stride: 1, Rect: one}
	colour := &image.NRGBA{Pix: []byte{200, 100, 50, 255}, Stride: 4, Rect: one}
	faint := &image.NRGBA{Pix: []byte{200, 100, 50, 51}, Stride: 4, Rect: one}
	palette := image.NewPaletted(one, color.Palette{faint.At(0, 0)})
	deep := &image.Gray16{Pix: []byte{1, 2}, Stride: 2, Rect: one}
	wantPixels(t, "grey", asPNG(t, grey), ImageOptions{}, 0, 70, 70, 70)
	wantPixels(t, "grey JPEG", asJPEG(t, grey), ImageOptions{}, 1, 70, 70, 70)
	wantPixels(t, "colour", gzipped(asPNG(t, colour)), ImageOptions{}, 0, 200, 100, 50)
	wantPixels(t, "colour JPEG", asJPEG(t, colour), ImageOptions{}, 2, 200, 100, 50)
	wantPixels(t, "luma", asPNG(t, colour), ImageOptions{Channels: 1}, 0, 124)
	wantPixels(t, "against white", asPNG(t, faint), ImageOptions{}, 0, 244, 224, 214)
	wantPixels(t, "alpha", asPNG(t, faint), ImageOptions{Channels: 4}, 0, 200, 100, 50, 51)
	wantPixels(t, "palette", asPNG(t, palette), ImageOptions{Channels: 4}, 0, 200, 100, 50, 51)
	wantPixels(t, "16 bits", asPNG(t, deep), ImageOptions{Channels: 1, DType: tensor.F64}, 0, 258.0/65535)

	// Pillow saved one pixel with the inks 0, 128, 255 and 51.
	inks, err := os.ReadFile("testdata/cmyk.jpg")
	if err != nil {
		t.Fatal(err)
	}
	wantPixels(t, "CMYK", string(inks), ImageOptions{}, 2, 204, 102, 0)
}

func TestOrientation(t *testing.T) {
	for tag, want := range [][]float64{
		{0, 40, 80, 120, 160, 200}, // No tag has this value.
		{0, 40, 80, 120, 160, 200}, {80, 40, 0, 200, 160, 120}, {200, 160, 120, 80, 40, 0}, {120, 160, 200, 0, 40, 80},
		{0, 120, 40, 160, 80, 200}, {120, 0, 160, 40, 200, 80}, {200, 80, 160, 40, 120, 0}, {80, 200, 40, 160, 0, 120},
	} {
		const oneEntry = "MM\x00\x2a\x00\x00\x00\x08\x00\x01" + "\x01\x12\x00\x03\x00\x00\x00\x01\x00"
		exif := oneEntry + string(rune(tag)) + "\x00\x00\x00\x00\x00\x00"
		photo, drawing := asJPEG(t, ramp), asPNG(t, ramp)
		photo = photo[:2] + "\xff\xe1\x00" + string(rune(8+len(exif))) + "Exif\x00\x00" + exif + photo[2:]
		drawing = drawing[:afterPNGHeader] + pngChunk("eXIf", exif) + drawing[afterPNGHeader:]
		wantPixels(t, "JPEG", photo, ImageOptions{Channels: 1}, 2, want...)
		wantPixels(t, "PNG", drawing, ImageOptions{Channels: 1}, 0, want...)
		shown := image.Pt(3, 2)
		if tag >= 5 {
			shown = image.Pt(2, 3)
		}
		wantPixels(t, "at its own size", drawing, ImageOptions{Channels: 1, Size: &shown}, 0, want...)
	}
}

func TestResizingAverages(t *testing.T) {
	stripes := image.NewGray(image.Rect(0, 0, 100, 100))
	for i := range stripes.Pix {
		stripes.Pix[i] = byte(i % 2 * 200)
	}
	const rows = band + 8
	grey := slices.Repeat([]float64{100}, 2*rows)
	narrow := ImageOptions{Channels: 1, Size: &image.Point{X: 2, Y: rows}}
	wantPixels(t, "stripes", asPNG(t, stripes), narrow, 1, grey...)
	wantPixels(t, "ramp", asPNG(t, ramp), ImageOptions{Channels: 1, Size: &image.Point{X: 3, Y: 1}}, 0, 60, 100, 140)
}

func TestBadImages(t *testing.T) {
	for _, whole := range []string{asPNG(t, ramp), asJPEG(t, ramp)} {
		for length := 4; length < len(whole); length++ {
			_, err := readImage(whole[:length], ImageOptions{})
			wantError(t, err, "f: the image is truncated or damaged")
		}
	}
	_, err := readImage("<!DOCTYPE html>", ImageOptions{})
	wantError(t, err, `not a PNG or a JPEG: it starts with "<!DOCTYPE ht"`)

	files := fstest.MapFS{"a": {Data: []byte(asPNG(t, ramp))}, "b": {Data: []byte(blankPNG(t, 4))}}
	_, err = Source{Files: files}.Images(t.Context(), []string{"a", "b"}, ImageOptions{Channels: 3, DType: tensor.U8})
	wantError(t, err, "b: it is 4 high and 4 wide, but a is 2 and 3; give the option size")
}

func TestImageBombsAreRefused(t *testing.T) {
	small := blankPNG(t, 1)
	const side, eightBitGrey = "\x00\x00\xc0\x00", "\x08\x00\x00\x00\x00"
	huge := small[:8] + pngChunk("IHDR", side+side+eightBitGrey) + small[afterPNGHeader:]
	for _, bomb := range []string{huge, asJPEG(t, ramp) + strings.Repeat(startOfScan, maxScans)} {
		if _, err := readImage(bomb, ImageOptions{}); !errors.Is(err, limit.ErrExceeded) {
			t.Errorf("got %v", err)
		}
	}
}

func FuzzImage(f *testing.F) {
	f.Add(asPNG(f, ramp))
	f.Add(asJPEG(f, ramp))
	f.Fuzz(func(t *testing.T, contents string) {
		source := holding(contents)
		source.Memory = &budget{left: 1 << 24}
		o := ImageOptions{Channels: 3, DType: tensor.U8, Size: &image.Point{X: 2, Y: 2}}
		if x, err := source.Images(t.Context(), []string{"f"}, o); err == nil && x.Shape().Size() != 12 {
			t.Errorf("got %v", x.Type())
		}
	})
}
