package tensorfile

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tlua/tlua/runtime/tensor"
)

const (
	metadataKey = "__metadata__"
	// A file starts with the length of its header, in this many bytes.
	prefixBytes = 8
	// The safetensors library has the same limit.
	maxSafetensorsHeader = 100_000_000
)

// description is what the header says of one tensor. Offsets count from the end of the header.
type description struct {
	DType   string  `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"`
}

func parseSafetensors(file *io.SectionReader) (*File, error) {
	prefix, err := readHeader(file, prefixBytes)
	if err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint64(prefix)
	if length > maxSafetensorsHeader {
		const problem = "it is not a safetensors file, or its header of %d bytes is past the limit of %d"
		return nil, fmt.Errorf(problem, length, maxSafetensorsHeader)
	}
	header, err := readHeader(file, int64(length))
	if err != nil {
		return nil, err
	}
	start := prefixBytes + int64(length)
	data := io.NewSectionReader(file, start, file.Size()-start)
	var entries []Entry
	var extents []extent
	unused := data.Size()
	metadata, err := eachDescription(header, func(name string, d description) error {
		t, err := d.validType(data.Size())
		if err != nil {
			return err
		}
		entry := Entry{Name: name, Type: t, open: streamsOf(data), offset: d.Offsets[0], streamStart: start}
		entries = append(entries, entry)
		extents = append(extents, extent{name, d.Offsets[0], d.Offsets[1]})
		unused -= int64(t.Bytes())
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := checkDisjoint(extents); err != nil {
		return nil, err
	}
	if unused != 0 {
		return nil, fmt.Errorf("%d bytes of the data belong to no tensor", unused)
	}
	structure, _ := metadata[structureKey].(string)
	return &File{Entries: entries, Structure: structure}, nil
}

// eachDescription walks the header key by key, since a map would hide a name that comes twice.
// It returns the metadata.
func eachDescription(header []byte, visit func(name string, d description) error) (map[string]any, error) {
	if !utf8.Valid(header) {
		return nil, errors.New("the header is not UTF-8")
	}
	if err := json.Unmarshal(header, &struct{}{}); err != nil {
		return nil, fmt.Errorf("the header is not a JSON object: %w", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(header))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return nil, errors.New("the header is not a JSON object")
	}
	var metadata any
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		name, _ := token.(string)
		if name == metadataKey {
			if err := decoder.Decode(&metadata); err != nil {
				return nil, err
			}
			continue
		}
		var d description
		if err := decoder.Decode(&d); err != nil {
			return nil, withTensorName(name, err)
		}
		if err := visit(name, d); err != nil {
			return nil, withTensorName(name, err)
		}
	}
	fields, _ := metadata.(map[string]any)
	return fields, nil
}

func (d description) validType(dataSize int64) (tensor.Type, error) {
	if d.DType == "" || d.Shape == nil || len(d.Offsets) != 2 {
		return tensor.Type{}, errors.New("it needs a dtype, a shape and two data_offsets")
	}
	dtype, ok := tensor.Safetensors.Lookup(strings.ToUpper(d.DType))
	if !ok {
		return tensor.Type{}, fmt.Errorf("dtype %.40q is not supported", d.DType)
	}
	t := tensor.Type{DType: dtype, Shape: d.Shape}
	start, end := d.Offsets[0], d.Offsets[1]
	if start < 0 || end < start {
		return t, fmt.Errorf("the offsets %d to %d are impossible", start, end)
	}
	if end > dataSize {
		return t, fmt.Errorf("the file is truncated or the header is wrong: "+
			"the offsets %d to %d reach past the %d bytes of data", start, end, dataSize)
	}
	return t, checkSize(t, end-start)
}

func checkSafetensors(item Item) error {
	if !utf8.ValidString(item.Name) || item.Name == metadataKey {
		return fmt.Errorf("a name must be UTF-8, and not %s", metadataKey)
	}
	return nil
}

func writeSafetensors(w io.Writer, structure string, items []Item) error {
	// With the widest elements first every tensor is aligned, for readers that map the file.
	widestFirst := func(a, b Item) int { return b.Type.DType.Size() - a.Type.DType.Size() }
	items = slices.SortedStableFunc(slices.Values(items), widestFirst)
	header, err := safetensorsHeader(structure, items)
	if err != nil {
		return err
	}
	prefix := binary.LittleEndian.AppendUint64(nil, uint64(len(header)))
	if _, err := w.Write(append(prefix, header...)); err != nil {
		return err
	}
	for _, item := range items {
		if err := item.writeData(w); err != nil {
			return err
		}
	}
	return nil
}

// safetensorsHeader describes items that are stored one after another.
func safetensorsHeader(structure string, items []Item) ([]byte, error) {
	fields := map[string]any{}
	if structure != "" {
		fields[metadataKey] = map[string]string{structureKey: structure}
	}
	var start int64
	for _, item := range items {
		end := start + int64(item.Type.Bytes())
		fields[item.Name] = description{
			DType:   tensor.Safetensors.Name(item.Type.DType),
			Shape:   append([]int{}, item.Type.Shape...), // A nil shape would be null.
			Offsets: []int64{start, end},
		}
		start = end
	}
	header, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	header = append(header, padding(len(header), prefixBytes)...)
	if len(header) > maxSafetensorsHeader {
		return nil, fmt.Errorf("the header takes %d bytes; the limit is %d", len(header), maxSafetensorsHeader)
	}
	return header, nil
}
