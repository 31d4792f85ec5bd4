package tensor_test

import (
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"testing"

	"github.com/tlua/tlua/runtime/tensor"
)

// pair is 2 pixels wide and 1 high, away from the origin.
var pair = image.Rect(3, 5, 5, 6)

func painted(img draw.Image, left, right color.Color) image.Image {
	img.Set(3, 5, left)
	img.Set(4, 5, right)
	return img
}

func described(x *tensor.Tensor, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(x.Type(), x.Ints())
}

func TestImages(t *testing.T) {
	red, faint := color.NRGBA{255, 0, 0, 255}, color.NRGBA{10, 20, 30, 1}
	page := painted(image.NewNRGBA(image.Rect(0, 0, 9, 9)), faint, red).(*image.NRGBA)
	photo := image.NewYCbCr(pair, image.YCbCrSubsampleRatio444)
	photo.Y, photo.Cb, photo.Cr = []byte{50, 200}, []byte{128, 128}, []byte{128, 128}
	for want, img := range map[string]image.Image{
		"u8[1,2,1] [0 255]":                    painted(image.NewGray(pair), color.Black, color.White),
		"u16[1,2,1] [258 0]":                   painted(image.NewGray16(pair), color.Gray16{258}, color.Black),
		"u8[1,2,3] [255 0 0 0 0 0]":            painted(image.NewRGBA(pair), red, color.Black),
		"u16[1,2,3] [65535 0 0 0 0 0]":         painted(image.NewRGBA64(pair), red, color.Black),
		"u8[1,2,3] [50 50 50 200 200 200]":     photo,
		"u8[1,2,4] [10 20 30 1 255 0 0 255]":   page.SubImage(pair),
		"u8[1,2,4] [255 0 0 255 10 20 30 1]":   painted(image.NewPaletted(pair, color.Palette{red, faint}), red, faint),
		"u16[1,2,4] [1 2 3 4 65535 0 0 65535]": painted(image.NewNRGBA64(pair), color.NRGBA64{1, 2, 3, 4}, red),
	} {
		x, err := tensor.FromImage(img)
		if got := described(x, err); got != want {
			t.Fatalf("a %T gives %s, want %s", img, got, want)
		}
		back, err := tensor.ToImage(x)
		if got := described(tensor.FromImage(back)); err != nil || got != want {
			t.Errorf("%s came back as %s, %v", want, got, err)
		}
	}
	for channels, want := range map[int]string{
		1: "u8[1,2,1] [18 76]",
		2: "an image has 1, 3 or 4 channels, got 2",
		3: "u8[1,2,3] [10 20 30 255 0 0]",
	} {
		if got := described(tensor.FromImageAs(page.SubImage(pair), channels)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestWhatIsNoImage(t *testing.T) {
	if _, err := tensor.FromImage(image.Black); err == nil {
		t.Error("an endless image made a tensor")
	}
	for _, typ := range []tensor.Type{
		{DType: tensor.F32, Shape: tensor.Shape{2, 2, 3}},
		{DType: tensor.U8, Shape: tensor.Shape{3, 5, 5}},
		{DType: tensor.U8, Shape: tensor.Shape{4}},
	} {
		if _, err := tensor.ToImage(tensor.New(typ)); err == nil {
			t.Errorf("%v made an image", typ)
		}
	}
}
