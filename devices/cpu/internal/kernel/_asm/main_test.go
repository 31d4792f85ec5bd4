package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/mmcloughlin/avo/build"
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
	g := &generator{Context: build.NewContext(), target: target{name: "avx2", lanes: 8, registers: 16, unroll: 32}}
	g.mapping("add", "x y", "", binary(g.add))
	if g.err == nil {
		t.Error("an AVX2 kernel with 32 live vectors was accepted")
	}
}

func TestAKernelWithoutANEONFormIsLeftOut(t *testing.T) {
	g := &generator{Context: build.NewContext(), target: targets[len(targets)-1]}
	g.mapping("first", "x", "", func(v []value) value { return g.apply(withImmediate(g.VPSHUFD, 0), v[0]) })
	g.mapping("add", "x y", "", binary(g.add))
	const want = "// firstNEON: VPSHUFD has no NEON form\nadd: addNEON,\n"
	if got := g.fields.String(); g.err != nil || got != want || len(g.functions) != 1 {
		t.Errorf("the table is %q, with %d functions and the error %v", got, len(g.functions), g.err)
	}
}
