package devices

import "github.com/tlua/tlua/devices/sim"

// nominalCPU prices each logical CPU device as one modern core with the machine's memory. Its round
// figures describe no particular processor, so that predictions do not vary between machines.
type nominalCPU struct{ memory int64 }

const (
	cpuFlops     = 100e9
	cpuBandwidth = 20e9
	cpuLatency   = 1e-6
)

func (c nominalCPU) Spec() sim.Spec {
	peaks := sim.Peaks{Flops: cpuFlops, FlopsF32: cpuFlops, FlopsF64: cpuFlops}
	return sim.Spec{Memory: c.memory, Peaks: peaks, MemoryBandwidth: cpuBandwidth}
}

func (nominalCPU) Compute(k sim.Kernel) float64 {
	return cpuLatency + max(k.Flops/cpuFlops, k.Bytes/cpuBandwidth)
}

// Communicate takes all of a core's time, since the core does the copying.
func (nominalCPU) Communicate(t sim.Traffic) sim.TrafficCost {
	return sim.TrafficCost{Seconds: cpuLatency + t.Bytes/cpuBandwidth, Link: "memory", Drag: 1}
}
