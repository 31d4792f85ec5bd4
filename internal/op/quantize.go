package op

import (
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// A quantised matrix has its outputs in panels of 16, and its inputs in blocks of 32. It is two tensors:
//
//	codes   u32 [panels, blocks, bits, 16]
//	scales  bf16 [panels, blocks, 16]
//
// The last axis of both is the output within its panel. A weight is (code - 2^(bits-1))·scale. The 32 codes of a block
// take as many words as each has bits, and word w has the inputs 4w to 4w+3 in its bytes. With 4 bits, those are the
// low nibbles, and the high ones have the inputs that are 16 further on.
//
// Users save these tensors, so the layout cannot change.
const (
	blockLength  = 32
	panelOutputs = 16
	// smallestScale keeps a block of zeros from a division by zero.
	smallestScale = 0x1p-100
)

var formatBits = map[string]int{"int4": 4, "int8": 8}

func quantizations() []Def {
	words := func(shape ...int) Sample { return between(tensor.U32, 0, math.MaxUint32, shape) }
	scales := func(shape ...int) Sample { return between(tensor.F32, -0.02, 0.02, shape) }
	return []Def{{
		Name:      "quantize",
		Signature: "w, format",
		Results:   "codes scales",
		buildAll:  quantize,
		Doc: `A matrix [..., out, in] as "int8" or "int4" codes, with a scale for each 32 inputs. ` +
			"Zeros pad out to a multiple of 16, and in to one of 32.",
		Samples: samples{{floats(32, 64), "int8"}, {floats(19, 40), "int4"}},
	}, {
		Name:      "dequantize",
		Signature: "codes, scales",
		build:     func(c *call) *value { return dequantize(c.quantized()) },
		Doc:       "The padded matrix that the results of quantize stand for, as f32.",
		Samples:   samples{{words(2, 1, 8, 16), scales(2, 1, 16)}, {words(2, 3, 2, 4, 1), scales(2, 3, 2, 1)}},
	}, {
		Name:      "quantized_matmul",
		Signature: "x, codes, scales, {groups, precision}",
		build:     quantizedMatmul,
		Doc: "The rows of x, [..., in], times a matrix from quantize, which gives [..., padded out]. Each 32 inputs " +
			"are first rounded to 8 bits, unless they are f64; the gradient ignores that. With groups it takes a " +
			"stack of matrices, as grouped_matmul does. precision is as for matmul.",
		Samples: samples{
			{floats(3, 64), words(2, 2, 8, 16), scales(2, 2, 16)},
			{floats(2, 2, 40), words(1, 2, 4, 16), scales(1, 2, 16)},
			{floats(4, 1, 32), words(3, 2, 1, 4, 16), scales(3, 2, 1, 16), options{"groups": ints(0, 3, 4, 2)}},
			{floats(2, 64), words(2, 1, 2, 8, 16), scales(2, 1, 2, 16), options{"groups": ints(0, 2, 2)}},
		},
	}}
}

func quantize(c *call) []*value {
	w, format := c.float("w"), c.text("format")
	bits, known := formatBits[format]
	if !known {
		c.Fail("%w", spell.Unknown("format", format, []string{"int8", "int4"}))
	}
	if w.Rank() < 2 {
		c.wrong("w", "a matrix, [..., out, in]", w)
	}
	outputs := w.Rank() - 2
	return c.Apply(Quantize{bits}, inRuns(inRuns(w, outputs+1, blockLength), outputs, panelOutputs))
}

// inRuns cuts an axis into runs of a length, and pads the last with zeros: [3, 40] in runs of 32 is [3, 2, 32].
func inRuns(x *value, axis, length int) *value {
	runs := (x.Shape[axis] + length - 1) / length
	x = padWith(x, make([]int, x.Rank()), list.With(x.Shape, axis, runs*length), 0)
	return reshape(x, slices.Concat(x.Shape[:axis], tensor.Shape{runs, length}, x.Shape[axis+1:]))
}

// mergeAxes makes one axis of two neighbours.
func mergeAxes(x *value, first int) *value {
	return reshape(x, slices.Concat(x.Shape[:first], tensor.Shape{x.Shape[first : first+2].Size()}, x.Shape[first+2:]))
}

// permuteLast transposes as many of the last axes as perm has.
func permuteLast(x *value, perm ...int) *value {
	return transpose(x, graph.Batch(x.Shape[:x.Rank()-len(perm)]).Before(perm))
}

// quantized reads the arguments codes and scales. Their panels may have any width.
func (c *call) quantized() (codes, scales *value) {
	codes, scales = c.tensor("codes"), c.tensor("scales")
	wordAxis := codes.Rank() - 2
	if codes.DType != tensor.U32 || codes.Rank() < 4 || codes.Shape[wordAxis] != 4 && codes.Shape[wordAxis] != 8 {
		c.wrong("codes", "as quantize gives them, u32 [..., panels, blocks, 4 or 8, 16]", codes)
	}
	shape := slices.Delete(slices.Clone(codes.Shape), wordAxis, wordAxis+1)
	if !scales.DType.IsFloat() || !slices.Equal(scales.Shape, shape) {
		c.Fail("with codes %v, scales must be floats %v, got %v", codes.Type, shape, scales.Type)
	}
	return codes, scales
}

func zeroCode(bits int) int { return 1 << (bits - 1) }

// shifts returns the lowest bit of each code of some words, [..., blocks, nibbles, words, bytes, outputs].
func shifts(b *graph.Builder, shape tensor.Shape) *value {
	ofWord := tensor.Shape{shape[len(shape)-4], 1, 4, 1}
	nibbles, bytes := indicesAlong(b, ofWord, 0), indicesAlong(b, ofWord, 2)
	return broadcastTo(cast(add(mul(nibbles, 4), mul(bytes, 8)), tensor.U32), shape)
}

// signedCodes unpacks codes to floats, [..., panels, blocks, 32, outputs].
func signedCodes(codes *value, d tensor.DType) *value {
	wordAxis := codes.Rank() - 2
	blocks, bits, outputs := codes.Shape[:wordAxis], codes.Shape[wordAxis], codes.Shape[wordAxis+1]
	shape := slices.Concat(blocks, tensor.Shape{8 / bits, bits, 4, outputs})
	words := broadcast(codes, shape, append(list.Range(0, wordAxis), wordAxis+1, wordAxis+3))
	shifted := pointwise("right_shift", words, shifts(codes.Builder(), shape))
	signed := sub(cast(pointwise("bitwise_and", shifted, 1<<bits-1), d), zeroCode(bits))
	return reshape(signed, slices.Concat(blocks, tensor.Shape{blockLength, outputs}))
}

// blockedWeights returns the weights as [..., panels, blocks, 32, outputs].
func blockedWeights(codes, scales *value, d tensor.DType) *value {
	signed := signedCodes(codes, d)
	return mul(signed, broadcastBack(cast(scales, d), signed, []int{signed.Rank() - 2}))
}

// unblocked turns [..., panels, blocks, 32, outputs] into [..., out, in].
func unblocked(blocked *value) *value {
	first := blocked.Rank() - 4
	return mergeAxes(mergeAxes(permuteLast(blocked, 0, 3, 1, 2), first), first+1)
}

func dequantize(codes, scales *value) *value {
	return unblocked(blockedWeights(codes, scales, tensor.Promote(scales.DType, tensor.F32)))
}

// Quantize maps weights, [..., panels, 16, blocks, 32], to their codes and scales.
type Quantize struct{ Bits int }

func (Quantize) Name() string                            { return "quantize" }
func (Quantize) Gradient(*graph.Node, []*value) []*value { return nil }
func (o Quantize) Batched(graph.Batch) graph.Op          { return o }

func (o Quantize) Infer(args []tensor.Type) ([]tensor.Type, error) {
	w := args[0].Shape
	blocks := append(slices.Clone(w[:len(w)-3]), w[len(w)-2])
	return []tensor.Type{
		{DType: tensor.U32, Shape: slices.Concat(blocks, tensor.Shape{o.Bits, panelOutputs})},
		{DType: tensor.BF16, Shape: slices.Concat(blocks, tensor.Shape{panelOutputs})},
	}, nil
}

func (Quantize) Rule(args []tensor.Type) graph.Rule {
	var r graph.Rule
	panels, block := r.Add(args[0].Rank()-3, graph.Factor{}), r.Add(1, graph.Factor{})
	r.Args = [][]int{slices.Concat(panels, wholeAxes(1), block, wholeAxes(1))}
	r.Results = [][]int{slices.Concat(panels, block, wholeAxes(2)), slices.Concat(panels, block, wholeAxes(1))}
	return r
}

func (Quantize) Cost(args, _ []tensor.Type) hardware.Cost { return streamingCost(args[0], 6) }

// scales gives the weight of the largest magnitude in each block the code 0, since that side has one more step.
// Such weights matter most to a model: scales with less squared error, which round or clip them, raise its perplexity.
func (o Quantize) scales(w *value) *value {
	inputs := []int{w.Rank() - 2}
	highest, lowest := reduce(mesh.Max, w, inputs), reduce(mesh.Min, w, inputs)
	extreme := where(pointwise("gt", add(highest, lowest), 0), highest, lowest)
	extreme = where(pointwise("lt", pointwise("abs", extreme), smallestScale), smallestScale, extreme)
	return cast(div(extreme, -zeroCode(o.Bits)), tensor.BF16)
}

func (o Quantize) Decompose(b *graph.Builder, args []*value) []*value {
	w := permuteLast(cast(args[0], tensor.F32), 1, 2, 0)
	scales := o.scales(w)
	steps := mul(w, broadcastBack(div(1, widened(scales)), w, []int{w.Rank() - 2}))
	atLeastLowest := pointwise("maximum", pointwise("round", steps), -zeroCode(o.Bits))
	signed := pointwise("minimum", atLeastLowest, zeroCode(o.Bits)-1)

	first := w.Rank() - 2
	shape := slices.Concat(w.Shape[:first], tensor.Shape{8 / o.Bits, o.Bits, 4, panelOutputs})
	unsigned := cast(add(reshape(signed, shape), zeroCode(o.Bits)), tensor.U32)
	shifted := pointwise("left_shift", unsigned, shifts(b, shape))
	return []*value{reduce(mesh.Sum, shifted, []int{first, first + 2}), scales}
}
