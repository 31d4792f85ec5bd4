package tensorfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

const (
	npyMagic     = "\x93NUMPY"
	npyAlignment = 64
	maxNPYHeader = 1 << 16
)

// lengthBytesOf gives the size of the field that holds the length of the header, by the two bytes of the version.
var lengthBytesOf = map[string]int64{"\x01\x00": 2, "\x02\x00": 4, "\x03\x00": 4}

// npyKinds explains the first letter of codes that have no dtype.
var npyKinds = map[byte]string{
	'O': "pickled Python objects",
	'c': "complex numbers",
	'S': "strings",
	'U': "strings",
	'M': "dates",
	'm': "durations",
	'f': "extended floats",
	'V': "raw bytes, as bfloat16 and float8 are saved; use .safetensors for those",
}

// npyField matches one entry of the header, a Python dict. It stops at the start of a list.
var npyField = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^['"](\w+)['"]\s*:\s*('[^']*'|"[^"]*"|\w+|\([^()]*\)|\[)\s*,?\s*`)
})

func parseNPY(file *io.SectionReader) (*File, error) {
	e, err := parseArray(file, file.Size())
	e.open = streamsOf(file)
	return &File{Entries: []Entry{e}}, err
}

// parseArray reads the header of a .npy stream of the given size: a magic string, a version, a length, and a
// Python dict of that length.
func parseArray(r io.Reader, size int64) (Entry, error) {
	start, err := readHeader(r, int64(len(npyMagic))+2)
	if err != nil {
		return Entry{}, err
	}
	version, ok := strings.CutPrefix(string(start), npyMagic)
	if !ok {
		return Entry{}, fmt.Errorf("it is not a NumPy array: it starts with %q", start)
	}
	lengthBytes, ok := lengthBytesOf[version]
	if !ok {
		return Entry{}, fmt.Errorf("version %d.%d of the .npy format is unknown", version[0], version[1])
	}
	field, err := readHeader(r, lengthBytes)
	if err != nil {
		return Entry{}, err
	}
	length := int64(binary.LittleEndian.Uint32(append(field, 0, 0))) // Version 1 has only two bytes.
	if length > maxNPYHeader {
		return Entry{}, fmt.Errorf("the header claims %d bytes; the limit is %d", length, maxNPYHeader)
	}
	header, err := readHeader(r, length)
	if err != nil {
		return Entry{}, err
	}
	e, err := parseDict(strings.TrimSpace(string(header)))
	if err != nil {
		return Entry{}, err
	}
	e.offset = int64(len(start)) + lengthBytes + length
	return e, checkSize(e.Type, size-e.offset)
}

// parseDict reads a header such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
func parseDict(header string) (Entry, error) {
	fields, err := dictFields(header)
	if err != nil {
		return Entry{}, err
	}
	descr := strings.Trim(fields["descr"], `'"`)
	order := fields["fortran_order"]
	sizes, isTuple := strings.CutPrefix(fields["shape"], "(")
	hasOrder := order == "True" || order == "False"
	if len(fields) != 3 || fields["descr"] == "" || !hasOrder || !isTuple {
		return Entry{}, malformedDict(header)
	}
	dtype, err := parseDescr(descr)
	if err != nil {
		return Entry{}, err
	}
	shape, err := parseSizes(strings.TrimSuffix(sizes, ")"))
	t := tensor.Type{DType: dtype, Shape: shape}
	return Entry{Type: t, fortran: order == "True", bigEndian: strings.HasPrefix(descr, ">")}, err
}

// dictFields returns the text of each value, by its key.
func dictFields(header string) (map[string]string, error) {
	rest, isDict := strings.CutPrefix(header, "{")
	if !isDict {
		return nil, malformedDict(header)
	}
	fields := map[string]string{}
	for rest = strings.TrimSpace(rest); rest != "}"; {
		match := npyField().FindStringSubmatch(rest)
		if match == nil || fields[match[1]] != "" {
			return nil, malformedDict(header)
		}
		key, value := match[1], match[2]
		if key == "descr" && value == "[" {
			return nil, errors.New("structured dtypes are not supported; save each field as an array")
		}
		fields[key] = value
		rest = rest[len(match[0]):]
	}
	return fields, nil
}

func malformedDict(header string) error {
	return fmt.Errorf("the header is not a dict of descr, fortran_order and shape: %.200q", header)
}

func parseDescr(descr string) (tensor.DType, error) {
	code := strings.TrimLeft(descr, "<>|=")
	if code == "" {
		return 0, errors.New("the header gives no dtype")
	}
	if d, ok := tensor.NumPy.Lookup(code); ok {
		return d, nil
	}
	if kind, ok := npyKinds[code[0]]; ok {
		return 0, fmt.Errorf("dtype %.40q is not supported: it holds %s", descr, kind)
	}
	return 0, fmt.Errorf("dtype %.40q is unknown", descr)
}

// parseSizes reads the inside of a tuple. Python 2 put an L after each size.
func parseSizes(text string) (tensor.Shape, error) {
	shape := tensor.Shape{}
	for rest := strings.TrimSpace(text); rest != ""; rest = strings.TrimSpace(rest) {
		var field string
		field, rest, _ = strings.Cut(rest, ",")
		size, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(field), "L"))
		if err != nil {
			return nil, fmt.Errorf("the shape has an impossible size, %.40q", field)
		}
		shape = append(shape, size)
	}
	return shape, nil
}

func checkNPY(item Item) error {
	if tensor.NumPy.Name(item.Type.DType) == "" {
		return fmt.Errorf("NumPy has no %v; cast to f32, or save as .safetensors", item.Type.DType)
	}
	return nil
}

func writeNPY(w io.Writer, _ string, items []Item) error { return writeArray(w, items[0]) }

// writeArray writes version 1.0, whose header has room for any shape of ours.
func writeArray(w io.Writer, item Item) error {
	const version, lengthBytes = "\x01\x00", 2
	t := item.Type
	byteOrder := "<"
	if t.DType.Size() == 1 {
		byteOrder = "|"
	}
	sizes := strings.Join(list.Map(t.Shape, strconv.Itoa), ", ")
	if t.Rank() == 1 {
		sizes += ","
	}
	descr := byteOrder + tensor.NumPy.Name(t.DType)
	dict := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", descr, sizes)
	dict += padding(len(npyMagic+version)+lengthBytes+len(dict)+len("\n"), npyAlignment) + "\n"
	header := binary.LittleEndian.AppendUint16([]byte(npyMagic+version), uint16(len(dict)))
	if _, err := w.Write(append(header, dict...)); err != nil {
		return err
	}
	return item.writeData(w)
}

// padding returns the spaces that bring a length to a multiple of alignment.
func padding(length, alignment int) string {
	return strings.Repeat(" ", (alignment-length%alignment)%alignment)
}
