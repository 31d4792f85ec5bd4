package tensorfile

import (
	"archive/zip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// fixture is a file, and either what it holds or part of the error that it gives.
type fixture struct{ name, contents, want string }

var pair = npy("'|u1'", "False", "(2,)", "\x01\x02")

var valid = []fixture{
	{"plain.npy", npy("'<f4'", "False", "(2,)", encoded(binary.LittleEndian, []float32{1.5, -2})), "=f32[2][1.5 -2]"},
	{"UPPER.NPY", pair, "=u8[2][1 2]"},
	{"big.npy", npy("'>i8'", "False", "(2,)", encoded(binary.BigEndian, []int64{258, -3})), "=i64[2][258 -3]"},
	{"half.npy", npy("'>f2'", "False", "()", "\x3e\x00"), "=f16[][1.5]"},
	{"fortran.npy", npy("'|i1'", "True", "(2, 3)", "\x01\x04\x02\x05\x03\x06"), "=i8[2,3][1 2 3 4 5 6]"},
	{"empty.npy", npy("'<f8'", "True", "(0, 3)", ""), "=f64[0,3][]"},
	{"bool.npy", npy("'|b1'", "False", "(3,)", "\x00\x01\xfe"), "=bool[3][0 1 1]"},
	{"python2.npy", npy("'|u1'", "False", "(1L, 1L)", "\x07"), "=u8[1,1][7]"},
	{"two.npy", npyVersion(2, `{"shape":(1,),"fortran_order":False,"descr":"u2"}`, "\x01\x01"), "=u16[1][257]"},
	{"three.npy", npyVersion(3, "{'descr': '|u1', 'fortran_order': False, 'shape': ()}\n", "\x07"), "=u8[][7]"},
	{
		"stored.npz", npz(zip.Store, nil, "a/", "", "a/b.npy", pair, "größe.npy", pair),
		"a/b=u8[2][1 2]größe=u8[2][1 2]",
	},
	{"deflated.npz", npz(zip.Deflate, nil, "a.npy", pair), "a=u8[2][1 2]"},
	{"none.npz", npz(zip.Store, nil), ""},
	{"none.safetensors", safetensors("{}      ", ""), ""},
	{"mixed.safetensors", safetensors(mixedHeader, "\x09\xc0\x3f"), "a=bool[1][1]b=bf16[][1.5]c=f32[0,2][]"},
	{
		"float8.safetensors", safetensors(`{"w":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[0,2]}}`, "\x38\xfe"),
		"w=f8e4m3[2][1 -448]",
	},
}

const mixedHeader = `{"__metadata__":{"format":"pt"},
	"b":{"dtype":"BF16","shape":[],"data_offsets":[1,3]},
	"a":{"dtype":"BOOL","shape":[1],"data_offsets":[0,1]},
	"c":{"dtype":"F32","shape":[0,2],"data_offsets":[1,1]}} `

func damaged() []fixture {
	one := func(fields string) string { return safetensors(`{"w":{`+fields+`}}`, "12") }
	two := func(name, offsets string) string {
		const entry = `%q:{"dtype":"U8","shape":[2],"data_offsets":%s}`
		return safetensors(fmt.Sprintf("{"+entry+","+entry+"}", "w", "[0,2]", name, offsets), "1234")
	}
	// claiming holds 64 KiB that do not compress, while both of its headers agree on a larger size.
	claiming := func(method uint16, size uint64) string {
		noise := make([]byte, 64<<10)
		must(rand.NewChaCha8([32]byte{}).Read(noise))
		lie := func(h *zip.FileHeader) { h.UncompressedSize64 += size - uint64(len(noise)) }
		return npz(method, lie, "w.npy", npy("'|u1'", "False", fmt.Sprintf("(%d,)", size), string(noise)))
	}
	resize := func(by uint64) func(*zip.FileHeader) {
		return func(h *zip.FileHeader) { h.CompressedSize64 += by; h.UncompressedSize64 += by }
	}
	declareLess := func(h *zip.FileHeader) { h.UncompressedSize64-- }
	return []fixture{
		{"x.pt", pair, "must end in .npy, .npz or .safetensors"},
		{"x.npy", "version https://git-lfs", "not a NumPy array"},
		{"x.npy", npyVersion(4, "", ""), "version 4.0"},
		{"x.npy", "\x93NUMPY\x02\x00\xff\xff\xff\xff", "the limit is 65536"},
		{"x.npy", npyVersion(1, "{'descr': '|u1', 'shape': ()}", "1"), "not a dict"},
		{"x.npy", npy("'|u1'", "False, 'shape': ()", "()", "1"), "not a dict"},
		{"x.npy", npy("'|u1'", "None", "()", "1"), "not a dict"},
		{"x.npy", pair + "3", "takes 2 bytes, but there are 3"},
		{"x.npy", npy("'<f4'", "False", "(1000000, 1000000)", ""), "takes 4000000000000 bytes"},
		{"x.npy", npy("'<f4'", "False", "(4294967296, 4294967296)", ""), "2^59"},
		{"x.npy", npy("'<f4'", "False", "(99999999999999999999,)", ""), "impossible size"},
		{"x.npy", npy("'|u1'", "False", "(-1, -1)", "1"), "negative"},
		{"x.npy", npy("'|u1'", "False", "("+strings.Repeat("1,", 65)+")", "1"), "at most 64 axes"},
		{"x.npy", npy("''", "False", "()", "12"), "no dtype"},
		{"x.npy", npy("'|O'", "False", "()", ""), "objects"},
		{"x.npy", npy("'<c8'", "False", "()", ""), "complex"},
		{"x.npy", npy("'<U3'", "False", "()", ""), "strings"},
		{"x.npy", npy("'<V2'", "False", "()", ""), "bfloat16"},
		{"x.npy", npy("[('a', '<f4')]", "False", "()", ""), "structured"},
		{"x.npz", pair, "not a zip archive"},
		{"x.npz", npz(zip.Store, nil, "w.npy", pair, "w", pair), `two tensors are named "w"`},
		{"x.npz", npz(zip.Store, nil, "notes.txt", "some notes"), `"notes.txt": it is not a NumPy array`},
		{"x.npz", npz(12, nil, "w.npy", pair), "zip method 12"},
		{"x.npz", npz(zip.Store, func(h *zip.FileHeader) { h.Flags = 1 }, "w.npy", pair), "encrypted"},
		{"x.npz", npz(zip.Store, func(h *zip.FileHeader) { h.CRC32++ }, "w.npy", pair), "checksum"},
		{"x.npz", npz(zip.Store, resize(1<<30), "w.npy", pair), "past the end"},
		{"x.npz", npz(zip.Store, resize(50), "v.npy", pair, "w.npy", pair), "overlap"},
		{"x.npz", npz(zip.Deflate, declareLess, "w.npy", pair+"3"), "that the archive declares"},
		{"x.npz", claiming(zip.Store, 50<<20), "cannot hold"},
		{"x.npz", claiming(zip.Deflate, 1<<40), "cannot hold"},
		{"x.npz", claiming(zip.Deflate, 50<<20), "that the archive declares"},
		{"x.safetensors", "version https://git-lfs", "past the limit of 100000000"},
		{"x.safetensors", encoded(binary.LittleEndian, uint64(99e6)), "truncated"},
		{"x.safetensors", safetensors("null", ""), "not a JSON object"},
		{"x.safetensors", safetensors("{}{}", ""), "not a JSON object"},
		{"x.safetensors", safetensors("{\"\xff\":1}", ""), "not UTF-8"},
		{"x.safetensors", one(`"dtype":"U16","data_offsets":[0,2]`), "needs a dtype, a shape"},
		{"x.safetensors", one(`"dtype":"F8_E8M0","shape":[2],"data_offsets":[0,2]`), `"F8_E8M0" is not supported`},
		{"x.safetensors", one(`"dtype":"U8","shape":[-1,-2],"data_offsets":[0,2]`), "negative"},
		{"x.safetensors", one(`"dtype":"U8","shape":[2.5],"data_offsets":[0,2]`), "2.5"},
		{"x.safetensors", one(`"dtype":"U8","shape":[1000000000],"data_offsets":[0,2]`), "takes 1000000000 bytes"},
		{"x.safetensors", one(`"dtype":"U8","shape":[1000000000],"data_offsets":[0,1000000000]`), "reach past"},
		{"x.safetensors", one(`"dtype":"U8","shape":[2],"data_offsets":[-2,0]`), "impossible"},
		{"x.safetensors", one(`"dtype":"U8","shape":[1],"data_offsets":[1,2]`), "belong to no tensor"},
		{"x.safetensors", two("v", "[1,3]"), "overlap"},
		{"x.safetensors", two("w", "[2,4]"), `two tensors are named "w"`},
	}
}

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestValidFiles(t *testing.T) {
	for _, f := range valid {
		tensors, err := load(f.name, f.contents)
		got := ""
		for _, name := range slices.Sorted(maps.Keys(tensors)) {
			got += fmt.Sprintf("%s=%v%v", name, tensors[name].Type(), tensors[name].Floats())
		}
		if got != f.want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", f.name, got, err, f.want)
		}
	}
}

func TestDamagedFiles(t *testing.T) {
	for i, f := range damaged() {
		var err error
		bytes := allocatedBy(func() { _, err = load(f.name, f.contents) })
		if bytes > 1<<20 {
			t.Errorf("file %d (%s) took %d bytes", i, f.want, bytes)
		}
		if err == nil || !strings.HasPrefix(err.Error(), f.name+": ") || !strings.Contains(err.Error(), f.want) {
			t.Errorf("file %d: got %v, want an error with %s and %q", i, err, f.name, f.want)
		}
	}
}

func TestEveryTruncationIsRefusedAtOpen(t *testing.T) {
	for _, f := range valid {
		for length := range len(f.contents) {
			_, err := open(f.name, f.contents[:length])
			if err == nil || !strings.Contains(err.Error(), "truncated") {
				t.Errorf("%s cut to %d bytes: got %v", f.name, length, err)
			}
		}
	}
}

func TestFileThatShrinksAfterOpen(t *testing.T) {
	path := filepath.Join(t.TempDir(), "x.npy")
	must(0, os.WriteFile(path, []byte(pair), 0o600))
	file := must(os.Open(path))
	defer func() { must(0, file.Close()) }()
	e := must(Open(t.Context(), file, path)).Entries[0]
	must(0, os.Truncate(path, int64(len(pair)-1)))
	if _, err := e.Read(whole(e)); err == nil || !strings.Contains(err.Error(), "truncated") {
		t.Errorf("got %v", err)
	}
}

func TestReadsStopWithTheContext(t *testing.T) {
	for _, f := range counting(2, 3, 4) {
		ctx, cancel := context.WithCancel(t.Context())
		file := must(fstest.MapFS{f.name: {Data: []byte(f.contents)}}.Open(f.name))
		e := must(Open(ctx, file, f.name)).Entries[0]
		cancel()
		if _, err := e.Read(whole(e)); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", f.name, err)
		}
	}
}

// counting returns files of one i32 tensor, in which each element is its row-major position.
func counting(a, b, c int) []fixture {
	rows, columns := make([]int32, a*b*c), make([]int32, a*b*c)
	for i := range rows {
		x, y, z := i/(b*c), i/c%b, i%c
		rows[i] = int32(i)
		columns[(z*b+y)*a+x] = int32(i)
	}
	data, shape := encoded(binary.LittleEndian, rows), fmt.Sprintf("%d,%d,%d", a, b, c)
	plain := npy("'<i4'", "False", "("+shape+")", data)
	fortran := npy("'>i4'", "True", "("+shape+")", encoded(binary.BigEndian, columns))
	header := fmt.Sprintf(`{"w":{"dtype":"I32","shape":[%s],"data_offsets":[0,%d]}}`, shape, len(data))
	return []fixture{
		{name: "plain.npy", contents: plain},
		{name: "fortran.npy", contents: fortran},
		{name: "stored.npz", contents: npz(zip.Store, nil, "w.npy", plain)},
		{name: "deflated.npz", contents: npz(zip.Deflate, nil, "w.npy", fortran)},
		{name: "w.safetensors", contents: safetensors(header, data)},
	}
}

func TestBlocks(t *testing.T) {
	shape, r := []int{4, 3, 700}, rand.New(rand.NewPCG(1, 2))
	for _, f := range counting(shape[0], shape[1], shape[2]) {
		e := must(open(f.name, f.contents)).Entries[0]
		for range 200 {
			var box mesh.Box
			for _, size := range shape {
				start := r.IntN(2) * r.IntN(size)
				lengths := []int{1, size - start, r.IntN(size - start)}
				box.Start = append(box.Start, start)
				box.Shape = append(box.Shape, lengths[r.IntN(len(lengths))])
			}
			x := must(e.Read(box))
			if !slices.Equal(x.Shape(), box.Shape) {
				t.Fatalf("%s: block %v has shape %v", f.name, box, x.Shape())
			}
			for at, got := range tensor.Data[int32](x) {
				i, j, k := at/box.Shape[2]/box.Shape[1], at/box.Shape[2]%box.Shape[1], at%box.Shape[2]
				want := ((box.Start[0]+i)*shape[1]+box.Start[1]+j)*shape[2] + box.Start[2] + k
				if int(got) != want {
					t.Fatalf("%s: element %d of block %v is %d, want %d", f.name, at, box, got, want)
				}
			}
		}
		outside := []mesh.Box{{}, {Start: []int{1, 0, 0}, Shape: shape}, {Start: []int{-1, 0, 0}, Shape: shape}}
		for _, box := range outside {
			if _, err := e.Read(box); err == nil {
				t.Errorf("%s: block %v was read", f.name, box)
			}
		}
	}
}

func TestABlockTakesOnlyItsOwnMemory(t *testing.T) {
	for _, f := range counting(64, 64, 256) {
		e := must(open(f.name, f.contents)).Entries[0]
		box := mesh.Box{Start: []int{0, 60, 0}, Shape: []int{64, 2, 256}}
		if bytes := allocatedBy(func() { must(e.Read(box)) }); bytes > uint64(e.Type.Bytes()/2) {
			t.Errorf("%s: a 32nd of %d bytes took %d", f.name, e.Type.Bytes(), bytes)
		}
	}
}

// fuzz checks that any contents give either an error that names the file, or tensors that it could hold.
func fuzz(f *testing.F, name string) {
	for _, seed := range slices.Concat(valid, damaged()) {
		if filepath.Ext(seed.name) == filepath.Ext(name) && len(seed.contents) < 1<<10 {
			f.Add(seed.contents)
		}
	}
	f.Fuzz(func(t *testing.T, contents string) {
		tensors, err := load(name, contents)
		if err != nil && !strings.HasPrefix(err.Error(), name+": ") {
			t.Errorf("the error does not name the file: %v", err)
		}
		room := len(contents)
		if filepath.Ext(name) == ".npz" {
			room *= maxDeflateRatio
		}
		for _, x := range tensors {
			room -= x.Type().Bytes()
			if room < 0 {
				t.Errorf("%v came from %d bytes", x.Type(), len(contents))
			}
		}
	})
}

func FuzzNPY(f *testing.F)         { fuzz(f, "x.npy") }
func FuzzNPZ(f *testing.F)         { fuzz(f, "x.npz") }
func FuzzSafetensors(f *testing.F) { fuzz(f, "x.safetensors") }
