//go:build amd64 || arm64

package tensorfile

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func saveFilled(t *testing.T, path string, value float32) []float32 {
	values := slices.Repeat([]float32{value}, 3*minMappedBytes+5)
	x, _ := tensor.FromSlice(values)
	item := Item{Name: "x", Type: x.Type(), Tensor: func() (*tensor.Tensor, error) { return x, nil }}
	if err := Save(t.Context(), path, "", []Item{item}); err != nil {
		t.Fatal(err)
	}
	return values
}

// mapFirst returns only the elements, so that nothing but a slice keeps them alive.
func mapFirst(t *testing.T, path string) []float32 {
	handle, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer handle.Close() //nolint:errcheck // It is only read.
	file, err := Open(t.Context(), handle, path)
	if err != nil {
		t.Fatal(err)
	}
	entry := file.Entries[0]
	x, err := entry.Map(mesh.Box{Start: []int{0}, Shape: entry.Type.Shape})
	if err != nil {
		t.Fatal(err)
	}
	return tensor.Data[float32](x)
}

func isMapped(t *testing.T, path string) bool {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		t.Fatal(err)
	}
	return strings.Contains(string(maps), path)
}

// leasablePath skips the test where the file system grants no leases, since nothing is mapped there.
func leasablePath(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "x.safetensors")
	saveFilled(t, path, 0)
	handle, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer handle.Close() //nolint:errcheck // It is only read.
	if _, err := unix.FcntlInt(handle.Fd(), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		t.Skip("no lease: ", err)
	}
	return path
}

func TestAMappedTensorOutlivesChangesToItsFile(t *testing.T) {
	for name, change := range map[string]func(t *testing.T, path string) error{
		"truncated":   func(_ *testing.T, path string) error { return os.Truncate(path, 10) },
		"overwritten": func(_ *testing.T, path string) error { return os.WriteFile(path, make([]byte, 1e6), 0) },
		"removed":     func(_ *testing.T, path string) error { return os.Remove(path) },
		"saved over":  func(t *testing.T, path string) error { saveFilled(t, path, 2); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			path := leasablePath(t)
			want := saveFilled(t, path, 1.5)
			got := mapFirst(t, path)
			runtime.GC()
			if !isMapped(t, path) {
				t.Fatal("the file was copied")
			}
			changed := make(chan error)
			go func() { changed <- change(t, path) }()
			for done := false; !done; {
				select {
				case err := <-changed:
					if err != nil {
						t.Fatal(err)
					}
					done = true
				default:
				}
				if !slices.Equal(got, want) {
					t.Fatal("the values changed")
				}
			}
		})
	}
}

func TestAFileThatIsOpenForWritingIsCopied(t *testing.T) {
	path := leasablePath(t)
	want := saveFilled(t, path, 1.5)
	writer, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close() //nolint:errcheck // Nothing is written.
	got := mapFirst(t, path)
	if err := writer.Truncate(0); err != nil || !slices.Equal(got, want) {
		t.Errorf("the values changed, or: %v", err)
	}
}

func TestAMappingEndsWithItsLastUse(t *testing.T) {
	path := leasablePath(t)
	mapFirst(t, path)
	for deadline := time.Now().Add(time.Minute); isMapped(t, path); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the file is still mapped")
		}
		runtime.GC()
	}
}
