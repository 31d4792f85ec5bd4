package bindings

import (
	"math"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/devices"
	"github.com/tlua/tlua/devices/sim"
)

func defineChip(c call) int {
	name, figures := c.arg(1, "name").text(), c.arg(2, "figures")
	var option func(key string) input
	chip, err := c.client.Catalog().NewChip(func(target *devices.Figures) error {
		option = figures.overlay(target, "compute", "communicate")
		return nil
	})
	c.check(err)
	compute, communicate := or(option("compute"), input.callable, nil), or(option("communicate"), input.callable, nil)
	if compute != nil {
		chip.Prices.Compute = c.kernelPrices(compute)
	}
	if communicate != nil {
		chip.Prices.Communicate = c.trafficPrices(communicate)
	}
	c.check(c.client.Catalog().DefineChip(name, chip))
	c.keep("the prices of kernels on "+name, compute)
	c.keep("the prices of collectives on "+name, communicate)
	c.pricesInLua = c.pricesInLua || compute != nil || communicate != nil
	return 0
}

func (m *Module) kernelPrices(f lua.LValue) func(sim.Kernel, float64) (float64, error) {
	return func(k sim.Kernel, usual float64) (seconds float64, err error) {
		err = m.askPrice("compute", func(c call) {
			answers := c.invokeKept(f, c.toLua(kernelTable(k)), usualPrice(usual))
			seconds = input{c, "its result", nth(answers, 0)}.number()
		})
		return seconds, err
	}
}

func (m *Module) trafficPrices(f lua.LValue) func(sim.Traffic, sim.TrafficCost) (sim.TrafficCost, error) {
	return func(t sim.Traffic, usual sim.TrafficCost) (cost sim.TrafficCost, err error) {
		err = m.askPrice("communicate", func(c call) {
			answers := c.invokeKept(f, c.toLua(t), usualPrice(usual.Seconds))
			cost = sim.TrafficCost{
				Seconds: input{c, "its first result", nth(answers, 0)}.number(),
				Link:    or(input{c, "its second result, the link,", nth(answers, 1)}, input.text, usual.Link),
				Drag:    or(input{c, "its third result, the drag,", nth(answers, 2)}, input.number, usual.Drag),
			}
		})
		return cost, err
	}
}

// askPrice catches a Lua error where it is raised, since the prediction may be that of a search's worker, whose own
// Lua state could not unwind this one.
func (m *Module) askPrice(name string, body func(c call)) error {
	return m.try(m.machine.Context(m.thread), name, body)
}

func usualPrice(seconds float64) lua.LValue {
	if math.IsNaN(seconds) {
		return lua.LNil
	}
	return lua.LNumber(seconds)
}

// kernelTable is a kernel as a script sees it.
func kernelTable(k sim.Kernel) map[string]any {
	table := map[string]any{"op": k.Op, "class": k.Class.String(), "flops": k.Flops, "bytes": k.Bytes}
	if k.Class.UsesMatrixUnits() {
		table["format"] = k.Format().String()
	}
	if k.Product != (sim.Product{}) {
		table["product"] = k.Product
	}
	if k.Scores != (sim.Scores{}) {
		table["scores"] = k.Scores
	}
	return table
}
