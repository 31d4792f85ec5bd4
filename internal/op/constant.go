package op

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Constant is a tensor that is part of the program.
type Constant struct{ Value *tensor.Tensor }

func (Constant) Name() string              { return "constant" }
func (Constant) Cheap()                    {}
func (o Constant) Literal() *tensor.Tensor { return o.Value }

func (o Constant) String() string {
	if o.Value.Type().Rank() > 1 || o.Value.Shape().Size() > 8 {
		return "..."
	}
	return o.Value.String()
}

func (o Constant) Infer([]tensor.Type) ([]tensor.Type, error) { return oneResult(o.Value.Type()) }

func (o Constant) Eval(guard *limit.Guard, results, _ []*tensor.Tensor) error {
	strided.CopyAll(guard, results[0], o.Value)
	return nil
}

func (Constant) Cost(_, _ []tensor.Type) hardware.Cost {
	return hardware.Cost{Class: hardware.Elementwise}
}

// constantNumber returns the value of a 0-d constant.
func constantNumber(x *value) (n float64, known bool) {
	constant, ok := x.Producer().(Constant)
	if !ok || x.Rank() > 0 {
		return 0, false
	}
	return constant.Value.Floats()[0], true
}

// Iota gives each element its index along Axis, plus Start.
type Iota struct {
	Type        tensor.Type
	Axis, Start int
}

func (Iota) Name() string                                 { return "iota" }
func (Iota) Cheap()                                       {}
func (o Iota) Infer([]tensor.Type) ([]tensor.Type, error) { return oneResult(o.Type) }
func (o Iota) Rule([]tensor.Type) graph.Rule              { return elementwiseRule(o.Type.Rank(), nil) }
func (Iota) Cost(_, _ []tensor.Type) hardware.Cost        { return hardware.Cost{Class: hardware.Elementwise} }

var iotaInStableHLO = Counterpart{
	Name: "stablehlo.iota", Operands: 0,
	Read: func(s Statement) graph.Op {
		return Iota{Type: s.Result(), Axis: s.Int("iota_dimension", 0, s.Result().Rank()-1)}
	},
}

func (o Iota) StableHLO([]tensor.Type) (string, []graph.Attribute) {
	return iotaInStableHLO.Name, []graph.Attribute{{Name: "iota_dimension", Value: o.Axis}}
}

func (o Iota) Local(_, results []mesh.Box) graph.Op {
	o.Type.Shape, o.Start = results[0].Shape, o.Start+results[0].Start[o.Axis]
	return o
}

func (o Iota) Eval(guard *limit.Guard, results, _ []*tensor.Tensor) error {
	shape := o.Type.Shape
	indices := newChunk[int64](shape[o.Axis])
	eachLine(shape, o.Axis, 1, func(first, step, _ int) {
		for start, length := range guard.Chunks(shape[o.Axis]) {
			for i := range length {
				indices[i] = int64(o.Start + start + i)
			}
			tensor.Store(results[0], first+start*step, step, indices[:length])
		}
	})
	return nil
}
