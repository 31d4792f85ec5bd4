package devicetest

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tlua/tlua/devices/sim"
)

func clusterOf(t *testing.T, chip sim.Chip) *sim.Cluster {
	cluster, err := sim.NewCluster(chip, []int{128}, 2)
	if err != nil {
		t.Fatal(err)
	}
	return cluster
}

func TestTheBuiltInModelsAreSane(t *testing.T) {
	for name, chip := range sim.Chips() {
		cluster := clusterOf(t, chip)
		t.Run(name, func(t *testing.T) { RunModel(t, cluster, cluster.Devices()) })
	}
}

// spoiled is a sound model with some of its answers changed.
type spoiled struct {
	sim.Model
	spec        func(*sim.Spec)
	compute     func(k sim.Kernel, usual float64) float64
	communicate func(t sim.Traffic, usual *sim.TrafficCost)
}

func (m spoiled) Spec() sim.Spec {
	spec := m.Model.Spec()
	if m.spec != nil {
		m.spec(&spec)
	}
	return spec
}

func (m spoiled) Compute(k sim.Kernel) float64 {
	if m.compute == nil {
		return m.Model.Compute(k)
	}
	return m.compute(k, m.Model.Compute(k))
}

func (m spoiled) Communicate(t sim.Traffic) sim.TrafficCost {
	cost := m.Model.Communicate(t)
	if m.communicate != nil {
		m.communicate(t, &cost)
	}
	return cost
}

func TestEachFaultOfAModelIsFound(t *testing.T) {
	var calls atomic.Int64
	drifting := func(_ sim.Kernel, usual float64) float64 { return usual + float64(calls.Add(1)) }
	onlyFor := func(format sim.Format) func(sim.Kernel, float64) float64 {
		return func(k sim.Kernel, usual float64) float64 {
			if k.Class == sim.Matrix && k.Format() != format {
				return math.NaN()
			}
			return usual
		}
	}
	for want, model := range map[string]spoiled{
		"<nil>":             {compute: onlyFor(sim.Half)},
		"takes NaN":         {compute: onlyFor(sim.FP8)},
		"needs Peaks.Flops": {spec: func(s *sim.Spec) { s.Peaks.Flops = 0 }},
		"beats the peak":    {spec: func(s *sim.Spec) { s.Peaks.Flops /= 2 }},
		"beats the memory":  {spec: func(s *sim.Spec) { s.MemoryBandwidth /= 2 }},
		"takes +Inf":        {compute: func(k sim.Kernel, _ float64) float64 { return 1 / float64(k.Product.Rows) }},
		"no longer than":    {compute: func(sim.Kernel, float64) float64 { return 1000 }},
		"when asked again":  {compute: drifting},
		"less than":         {communicate: func(t sim.Traffic, c *sim.TrafficCost) { c.Seconds = 1 / t.Bytes }},
		"takes -1":          {communicate: func(_ sim.Traffic, c *sim.TrafficCost) { c.Seconds = -1 }},
		"its drag is 15":    {communicate: func(_ sim.Traffic, c *sim.TrafficCost) { c.Drag = 15 }},
		"changed the group": {communicate: func(t sim.Traffic, _ *sim.TrafficCost) { slices.Sort(t.Group) }},
	} {
		model.Model = clusterOf(t, sim.Chips()["h100"])
		got := fmt.Sprint(errors.Join(modelFaults(model, 16)...))
		if !strings.Contains(got, want) {
			t.Errorf("got %s, want %q", got, want)
		}
	}
}
