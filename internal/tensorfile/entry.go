package tensorfile

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Entry is a tensor in a file.
type Entry struct {
	// Name is "" in a .npy file.
	Name string
	Type tensor.Type

	ctx  context.Context
	file string
	// open returns a new stream, in which the elements start at offset.
	open               func() (io.Reader, error)
	offset             int64
	bigEndian, fortran bool
	// mapped, unless nil, is the file, in which the stream starts at streamStart.
	mapped      *mappedFile
	streamStart int64
}

// minMappedBytes is a size below which a tensor is not worth a mapping of its own.
const minMappedBytes = 64 << 10

// Map is [Entry.Read], except that a large block that is contiguous in a safetensors file may be used where it lies,
// in the system's cache. Its values stay the same whatever becomes of the file.
func (e Entry) Map(box mesh.Box) (*tensor.Tensor, error) {
	t := tensor.Type{DType: e.Type.DType, Shape: slices.Clone(box.Shape)}
	needsNormalising := t.DType == tensor.Bool
	if e.mapped == nil || needsNormalising || !fits(box, e.Type.Shape) || t.Bytes() < minMappedBytes {
		return e.Read(box)
	}
	from := strided.RowMajor(e.Type.Shape).At(box.Start)
	start := e.streamStart + e.offset + int64(from.Offset*t.DType.Size())
	isWholeRows, isAligned := slices.Equal(box.Shape[1:], e.Type.Shape[1:]), start%int64(t.DType.Size()) == 0
	if !isWholeRows || !isAligned {
		return e.Read(box)
	}
	data := e.mapped.bytes(start, t.Bytes())
	if data == nil {
		return e.Read(box)
	}
	x, err := tensor.FromSlice(data)
	return x.View(t, 0), err
}

// streamsOf opens a stretch of a file any number of times.
func streamsOf(section *io.SectionReader) func() (io.Reader, error) {
	return func() (io.Reader, error) { return io.NewSectionReader(section.Outer()), nil }
}

// Read returns one block of the tensor, and takes memory for that block only. Several goroutines
// may call it at once.
func (e Entry) Read(box mesh.Box) (_ *tensor.Tensor, err error) {
	defer prefixFileName(e.file, &err)
	x, err := e.read(box)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the data is truncated")
	}
	if err != nil {
		return nil, withTensorName(e.Name, err)
	}
	return x, nil
}

func (e Entry) read(box mesh.Box) (*tensor.Tensor, error) {
	if !fits(box, e.Type.Shape) {
		return nil, fmt.Errorf("a block %v at %v does not fit in %v", box.Shape, tensor.Shape(box.Start), e.Type)
	}
	stream, err := e.open()
	if err != nil {
		return nil, err
	}
	// A tensor in Fortran order is its transpose in row-major order.
	axes := list.Range(0, e.Type.Rank())
	if e.fortran {
		slices.Reverse(axes)
	}
	x := tensor.New(tensor.Type{DType: e.Type.DType, Shape: list.Pick(box.Shape, axes)})
	from := strided.RowMajor(list.Pick(e.Type.Shape, axes)).At(list.Pick(box.Start, axes))
	elements := &cursor{stream: stream, buffer: bufio.NewReader(stream), position: -e.offset}
	if err := gather(x, elements, from); err != nil {
		return nil, err
	}
	e.normalise(tensor.Data[byte](x))
	if !e.fortran {
		return x, nil
	}
	y := tensor.New(tensor.Type{DType: x.DType(), Shape: slices.Clone(box.Shape)})
	return y, limit.Run(e.ctx, nil, func(guard *limit.Guard) error {
		strided.Copy(guard, y, strided.RowMajor(box.Shape), x, strided.RowMajor(x.Shape()).Permute(axes), box.Shape)
		return nil
	})
}

func fits(box mesh.Box, shape tensor.Shape) bool {
	if len(box.Start) != len(shape) || len(box.Shape) != len(shape) {
		return false
	}
	for axis, size := range shape {
		if box.Start[axis] < 0 || box.Shape[axis] < 0 || box.Shape[axis] > size-box.Start[axis] {
			return false
		}
	}
	return true
}

// gather fills x with the elements that a view picks, one contiguous run at a time. Columns 1 and 2 of a stored
// [3,4] are three runs of two elements, at 1, 5 and 9.
func gather(x *tensor.Tensor, c *cursor, from strided.View) (err error) {
	shape, views := strided.Coalesce(x.Shape(), from)
	data, size := tensor.Data[byte](x), x.DType().Size()
	if len(data) == 0 {
		return nil
	}
	run := size
	last := len(shape) - 1
	if views[0].Strides[last] == 1 {
		run *= shape[last]
		shape = shape[:last]
	}
	strided.Each(shape, views, func(at []int) {
		if err == nil {
			err = c.readAt(data[:run], int64(at[0]*size))
			data = data[run:]
		}
	})
	return err
}

// normalise brings elements to the form that tensors hold: little-endian, and bools 0 or 1.
func (e Entry) normalise(data []byte) {
	if e.Type.DType == tensor.Bool {
		for i, b := range data {
			data[i] = min(b, 1)
		}
	} else if e.bigEndian {
		for element := range slices.Chunk(data, e.Type.DType.Size()) {
			slices.Reverse(element)
		}
	}
}

// cursor reads a stream at ascending offsets, which is all that a compressed one allows.
type cursor struct {
	stream io.Reader
	buffer *bufio.Reader
	// position counts from the first element, so it is negative within a header.
	position int64
}

func (c *cursor) readAt(p []byte, offset int64) (err error) {
	gap := offset - c.position
	buffered := int64(c.buffer.Buffered())
	if seeker, ok := c.stream.(io.Seeker); ok && gap > buffered {
		_, err = seeker.Seek(gap-buffered, io.SeekCurrent)
		c.buffer.Reset(c.stream)
	} else {
		_, err = c.buffer.Discard(int(gap))
	}
	if err == nil {
		_, err = io.ReadFull(c.buffer, p)
	}
	c.position = offset + int64(len(p))
	return err
}
