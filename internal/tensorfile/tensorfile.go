// Package tensorfile reads and writes tensors as .npy, .npz and .safetensors files.
//
// A header is believed only as far as the file bears it out: no tensor is allocated before its
// bytes are known to be there. Every error starts with the name of the file.
package tensorfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/atomicfile"
	"github.com/tlua/tlua/runtime/tensor"
)

type format struct {
	// single marks a format that holds one tensor, with no name.
	single bool
	// mappable marks a format that stores elements as tensors hold them.
	mappable bool
	parse    func(file *io.SectionReader) (*File, error)
	// check refuses an item that the format cannot hold.
	check func(item Item) error
	write func(w io.Writer, structure string, items []Item) error
}

var formats = map[string]format{
	".npy":         {parse: parseNPY, check: checkNPY, write: writeNPY, single: true},
	".npz":         {parse: parseNPZ, check: checkNPZ, write: writeNPZ},
	".safetensors": {parse: parseSafetensors, check: checkSafetensors, write: writeSafetensors, mappable: true},
}

func formatOf(name string) (format, error) {
	f, ok := formats[strings.ToLower(filepath.Ext(name))]
	if !ok {
		return f, errors.New("the name must end in .npy, .npz or .safetensors")
	}
	return f, nil
}

// IsSingle reports whether a file of this name holds one unnamed tensor.
func IsSingle(name string) bool {
	f, err := formatOf(name)
	return err == nil && f.single
}

// File is an open file whose headers are valid.
type File struct {
	// Entries lists the tensors, in the order in which the file names them.
	Entries []Entry
	// Structure is the text that [Save] was given. It is "" in the files of other programs.
	Structure string
}

// structureKey names the structure among what else a file says about itself.
const structureKey = "tlua.structure"

// Open reads the headers of a file, whose name chooses the format. The file must implement
// [io.ReaderAt]. The caller closes it, after the last [Entry.Read]. The context stops those reads too.
func Open(ctx context.Context, file fs.File, name string) (_ *File, err error) {
	defer prefixFileName(name, &err)
	f, err := formatOf(name)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, atomicfile.ErrNotRegular
	}
	at, ok := file.(io.ReaderAt)
	if !ok {
		return nil, errors.New("its file system cannot read at an offset")
	}
	var mapped *mappedFile
	if f.mappable {
		mapped = newMappedFile(file)
	}
	parsed, err := f.parse(io.NewSectionReader(cancellable{ctx, at}, 0, info.Size()))
	if err != nil {
		return nil, err
	}
	seen := nameSet{}
	for i, entry := range parsed.Entries {
		if err := seen.add(entry.Name); err != nil {
			return nil, err
		}
		parsed.Entries[i].file = name
		parsed.Entries[i].ctx = ctx
		parsed.Entries[i].mapped = mapped
	}
	return parsed, nil
}

// cancellable reads in pieces, so that even one large tensor stops soon after its context is done.
type cancellable struct {
	ctx  context.Context
	file io.ReaderAt
}

func (c cancellable) ReadAt(data []byte, offset int64) (read int, err error) {
	const pieceBytes = 4 << 20
	for piece := range slices.Chunk(data, pieceBytes) {
		if err := c.ctx.Err(); err != nil {
			return read, err
		}
		n, err := c.file.ReadAt(piece, offset+int64(read))
		read += n
		if err != nil {
			return read, err
		}
	}
	return read, nil
}

// Item is a tensor to be saved.
type Item struct {
	// Name is ignored by a format that holds one tensor.
	Name string
	Type tensor.Type
	// Tensor is called once, when the item before has been written.
	Tensor func() (*tensor.Tensor, error)
}

// Save writes items in the format that the path's extension names. Whatever goes wrong, the path
// holds either its old contents or all of the new. An existing file keeps its owner and its
// permissions, and a symbolic link is followed.
//
// The structure is UTF-8 text that says how the items nest, or "". It goes where other programs pass
// over it.
func Save(ctx context.Context, path, structure string, items []Item) (err error) {
	defer prefixFileName(path, &err)
	f, err := formatOf(path)
	if err != nil {
		return err
	}
	if f.single && len(items) != 1 {
		return fmt.Errorf("the format holds one tensor, got %d; use .npz or .safetensors", len(items))
	}
	seen := nameSet{}
	for _, item := range items {
		if err := seen.add(item.Name); err != nil {
			return err
		}
		if err := f.check(item); err != nil {
			return withTensorName(item.Name, err)
		}
	}
	return atomicfile.Replace(ctx, path, func(w io.Writer) error { return f.write(w, structure, items) })
}

// writeData fetches the tensor and writes its elements.
func (item Item) writeData(w io.Writer) error {
	x, err := item.Tensor()
	if err != nil {
		return withTensorName(item.Name, err)
	}
	if !x.Type().Equal(item.Type) {
		return withTensorName(item.Name, fmt.Errorf("got %v in place of %v", x.Type(), item.Type))
	}
	_, err = w.Write(tensor.Data[byte](x))
	return err
}

func prefixFileName(name string, err *error) {
	if *err != nil {
		*err = fmt.Errorf("%s: %w", name, *err)
	}
}

func withTensorName(name string, err error) error {
	if name == "" {
		return err
	}
	return fmt.Errorf("tensor %.200q: %w", name, err)
}

type nameSet map[string]bool

func (seen nameSet) add(name string) error {
	if seen[name] {
		return fmt.Errorf("two tensors are named %.200q", name)
	}
	seen[name] = true
	return nil
}

// extent is where the bytes of a tensor lie.
type extent struct {
	name       string
	start, end int64
}

// checkDisjoint sorts extents, and reports two that share a byte.
func checkDisjoint(extents []extent) error {
	slices.SortFunc(extents, func(a, b extent) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.end, b.end))
	})
	for i := 1; i < len(extents); i++ {
		before := extents[i-1]
		if extents[i].start < before.end {
			return fmt.Errorf("tensors %.200q and %.200q overlap", before.name, extents[i].name)
		}
	}
	return nil
}

// readHeader reads the next size bytes, and takes memory only as they arrive.
func readHeader(r io.Reader, size int64) ([]byte, error) {
	header, err := io.ReadAll(io.LimitReader(r, size))
	if err == nil && int64(len(header)) < size {
		err = errors.New("the file is truncated: it ends inside the header")
	}
	return header, err
}

// checkSize reports a shape that is impossible, or that the bytes at hand do not match.
func checkSize(t tensor.Type, size int64) error {
	if err := t.Shape.Check(); err != nil {
		return err
	}
	if int64(t.Bytes()) != size {
		const problem = "the data is truncated or the header is wrong: %v takes %d bytes, but there are %d"
		return fmt.Errorf(problem, t, t.Bytes(), size)
	}
	return nil
}
