package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	for _, target := range targets {
		files, err := generate(target)
		if err != nil {
			t.Fatal(err)
		}
		for name, want := range files {
			if got, err := os.ReadFile(filepath.Join("..", name)); err != nil || !bytes.Equal(got, want) {
				t.Errorf("%s is out of date: run go generate (read error: %v)", name, err)
			}
		}
	}
}

func TestRunningOutOfRegistersIsAnError(t *testing.T) {
	if _, err := generate(target{name: "avx2", lanes: 8, registers: 16, unroll: 4}); err == nil {
		t.Error("an AVX2 target unrolled four times was accepted")
	}
}
