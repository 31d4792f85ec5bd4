package devices

import (
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/tensor"
)

// nominalCPU prices each logical CPU device as one modern core with the machine's memory. Its round
// figures describe no particular processor, so that predictions do not vary between machines.
type nominalCPU struct{ memory int64 }

const (
	cpuFlops     = 100e9
	cpuBandwidth = 20e9
	cpuLatency   = 1e-6
)

func (c nominalCPU) Memory() int64                { return c.memory }
func (nominalCPU) PeakFlops(tensor.DType) float64 { return cpuFlops }

func (nominalCPU) Compute(k hardware.Kernel) float64 {
	return cpuLatency + max(k.Flops/cpuFlops, k.Bytes/cpuBandwidth)
}

// Communicate takes all of a core's time, since the core does the copying.
func (nominalCPU) Communicate(t hardware.Traffic) hardware.TrafficCost {
	return hardware.TrafficCost{Seconds: cpuLatency + t.Bytes/cpuBandwidth, Link: "memory", Drag: 1}
}
