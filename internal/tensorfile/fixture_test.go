package tensorfile

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"testing/fstest"

	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func encoded(order binary.ByteOrder, values any) string {
	return string(must(binary.Append(nil, order, values)))
}

func npyVersion(major byte, dict, data string) string {
	length := encoded(binary.LittleEndian, uint32(len(dict)))
	if major == 1 {
		length = length[:2]
	}
	return "\x93NUMPY" + string([]byte{major, 0}) + length + dict + data
}

func npy(descr, order, shape, data string) string {
	dict := fmt.Sprintf("{'descr': %s, 'fortran_order': %s, 'shape': %s, }  \n", descr, order, shape)
	return npyVersion(1, dict, data)
}

func safetensors(header, data string) string {
	return encoded(binary.LittleEndian, uint64(len(header))) + header + data
}

// npz zips pairs of a name and contents. tamper, unless nil, changes what the archive says of each.
func npz(method uint16, tamper func(*zip.FileHeader), pairs ...string) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for i := 0; i < len(pairs); i += 2 {
		data := []byte(pairs[i+1])
		header := &zip.FileHeader{
			Name: pairs[i], Method: method, CRC32: crc32.ChecksumIEEE(data), UncompressedSize64: uint64(len(data)),
		}
		if method == zip.Deflate {
			var packed bytes.Buffer
			w := must(flate.NewWriter(&packed, flate.BestSpeed))
			must(w.Write(data))
			must(0, w.Close())
			data = packed.Bytes()
		}
		header.CompressedSize64 = uint64(len(data))
		if tamper != nil {
			tamper(header)
		}
		must(must(archive.CreateRaw(header)).Write(data))
	}
	must(0, archive.Close())
	return out.String()
}

func open(name, contents string) (*File, error) {
	return Open(context.Background(), must(fstest.MapFS{name: {Data: []byte(contents)}}.Open(name)), name)
}

func whole(e Entry) mesh.Box { return mesh.Box{Start: make([]int, e.Type.Rank()), Shape: e.Type.Shape} }

func load(name, contents string) (map[string]*tensor.Tensor, error) {
	f, err := open(name, contents)
	if err != nil {
		return nil, err
	}
	tensors := map[string]*tensor.Tensor{}
	for _, e := range f.Entries {
		tensors[e.Name], err = e.Read(whole(e))
		if err != nil {
			return nil, err
		}
	}
	return tensors, nil
}

func itemOf(name string, x *tensor.Tensor) Item {
	return Item{name, x.Type(), func() (*tensor.Tensor, error) { return x, nil }}
}
