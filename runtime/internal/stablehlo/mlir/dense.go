package mlir

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"strings"

	"github.com/tlua/tlua/runtime/tensor"
)

// Dense is a constant tensor. Values is 0-d where one value fills it, so it is never much larger than its text.
type Dense struct {
	Type   *Type
	Values *tensor.Tensor
}

// dense reads "dense<values> : type".
func (p *parser) dense() *Dense {
	if p.sees("dense_resource") {
		const advice = "print the module without eliding large constants"
		p.failAt(p.at, "the values of this constant are not in the text; %s", advice)
	}
	// The type follows the values, and says how to read them. So they are skipped at first.
	p.expect("dense", "<")
	start, length := p.at, strings.IndexByte(p.text[p.at:], '>')
	if length < 0 {
		p.failAt(start-1, `"<" is never closed`)
	}
	p.at += length
	p.expect(">", ":")
	if !p.sees("tensor") {
		p.expected("a tensor type")
	}
	d := &Dense{Type: p.typ()}
	t, end := d.Type.Tensors[0], p.at
	p.at = start
	switch next := p.peek(); {
	case next == '"':
		d.Values = p.hexadecimal(t)
	case next == '>' && t.Shape.Size() == 0:
		d.Values = tensor.New(t)
	case next == '[' || next == '>':
		if t.Shape.Size() > length { // Found before the memory is taken.
			p.failAt(start, "there are too few values for %v", d.Type)
		}
		d.Values = p.elements(t)
	default:
		d.Values = p.elements(tensor.Type{DType: t.DType})
	}
	p.expect(">")
	p.at = end
	return d
}

// elements reads a tensor that is written as nested lists.
func (p *parser) elements(t tensor.Type) *tensor.Tensor {
	x := tensor.New(t)
	p.nestedLists(t.DType, t.Shape, tensor.Data[byte](x))
	return x
}

func (p *parser) nestedLists(d tensor.DType, shape tensor.Shape, into []byte) {
	if len(shape) == 0 {
		var word [8]byte
		binary.LittleEndian.PutUint64(word[:], p.element(d))
		copy(into, word[:])
		return
	}
	start, count := p.here(), 0
	entryBytes := len(into) / max(shape[0], 1)
	p.list("[", "]", func() {
		if count == shape[0] {
			p.failAt(start, "this list has more than the %d entries that its type gives", shape[0])
		}
		p.nestedLists(d, shape[1:], into[count*entryBytes:][:entryBytes])
		count++
	})
	if count < shape[0] {
		p.failAt(start, "this list has %d entries, but its type gives %d", count, shape[0])
	}
}

// element returns the bits of one value.
func (p *parser) element(d tensor.DType) uint64 {
	start := p.here()
	text, width := p.numeral(), 8*d.Size()
	var bits uint64
	var err error
	switch digits, isHex := strings.CutPrefix(text, "0x"); {
	case d == tensor.Bool:
		var truth bool
		truth, err = strconv.ParseBool(text)
		if truth {
			bits = 1
		}
	case isHex:
		bits, err = strconv.ParseUint(digits, 16, width)
	case d.IsFloat():
		var x float64
		x, err = strconv.ParseFloat(text, 64)
		bits = floatBits(x, d)
	case text[0] == '-' && !d.IsUnsigned():
		var n int64
		n, err = strconv.ParseInt(text, 10, width)
		bits = uint64(n)
	default:
		bits, err = strconv.ParseUint(text, 10, width)
	}
	if err != nil {
		p.failAt(start, "%.40q is not a value of type %v", text, d)
	}
	return bits
}

func floatBits(x float64, d tensor.DType) uint64 {
	switch d {
	case tensor.F64:
		return math.Float64bits(x)
	case tensor.F32:
		return uint64(math.Float32bits(float32(x)))
	}
	narrow := tensor.New(tensor.Type{DType: d})
	narrow.SetFloats([]float64{x})
	return uint64(narrow.View(tensor.Type{DType: d.Unsigned()}, 0).Ints()[0])
}

// hexadecimal reads the bytes of all the values, or of one that fills the tensor. Bools come a byte
// each or, from older printers, a bit each.
func (p *parser) hexadecimal(t tensor.Type) *tensor.Tensor {
	start := p.here()
	digits, ok := strings.CutPrefix(p.quoted(), "0x")
	bytes, err := hex.DecodeString(digits)
	if !ok || err != nil {
		p.failAt(start, `the bytes of a constant are "0x" and pairs of hexadecimal digits`)
	}
	packed := t.DType == tensor.Bool && len(bytes) != t.Bytes() && len(bytes) == (t.Bytes()+7)/8
	if !packed && len(bytes) != t.Bytes() {
		if len(bytes) != t.DType.Size() {
			p.failAt(start, "%v takes %d bytes, got %d", t, t.Bytes(), len(bytes))
		}
		t.Shape = nil
	}
	x := tensor.New(t)
	if t.DType != tensor.Bool {
		copy(tensor.Data[byte](x), bytes)
		return x
	}
	truths := tensor.Data[bool](x)
	for i := range truths {
		if packed {
			truths[i] = bytes[i/8]>>(i%8)&1 == 1
		} else {
			truths[i] = bytes[i] != 0
		}
	}
	return x
}
