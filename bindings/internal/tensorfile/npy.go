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

// npyKinds explains the first letter of codes that have no dtype.
var npyKinds = map[byte]string{
	'O': "pickled Python objects", 'c': "complex numbers", 'S': "strings", 'U': "strings", 'M': "dates",
	'm': "durations", 'f': "extended floats", 'V': "raw bytes, as bfloat16 and float8 are saved; use .safetensors for those",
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

// parseArray reads the header of a .npy stream of the given size.
func parseArray(r io.Reader, size int64) (Entry, error) {
	start, err := readHeader(r, int64(len(npyMagic))+2)
	if err != nil {
		return Entry{}, err
	}
	version, ok := strings.CutPrefix(string(start), npyMagic)
	if !ok {
		return Entry{}, fmt.Errorf("it is not a NumPy array: it starts with %q", start)
	}
	width, ok := map[string]int64{"\x01\x00": 2, "\x02\x00": 4, "\x03\x00": 4}[version]
	if !ok {
		return Entry{}, fmt.Errorf("version %d.%d of the .npy format is unknown", version[0], version[1])
	}
	field, err := readHeader(r, width)
	if err != nil {
		return Entry{}, err
	}
	length := int64(binary.LittleEndian.Uint32(append(field, 0, 0)))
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
	e.offset = int64(len(start)) + width + length
	return e, checkSize(e.Type, size-e.offset)
}

func parseDict(header string) (e Entry, err error) {
	malformed := fmt.Errorf("the header is not a dict of descr, fortran_order and shape: %.200q", header)
	rest, opened := strings.CutPrefix(header, "{")
	fields := map[string]string{}
	for rest = strings.TrimSpace(rest); rest != "}"; {
		match := npyField().FindStringSubmatch(rest)
		if match == nil || fields[match[1]] != "" {
			return e, malformed
		}
		if match[1] == "descr" && match[2] == "[" {
			return e, errors.New("structured dtypes are not supported; save each field as an array")
		}
		fields[match[1]], rest = match[2], rest[len(match[0]):]
	}
	descr, order := fields["descr"], fields["fortran_order"]
	sizes, isTuple := strings.CutPrefix(fields["shape"], "(")
	if !opened || len(fields) != 3 || descr == "" || !isTuple || order != "True" && order != "False" {
		return e, malformed
	}
	descr = strings.Trim(descr, `'"`)
	e.fortran, e.bigEndian = order == "True", strings.HasPrefix(descr, ">")
	if e.Type.DType, err = parseDescr(descr); err != nil {
		return e, err
	}
	e.Type.Shape, err = parseSizes(strings.TrimSuffix(sizes, ")"))
	return e, err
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
	t, order := item.Type, "<"
	if t.DType.Size() == 1 {
		order = "|"
	}
	sizes := strings.Join(list.Map(t.Shape, strconv.Itoa), ", ")
	if t.Rank() == 1 {
		sizes += ","
	}
	dict := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }", order, tensor.NumPy.Name(t.DType), sizes)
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
