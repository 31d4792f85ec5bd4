package tensorfile

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/tlua/tlua/runtime/tensor"
)

// A limit on the size of files fails a write just as a full disk does.
func TestSaveWithoutRoom(t *testing.T) {
	var usual syscall.Rlimit
	must(0, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	for _, name := range []string{"x.npy", "x.npz", "x.safetensors"} {
		for _, size := range []int{200, 1 << 16} { // within the write buffer, and beyond it
			path := filepath.Join(t.TempDir(), name)
			must(0, os.WriteFile(path, []byte("old"), 0o600))
			x := must(tensor.FromSlice(make([]uint8, size)))
			// The limit starts once the file is open, because go test logs each open to a file of its own.
			err := Save(t.Context(), path, "", []Item{{"w", x.Type(), func() (*tensor.Tensor, error) {
				return x, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 150, Max: usual.Max})
			}}})
			must(0, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
			left := must(os.ReadDir(filepath.Dir(path)))
			if !errors.Is(err, syscall.EFBIG) || contentsOf(path) != "old" || len(left) != 1 {
				t.Errorf("%s of %d bytes: got %v, and the directory has %v", name, size, err, left)
			}
		}
	}
}
