package tlua_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/runtime/tensor"
)

// withLostPages returns a matrix that is mapped from a file, which has since been emptied.
func withLostPages(t *testing.T) *tensor.Tensor {
	matrix := tensor.Type{DType: tensor.F32, Shape: tensor.Shape{1024, 1024}}
	file, err := os.Create(filepath.Join(t.TempDir(), "weights"))
	must(t, err)
	must(t, file.Truncate(int64(matrix.Bytes())))
	data, err := unix.Mmap(int(file.Fd()), 0, matrix.Bytes(), unix.PROT_READ, unix.MAP_PRIVATE)
	must(t, err)
	t.Cleanup(func() { must(t, unix.Munmap(data)) })
	must(t, file.Truncate(0))
	must(t, file.Close())
	x, err := tensor.FromSlice(data)
	must(t, err)
	return x.View(matrix, 0)
}

func TestLostPagesOfAMappedFileAreAnError(t *testing.T) {
	rt := open(t, tlua.WithThreads(4))
	must(t, rt.Set("w", withLostPages(t)))
	for source, want := range map[string]string{
		"return w:sum()":                    "mapped file was cut short",
		"return w:matmul(w)":                "mapped file was cut short",
		"return tl.ones{1, 1024}:matmul(w)": "mapped file was cut short",
		"return w:bytes()":                  "invalid memory address",
	} {
		if _, err := rt.Run(t.Context(), "test.lua", source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want %q", source, err, want)
		}
	}
	if sum := run(t, rt, "return tl.ones{1024, 1024}:sum():item()")[0]; sum != float64(1<<20) {
		t.Errorf("afterwards, a sum of 2^20 ones is %v", sum)
	}
}
