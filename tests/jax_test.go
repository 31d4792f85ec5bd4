package tests

import (
	"archive/zip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestModulesFromJAX(t *testing.T) {
	archive, err := zip.OpenReader("testdata/jax/modules.zip")
	must(t, err)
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
			run(t, open(t), `assert(loadfile "testdata/jax/check.lua")(...)`, filepath.Join(folder, name))
		})
	}
}
