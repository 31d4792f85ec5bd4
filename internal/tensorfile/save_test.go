package tensorfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tlua/tlua/internal/atomicfile"
	"github.com/tlua/tlua/runtime/tensor"
)

var small = must(tensor.FromSlice([]uint8{1, 2}))

func contentsOf(path string) string { return string(must(os.ReadFile(path))) }

func TestRoundTrip(t *testing.T) {
	for _, name := range []string{"x.npy", "x.NPZ", "x.safetensors"} {
		var items []Item
		for _, d := range tensor.DTypes() {
			for _, shape := range []tensor.Shape{nil, {3}, {0, 2}, {2, 1, 3}} {
				x := tensor.New(tensor.Type{DType: d, Shape: shape})
				x.SetFloats([]float64{3, 0, -2.5, 100, 7, 1}[:shape.Size()])
				if tensor.NumPy.Name(d) != "" || name == "x.safetensors" {
					items = append(items, itemOf(`ö/"<.`+x.Type().String(), x))
				}
			}
		}
		perFile := len(items)
		if IsSingle(name) {
			perFile = 1
		}
		path := filepath.Join(t.TempDir(), name)
		for saved := range slices.Chunk(items, perFile) {
			must(0, Save(t.Context(), path, "", saved))
			tensors := must(load(name, contentsOf(path)))
			for _, item := range saved {
				if IsSingle(name) {
					item.Name = ""
				}
				got, want := tensors[item.Name], must(item.Tensor())
				same := got.Type().Equal(want.Type()) && slices.Equal(got.Floats(), want.Floats())
				if len(tensors) != len(saved) || !same {
					t.Errorf("%s: %v came back as %v, among %d", name, want, got, len(tensors))
				}
			}
		}
	}
}

func TestSavedBytes(t *testing.T) {
	const dict = "{'descr': '|u1', 'fortran_order': False, 'shape': (2,), }"
	const header = `{"a":{"dtype":"U8","shape":[2],"data_offsets":[2,4]},` +
		`"b":{"dtype":"I16","shape":[1],"data_offsets":[0,2]}}`
	items := []Item{itemOf("a", small), itemOf("b", must(tensor.FromSlice([]int16{-2})))}
	for i, f := range []fixture{
		{name: "x.npy", contents: npyVersion(1, dict+strings.Repeat(" ", 60)+"\n", "\x01\x02")},
		{name: "x.safetensors", contents: safetensors(header+"      ", "\xfe\xff\x01\x02")},
	} {
		path := filepath.Join(t.TempDir(), f.name)
		must(0, Save(t.Context(), path, "", items[:i+1]))
		if got := contentsOf(path); got != f.contents {
			t.Errorf("got %q, want %q", got, f.contents)
		}
	}
}

func TestFailedSaveLeavesTheOldFile(t *testing.T) {
	big := itemOf("a", must(tensor.FromSlice(make([]float64, 1<<12))))
	failing := Item{"b", small.Type(), func() (*tensor.Tensor, error) { return nil, errors.New("out of memory") }}
	bf16 := itemOf("w", tensor.New(tensor.Type{DType: tensor.BF16}))
	for _, test := range []struct {
		name, want string
		items      []Item
	}{
		{"x.txt", "must end in", []Item{big}},
		{"x.npy", "holds one tensor, got 2", []Item{big, failing}},
		{"x.npy", "NumPy has no bf16", []Item{bf16}},
		{"x.npy", "got f64[4096] in place of u8[2]", []Item{{"", small.Type(), big.Tensor}}},
		{"x.npz", `tensor "w": NumPy has no bf16`, []Item{failing, bf16}},
		{"x.npz", `tensor "b": out of memory`, []Item{big, failing}},
		{"x.npz", "no NUL", []Item{itemOf("a\x00b", small)}},
		{"x.safetensors", `tensor "b": out of memory`, []Item{big, failing}},
		{"x.safetensors", `two tensors are named "a"`, []Item{big, big}},
		{"x.safetensors", "must be UTF-8", []Item{itemOf("\xff", small)}},
		{"x.safetensors", "not __metadata__", []Item{itemOf("__metadata__", small)}},
	} {
		directory := t.TempDir()
		path := filepath.Join(directory, test.name)
		must(0, os.WriteFile(path, []byte("old"), 0o600))
		err := Save(t.Context(), path, "", test.items)
		if err == nil || !strings.HasPrefix(err.Error(), path) || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want an error with the path and %q", err, test.want)
		}
		if left := must(os.ReadDir(directory)); contentsOf(path) != "old" || len(left) != 1 {
			t.Errorf("%s: the directory has %v, and the file %.20q", test.want, left, contentsOf(path))
		}
	}
}

// What the path holds in the middle of a save is what a kill would leave.
func TestOldFileStaysWhileSaving(t *testing.T) {
	path, during := filepath.Join(t.TempDir(), "x.npz"), ""
	must(0, os.WriteFile(path, []byte("old"), 0o600))
	must(0, Save(t.Context(), path, "", []Item{
		itemOf("a", must(tensor.FromSlice(make([]float64, 1<<12)))),
		{"b", small.Type(), func() (*tensor.Tensor, error) { during = contentsOf(path); return small, nil }},
	}))
	if during != "old" {
		t.Errorf("the file held %.20q", during)
	}
}

func TestSaveNeedsAPlaceForAFile(t *testing.T) {
	directory := filepath.Join(t.TempDir(), "x.npy")
	must(0, os.Mkdir(directory, 0o700))
	items := []Item{itemOf("", small)}
	if err := Save(t.Context(), directory, "", items); !errors.Is(err, atomicfile.ErrNotRegular) {
		t.Errorf("over a directory: got %v", err)
	}
	missing := filepath.Join(directory, "missing", "x.npy")
	if err := Save(t.Context(), missing, "", items); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("in a missing directory: got %v", err)
	}
}

func TestSaveFollowsLinksAndKeepsPermissions(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs symbolic links and Unix permissions")
	}
	t.Chdir(t.TempDir())
	items := []Item{itemOf("", small)}
	must(0, os.MkdirAll("runs/7", 0o700))
	must(0, os.Symlink("runs/7", "latest"))
	must(0, os.Symlink("../target", "runs/7/x.npy"))
	must(0, Save(t.Context(), "latest/x.npy", "", items)) // The link still dangles.
	for _, mode := range []fs.FileMode{0o600, 0o666} {
		must(0, os.WriteFile("runs/target", []byte("old"), 0))
		must(0, os.Chmod("runs/target", mode))
		must(0, Save(t.Context(), "latest/x.npy", "", items))
		got := must(os.Lstat("runs/target")).Mode()
		if got != mode || !strings.HasPrefix(contentsOf("runs/target"), npyMagic) {
			t.Errorf("the target is %v, want %v, and holds %q", got, mode, contentsOf("runs/target"))
		}
	}
	must(0, os.Symlink("loop.npy", "loop.npy"))
	err := Save(t.Context(), "loop.npy", "", items)
	if err == nil || !strings.Contains(err.Error(), "symbolic links") {
		t.Errorf("a loop of links: got %v", err)
	}
}
