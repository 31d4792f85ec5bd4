package devicetest

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// RunModel checks that the cost model of some devices is sane. It cannot tell whether the prices are right.
//
// Each price must be finite, at least 0, and the same whenever it is asked for, from any goroutine. No kernel may
// beat the peaks or the bandwidth of the model's Spec, and much more work must take longer. Only a matmul in a format
// other than 16-bit floats may have no price.
func RunModel(t *testing.T, model sim.Model, devices int) {
	t.Helper()
	for _, fault := range modelFaults(model, devices) {
		t.Error(fault)
	}
}

// ladder is one kind of work at growing sizes, each 16 times the last or more.
type ladder []probe

// probe is some work, and a way to ask for its price.
type probe struct {
	work fmt.Stringer
	// price also returns any fault that only this kind of work can have.
	price      func() (seconds float64, fault error)
	isOptional bool
}

// modelFaults gives the first fault of each ladder.
func modelFaults(model sim.Model, devices int) (faults []error) {
	if err := model.Spec().Check(); err != nil {
		return []error{fmt.Errorf("the model is not sound: %w", err)}
	}
	for _, l := range slices.Concat(kernelLadders(model), trafficLadders(model, devices)) {
		if fault := l.check(); fault != nil {
			faults = append(faults, fault)
		}
	}
	return faults
}

func (l ladder) check() error {
	prices := make([]float64, len(l))
	for i, p := range l {
		seconds, fault := p.price()
		switch {
		case math.IsNaN(seconds) && p.isOptional:
			return nil
		case math.IsNaN(seconds) || math.IsInf(seconds, 0) || seconds < 0:
			return fmt.Errorf("%v takes %v seconds", p.work, seconds)
		case fault != nil:
			return fmt.Errorf("%v: %w", p.work, fault)
		case i > 0 && seconds < prices[i-1]:
			return fmt.Errorf("%v takes %g s, less than the %g s of %v", p.work, seconds, prices[i-1], l[i-1].work)
		}
		prices[i] = seconds
	}
	last := len(l) - 1
	if prices[last] == prices[0] {
		return fmt.Errorf("%v takes no longer than %v", l[last].work, l[0].work)
	}
	return l.checkRepeats(prices)
}

// checkRepeats asks for all the prices again, at once.
func (l ladder) checkRepeats(first []float64) error {
	again := make([]float64, len(l))
	var all sync.WaitGroup
	for i, p := range l {
		all.Go(func() { again[i], _ = p.price() })
	}
	all.Wait()
	for i, p := range l {
		if again[i] != first[i] {
			return fmt.Errorf("%v takes %g s, and %g s when asked again", p.work, first[i], again[i])
		}
	}
	return nil
}

var sides = []int{1, 64, 1024, 16384}

func kernelLadders(model sim.Model) []ladder {
	ladderOf := func(isOptional bool, kernel func(side int) sim.Kernel) ladder {
		return list.Map(sides, func(side int) probe {
			k := kernel(side)
			return probe{k, func() (float64, error) { return priceKernel(model, k) }, isOptional}
		})
	}
	ladders := []ladder{
		ladderOf(false, passOverMemory), ladderOf(false, elementwise), ladderOf(false, attention),
		ladderOf(false, customProduct), ladderOf(false, vectorByMatrix),
	}
	for _, d := range []tensor.DType{tensor.BF16, tensor.F32, tensor.F64, tensor.F8E4M3, tensor.I8} {
		square := func(side int) sim.Kernel { return matmul(d, side, side) }
		ladders = append(ladders, ladderOf(d != tensor.BF16, square))
	}
	return ladders
}

func priceKernel(model sim.Model, k sim.Kernel) (seconds float64, fault error) {
	const rounding = 1 + 1e-9
	seconds, spec := model.Compute(k), model.Spec()
	peak := spec.Peaks.Rate(k.Format())
	switch {
	case k.Class.UsesMatrixUnits() && k.Flops > seconds*peak*rounding:
		fault = fmt.Errorf("%g s beats the peak of %g flops a second", seconds, peak)
	case spec.MemoryBandwidth > 0 && k.Bytes > seconds*spec.MemoryBandwidth*rounding:
		fault = fmt.Errorf("%g s beats the memory's %g bytes a second", seconds, spec.MemoryBandwidth)
	}
	return seconds, fault
}

// passOverMemory has neither an op nor a dtype, as when the simulator prices a copy.
func passOverMemory(side int) sim.Kernel { return sim.Kernel{Bytes: float64(4 * side * side)} }

func elementwise(side int) sim.Kernel {
	elements := float64(side * side)
	cost := sim.Cost{Class: sim.Elementwise, Flops: elements}
	return sim.Kernel{Op: "add", Cost: cost, DType: tensor.BF16, Bytes: 6 * elements}
}

// matmul multiplies some rows by a square.
func matmul(d tensor.DType, rows, side int) sim.Kernel {
	cost := sim.Product{Batch: 1, Rows: rows, Depth: side, Columns: side}.Cost()
	return sim.Kernel{Op: "dot", Cost: cost, DType: d, Bytes: float64((2*rows + side) * side * d.Size())}
}

func vectorByMatrix(side int) sim.Kernel { return matmul(tensor.BF16, 1, side) }

// customProduct has no shape, as a custom op that states its cost has none.
func customProduct(side int) sim.Kernel {
	k := matmul(tensor.BF16, side, side)
	k.Op, k.Product = "custom", sim.Product{}
	return k
}

func attention(side int) sim.Kernel {
	const heads, width = 8, 128
	scores := sim.Scores{Batch: 1, Heads: heads, KVHeads: heads, Queries: side, MostKeys: side, MeanKeys: float64(side)}
	cost := sim.Cost{Class: sim.Attention, Flops: 4 * heads * width * float64(side*side), Scores: scores}
	return sim.Kernel{Op: "attention", Cost: cost, DType: tensor.BF16, Bytes: float64(8 * heads * width * side)}
}

func trafficLadders(model sim.Model, devices int) []ladder {
	ladderOf := func(kind string, group []int) ladder {
		return list.Map([]float64{1, 1 << 16, 1 << 24, 1 << 32}, func(bytes float64) probe {
			t := sim.Traffic{Kind: kind, Bytes: bytes, Group: group}
			return probe{work: t, price: func() (float64, error) { return priceTraffic(model, t) }}
		})
	}
	ladders := []ladder{ladderOf("copy", nil)}
	if devices < 2 {
		return ladders
	}
	neighbours, farthest, everyone := []int{0, 1}, []int{devices - 1, 0}, list.Range(0, devices)
	ladders = append(ladders, ladderOf("copy", farthest))
	for _, kind := range []string{"all_reduce", "all_gather", "reduce_scatter", "all_to_all", "permute"} {
		ladders = append(ladders, ladderOf(kind, neighbours), ladderOf(kind, farthest), ladderOf(kind, everyone))
	}
	return ladders
}

func priceTraffic(model sim.Model, t sim.Traffic) (seconds float64, fault error) {
	given := t
	given.Group = slices.Clone(t.Group)
	cost := model.Communicate(given)
	switch isShare := cost.Drag >= 0 && cost.Drag <= 1; {
	case !slices.Equal(given.Group, t.Group):
		fault = fmt.Errorf("the model changed the group %v to %v", t.Group, given.Group)
	case !isShare:
		fault = fmt.Errorf("its drag is %v, and must be from 0 to 1", cost.Drag)
	}
	return cost.Seconds, fault
}
