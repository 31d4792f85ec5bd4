package op

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/tensor"
)

func transfers() []Def {
	return []Def{{
		Name:      "to",
		Signature: "x, device",
		Doc:       `x as a plain tensor on a device, such as "cpu:0".`,
		build:     func(c *call) *value { return apply(Transfer{To: c.device("device")}, c.tensor("x")) },
	}, {
		Name:      "on_device",
		Signature: "x, device, {pin}",
		Doc: "x, which must be computed on a device. " +
			"It may then be copied to where it is used, unless it is pinned.",
		build: func(c *call) *value {
			transfer := Transfer{From: c.device("device")}
			if c.flag("pin") {
				transfer.To = transfer.From
			}
			return apply(transfer, c.tensor("x"))
		},
	}, {
		Name:      "device_copy",
		Signature: "x, from, to",
		Doc:       "x, which must be on one device, copied to another.",
		build:     func(c *call) *value { return apply(Transfer{c.device("from"), c.device("to")}, c.tensor("x")) },
	}}
}

func (c *call) device(name string) string {
	if c.text(name) == "" {
		c.wrong(name, `a device such as "gpu:0"`, "")
	}
	return c.text(name)
}

// Transfer takes its argument on device From and gives it on device To. Placement chooses a side
// that is "". It is the only op whose argument and result may be on different devices.
type Transfer struct{ From, To string }

func (Transfer) Name() string                                    { return "copy" }
func (o Transfer) Devices() (from, to string)                    { return o.From, o.To }
func (Transfer) Between(from, to string) graph.Op                { return Transfer{from, to} }
func (Transfer) Infer(args []tensor.Type) ([]tensor.Type, error) { return args, nil }

func (o Transfer) Batched(graph.Batch) graph.Op { return o }

func (Transfer) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	return Reshape{}.Eval(guard, results, args)
}

func (o Transfer) Gradient(_ *graph.Node, dy []*value) []*value {
	return []*value{apply(Transfer{o.To, o.From}, dy[0])}
}
