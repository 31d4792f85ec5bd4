// Command asm writes the assembly kernels and their Go declarations.
//
// It is an avo program. A kernel is described once, as calls on a generator, which hides
// the width of the vectors and the few places where the instruction sets differ. neon.go
// tells how x86 instructions become NEON's.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"go/format"
	"log"
	"os"
	"path/filepath"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/printer"
)

var targets = []target{
	{name: "avx512", lanes: 16, registers: 32, unroll: 4},
	{name: "avx2", lanes: 8, registers: 16, unroll: 2},
	{name: "neon", lanes: 4, registers: 30, unroll: 4}, // The translation keeps two more for itself.
}

func main() {
	dir := flag.String("dir", ".", "where to write the files")
	flag.Parse()
	for _, t := range targets {
		files, err := generate(t)
		for name, text := range files {
			err = errors.Join(err, os.WriteFile(filepath.Join(*dir, name), text, 0o644))
		}
		if err != nil {
			log.Fatalf("%s: %v", t.name, err)
		}
	}
}

// generate returns the contents of a target's files by name.
func generate(t target) (map[string][]byte, error) {
	g := &generator{Context: build.NewContext(), target: t}
	g.elementwise()
	g.typedKernels()
	g.divideWords()
	g.reductions()
	g.rowFolds()
	g.doubleFolds()
	g.totalKernels()
	g.columnKernels()
	g.conversions()
	g.moves()
	g.products()
	g.convKernels()
	g.linalgKernels()
	g.fftKernels()
	g.quantizedKernels()
	if g.err != nil {
		return nil, g.err
	}
	return g.print()
}

// print returns the assembly, and a Go file with its declarations and its table of kernels.
func (g *generator) print() (map[string][]byte, error) {
	file := &ir.File{Includes: []string{"textflag.h"}, Sections: append(g.functions, g.constantPool())}
	architecture := "_amd64"
	if g.isNEON() {
		architecture = "_arm64"
		file.Includes = append(file.Includes, "neon_arm64.h")
	}
	config := printer.Config{Name: "the program in _asm", Pkg: "kernel"}
	assembly, assemblyErr := printer.NewGoAsm(config).Print(file)
	stubs, stubsErr := printer.NewStubs(config).Print(file)
	table := fmt.Sprintf("var %s = level{\nname: %[1]q,\nlanes: %d,\n%s}\n", g.name, g.lanes, g.fields.String())
	source, sourceErr := format.Source(bytes.Join([][]byte{stubs, []byte(table)}, []byte("\n")))
	if err := errors.Join(assemblyErr, stubsErr, sourceErr); err != nil {
		return nil, err
	}
	return map[string][]byte{g.name + architecture + ".s": assembly, g.name + architecture + ".go": source}, nil
}
