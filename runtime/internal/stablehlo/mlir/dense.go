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

func (p *parser) dense() *Dense {
	if p.sees("dense_resource") {
		p.failAt(p.at, "the values of this constant are not in the text; print the module without eliding large constants")
	}
	// The type follows the values, and says how to read them.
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
	switch p.at = start; {
	case p.peek() == '"':
		d.Values = p.hexadecimal(t)
	case p.peek() == '[' || p.peek() == '>':
		if t.Shape.Size() > length {
			p.failAt(start, "there are too few values for %v", d.Type)
		}
		if d.Values = tensor.New(t); p.peek() == '[' || t.Shape.Size() > 0 {
			p.elements(t.DType, t.Shape, tensor.Data[byte](d.Values))
		}
	default:
		d.Values = tensor.New(tensor.Type{DType: t.DType})
		p.elements(t.DType, nil, tensor.Data[byte](d.Values))
	}
	p.expect(">")
	p.at = end
	return d
}

// elements reads nested lists of a shape into memory.
func (p *parser) elements(d tensor.DType, shape tensor.Shape, into []byte) {
	if len(shape) == 0 {
		var word [8]byte
		binary.LittleEndian.PutUint64(word[:], p.element(d))
		copy(into, word[:])
		return
	}
	start, count, each := p.here(), 0, len(into)/max(shape[0], 1)
	p.list("[", "]", func() {
		if count++; count > shape[0] {
			p.failAt(start, "this list has more than the %d entries that its type gives", shape[0])
		}
		p.elements(d, shape[1:], into[(count-1)*each:][:each])
	})
	if count < shape[0] {
		p.failAt(start, "this list has %d entries, but its type gives %d", count, shape[0])
	}
}

// element returns the bits of one value.
func (p *parser) element(d tensor.DType) uint64 {
	start, text, width := p.here(), p.numeral(), 8*d.Size()
	var bits uint64
	var err error
	switch digits, isHex := strings.CutPrefix(text, "0x"); {
	case d == tensor.Bool:
		var truth bool
		if truth, err = strconv.ParseBool(text); truth {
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
