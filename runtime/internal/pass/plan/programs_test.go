package plan

import (
	"github.com/tlua/tlua/devices"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// tracer builds graphs without a client, which this package cannot import.
type tracer struct{ *graph.Builder }

func newTracer() tracer { return tracer{graph.NewBuilder()} }

func (b tracer) param(attr *mesh.Attr, shape ...int) *graph.Value {
	return b.Param(tensor.Type{DType: tensor.F32, Shape: shape}, attr, "")
}

func (b tracer) call(name string, args ...any) *graph.Value {
	return must(op.Lookup(name)).Call(b.Builder, args...)[0]
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func openBackend(name string) *hardware.Backend { return must(devices.NewCatalog(nil).Open(name)) }

// programOf takes all the parameters of a graph for arguments, and donates those with the given numbers.
func programOf(g *graph.Graph, donated ...int) Program {
	p := Program{Graph: g, Args: len(g.Params), Donated: make([]bool, len(g.Params))}
	for _, i := range donated {
		p.Donated[i] = true
	}
	return p
}
