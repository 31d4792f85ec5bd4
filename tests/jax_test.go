package tests

import (
	"archive/zip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tlua/tlua"
)

func TestModulesFromJAX(t *testing.T) {
	archive, err := zip.OpenReader("testdata/jax/modules.zip")
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close() //nolint:errcheck // It is only read.
	folder := t.TempDir()
	if err := os.CopyFS(folder, archive); err != nil || len(archive.File) == 0 {
		t.Fatalf("unpacked %d files: %v", len(archive.File), err)
	}
	for _, file := range archive.File {
		name, ok := strings.CutSuffix(file.Name, ".mlir")
		if !ok {
			continue
		}
		t.Run(name, func(t *testing.T) {
			rt, err := tlua.New()
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = rt.Close() })
			const check = `assert(loadfile "testdata/jax/check.lua")(...)`
			if _, err := rt.Run(t.Context(), name, check, filepath.Join(folder, name)); err != nil {
				t.Error(err)
			}
		})
	}
}
