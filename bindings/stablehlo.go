package bindings

import (
	"io"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func (m *Module) openStableHLO() {
	m.define(functions{
		"stablehlo.parse": func(c call) int { return c.readModule("(module)", strings.NewReader(c.arg(1, "text").text())) },
		"stablehlo.load": func(c call) int {
			name := c.arg(1, "path").text()
			file := c.open(name)
			defer file.Close() //nolint:errcheck // It is only read.
			return c.readModule(name, file)
		},
	})
}

func (c call) readModule(name string, source io.Reader) int {
	option := c.arg(2, "options").options("entry", "mesh")
	options := client.ReadOptions{Entry: or(option("entry"), input.text, ""), Resize: or(option("mesh"), meshSizes, nil)}
	comp, names, err := c.client.ReadStableHLOWith(c.context(), name, source, options)
	c.check(err)
	// Each result is a lone tensor, for which any will stand.
	anyTensor, err := client.Abstract(tensor.Type{}, nil)
	c.check(err)
	results := c.gather(slices.Repeat([]lua.LValue{c.toLua(anyTensor)}, len(names.Results))...)
	return c.push(&computation{Computation: comp, results: results, names: names})
}

// meshSizes takes a mesh, or one written like "dp=8,tp=8".
func meshSizes(in input) *mesh.Mesh {
	if in.value.Type() != lua.LTString {
		return as[*mesh.Mesh](in)
	}
	sizes, err := mesh.Parse(in.text())
	in.c.check(err)
	return sizes
}
