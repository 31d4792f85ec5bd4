// Command asm writes the assembly kernels and their Go declarations.
//
// It is an avo program. A kernel is described once, as calls on a generator, which hides
// the width of the vectors and the few places where AVX2 and AVX-512 differ.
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
	"regexp"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
)

var targets = []target{
	{name: "avx512", lanes: 16, registers: 32, unroll: 4},
	{name: "avx2", lanes: 8, registers: 16, unroll: 2},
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

// upperRegister matches the registers that only AVX-512 has. Avo would hand
// them to an AVX2 kernel that ran out, and that would pass tests on a new processor.
var upperRegister = regexp.MustCompile(`\b[XY](1[6-9]|[23]\d)\b`)

// compile allocates registers one function at a time, so that an error can name it.
func compile(t target, file *ir.File) (err error) {
	for _, f := range file.Functions() {
		alone := &ir.File{Sections: []ir.Section{f}}
		if failure := pass.Compile.Execute(alone); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", f.Name, failure))
			continue
		}
		assembly, _ := printer.NewGoAsm(printer.Config{}).Print(alone) // The whole file's error is reported.
		if !t.isAVX512() && upperRegister.Match(assembly) {
			err = errors.Join(err, fmt.Errorf("%s needs more than %d vector registers", f.Name, t.registers))
		}
	}
	return errors.Join(err, pass.IncludeTextFlagHeader(file))
}

// generate returns the contents of a target's files by name.
func generate(t target) (map[string][]byte, error) {
	g := &generator{Context: build.NewContext(), target: t}
	g.elementwise()
	g.typedKernels()
	g.reductions()
	g.columnKernels()
	g.conversions()
	g.moves()
	g.products()
	g.quantizedKernels()
	g.emitConstants()

	file, err := g.Result()
	if err != nil {
		return nil, err
	}
	if err := compile(t, file); err != nil {
		return nil, err
	}
	config := printer.Config{Name: "the program in _asm", Pkg: "kernel"}
	assembly, assemblyErr := printer.NewGoAsm(config).Print(file)
	stubs, stubsErr := printer.NewStubs(config).Print(file)
	table := fmt.Sprintf("var %s = level{\nname: %[1]q,\nlanes: %d,\n%s}\n", t.name, t.lanes, g.fields.String())
	source, sourceErr := format.Source(bytes.Join([][]byte{stubs, []byte(table)}, []byte("\n")))
	if err := errors.Join(assemblyErr, stubsErr, sourceErr); err != nil {
		return nil, err
	}
	return map[string][]byte{t.name + "_amd64.s": assembly, t.name + "_amd64.go": source}, nil
}
