package bindings

import (
	"io"
	"strings"

	"github.com/tlua/tlua/runtime/client"
)

func (m *Module) openStableHLO() {
	m.define(functions{
		"stablehlo.parse": func(c call) int {
			return c.readModule("(module)", strings.NewReader(c.arg(1, "text").text()))
		},
		"stablehlo.load": func(c call) int {
			name := c.arg(1, "path").text()
			file := c.open(name)
			defer file.Close() //nolint:errcheck // It is only read.
			return c.readModule(name, file)
		},
	})
}

func (c call) readModule(name string, text io.Reader) int {
	option := c.arg(2, "options").options("entry", "mesh")
	comp, err := c.client.ReadStableHLOWith(c.context(), name, text, client.ReadOptions{
		Entry:  or(option("entry"), input.text, ""),
		Resize: or(option("mesh"), input.mesh, nil),
	})
	c.check(err)
	return c.push(&computation{Computation: comp, results: loneTensors(len(comp.Names.Results))})
}
