package sim

import (
	"cmp"

	"github.com/tlua/tlua/runtime/tensor"
)

// Format is a kind of arithmetic that a chip has a rate for. The zero value states none.
type Format uint8

// The formats.
const (
	F64 Format = iota + 1
	// F32 keeps every bit of its factors, as XLA does at its highest precision.
	F32
	// TF32 is XLA's high precision for f32: TensorFloat-32 on a GPU, and three passes of bf16 on a TPU.
	TF32
	// FastF32 is XLA's default precision for f32: TensorFloat-32 on a GPU, and one pass of bf16 on a TPU.
	FastF32
	// Half is f16 and bf16.
	Half
	FP8
	Int8
	FP4
)

var formats = [...]struct {
	name string
	// bytes is what a factor takes in memory. In fp4, each 16 share a scale of one byte.
	bytes float64
	// wider is what a chip without the format computes in, if anything.
	wider Format
}{
	F64:     {"f64", 8, 0},
	F32:     {"f32", 4, 0},
	TF32:    {"tf32", 4, F32},
	FastF32: {"f32_fast", 4, TF32},
	Half:    {"16-bit", 2, 0},
	FP8:     {"fp8", 1, Half},
	Int8:    {"int8", 1, Half},
	FP4:     {"fp4", 0.5 + 1.0/16, FP8},
}

// Formats lists all formats, from the finest to the coarsest.
func Formats() []Format { return []Format{F64, F32, TF32, FastF32, Half, FP8, Int8, FP4} }

// FormatOf is the format that keeps every bit of a dtype.
func FormatOf(d tensor.DType) Format {
	switch {
	case d.Size() == 8:
		return F64
	case d.Size() == 2 && d.IsFloat():
		return Half
	case d.Size() == 1 && d.IsFloat():
		return FP8
	case d.Size() == 1:
		return Int8
	}
	return F32
}

// String is the name that scripts use, such as "fp8".
func (f Format) String() string { return formats[f].name }

// Bytes is what one factor takes in memory.
func (f Format) Bytes() float64 { return formats[f].bytes }

// IsScaled reports whether the format is so short that its factors need scales.
func (f Format) IsScaled() bool { return f == FP8 || f == Int8 || f == FP4 }

func (f Format) coarser(other Format) Format { return max(f, other) }

// Peaks are the dense rates of a chip's matmuls, in flops a second. All but Flops may be 0, for a format that it lacks.
type Peaks struct {
	// Flops is the rate on 16-bit floats.
	Flops        float64 `json:"flops"`
	FlopsF64     float64 `json:"flops_f64"`
	FlopsF32     float64 `json:"flops_f32"`
	FlopsTF32    float64 `json:"flops_tf32"`
	FlopsFastF32 float64 `json:"flops_f32_fast"`
	FlopsFP8     float64 `json:"flops_fp8"`
	FlopsInt8    float64 `json:"flops_int8"`
	FlopsFP4     float64 `json:"flops_fp4"`
}

// Stated returns the rate of a format, or 0 if the chip lacks it.
func (p Peaks) Stated(f Format) float64 { return *p.field(f) }

func (p *Peaks) field(f Format) *float64 {
	return [...]*float64{
		F64: &p.FlopsF64, F32: &p.FlopsF32, TF32: &p.FlopsTF32, FastF32: &p.FlopsFastF32,
		Half: &p.Flops, FP8: &p.FlopsFP8, Int8: &p.FlopsInt8, FP4: &p.FlopsFP4,
	}[f]
}

// Nearest returns the format that the chip computes in when asked for one: that one, or else the next wider one that
// it has. For fp4, an H100 gives fp8 and an A100 gives 16-bit.
func (p Peaks) Nearest(f Format) Format {
	for p.Stated(f) == 0 && formats[f].wider != 0 {
		f = formats[f].wider
	}
	return f
}

// emulatedF64 is about how many operations in f32 one multiply-add takes, where a pair of f32 stands for an f64.
const emulatedF64 = 16

// Rate is the peak of the [Peaks.Nearest] format. A chip that states no f32 does it at its 16-bit rate, and one that
// states no f64 emulates that in f32.
func (p Peaks) Rate(f Format) float64 {
	f32 := cmp.Or(p.FlopsF32, p.Flops)
	if f == F64 {
		return cmp.Or(p.FlopsF64, f32/emulatedF64)
	}
	return cmp.Or(p.Stated(p.Nearest(f)), f32)
}

func (p Peaks) dividedBy(parts float64) Peaks {
	for f := F64; f <= FP4; f++ {
		*p.field(f) /= parts
	}
	return p
}
