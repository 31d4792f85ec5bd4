package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/reg"
)

// kernel emits a function, and enters it in the table under its name.
func (g *generator) kernel(name, signature string, body func()) {
	if function, ok := g.optionalFunction(name, signature, body); ok {
		fmt.Fprintf(&g.fields, "%s: %s,\n", name, function)
	}
}

// function emits a function that every target must have, and returns its Go name.
func (g *generator) function(name, signature string, body func()) string {
	name, err := g.compile(name, signature, body)
	g.err = errors.Join(g.err, err)
	return name
}

// optionalFunction emits a function that NEON may do without, by using the portable twin. A comment in its table then
// says why.
func (g *generator) optionalFunction(name, signature string, body func()) (goName string, ok bool) {
	if !g.isNEON() {
		return g.function(name, signature, body), true
	}
	name, err := g.compile(name, signature, body)
	if err != nil {
		fmt.Fprintf(&g.fields, "// %v\n", err)
	}
	return name, err == nil
}

// compile builds each function alone, so that an error names it and spoils no other.
func (g *generator) compile(name, signature string, body func()) (goName string, err error) {
	*g.Context = *build.NewContext() // Descriptions hold methods that are bound to this pointer.
	name += strings.ToUpper(g.name)
	g.labels = 0
	g.Function(name)
	g.Attributes(attr.NOSPLIT)
	g.Pragma("noescape")
	g.SignatureExpr("func" + signature)
	body()
	g.VZEROUPPER()
	g.RET()

	file, err := g.Result()
	if err == nil {
		err = g.allocateRegisters(file)
	}
	if err == nil && g.isNEON() {
		err = translateToNEON(file.Functions()[0])
	}
	if err != nil {
		return name, fmt.Errorf("%s: %w", name, err)
	}
	g.functions = append(g.functions, file.Sections...)
	return name, nil
}

// allocateRegisters holds avo to the target's registers. It would hand AVX-512's to an AVX2 kernel that ran out, and
// that would pass tests on a new processor.
func (t target) allocateRegisters(file *ir.File) error {
	if err := pass.Compile.Execute(file); err != nil {
		return err
	}
	for _, physical := range file.Functions()[0].Allocation {
		if physical.Kind() == reg.KindVector && int(physical.Index()) >= t.registers {
			return fmt.Errorf("it needs more than %d vector registers", t.registers)
		}
	}
	return nil
}
