package sim

import (
	"fmt"
	"math"
	"slices"
)

// Check reports a figure that no chip could have.
func (c Chip) Check() error {
	if c.Kind != "gpu" && c.Kind != "tpu" {
		return fmt.Errorf(`kind must be "gpu" or "tpu", got %q`, c.Kind)
	}
	type bounds struct {
		low, high float64
		want      string
	}
	var (
		rate       = bounds{1, math.MaxFloat64, "a positive number, at least 1"}
		peak       = bounds{0, math.MaxFloat64, "a rate, or 0 for a format that the chip lacks"}
		runtime    = bounds{0, c.Memory - 1, "a number of bytes below memory"}
		size       = bounds{1, 1 << 62, "a positive number of bytes, at most 2^62"}
		efficiency = bounds{1e-6, 1, "a positive share of at most 1"}
		share      = bounds{0, 1, "a share from 0 to 1"}
		latency    = bounds{0, 1, "a time from 0 to 1 second"}
		count      = bounds{0, 1 << 30, "a count, or 0 for a systolic array"}
	)
	for _, figure := range []struct {
		name  string
		value float64
		bounds
	}{
		{"flops", c.Flops, rate},
		{"flops_f32", c.FlopsF32, rate},
		{"flops_f64", c.FlopsF64, peak},
		{"flops_tf32", c.FlopsTF32, peak},
		{"flops_f32_fast", c.FlopsFastF32, peak},
		{"flops_fp8", c.FlopsFP8, peak},
		{"flops_int8", c.FlopsInt8, peak},
		{"flops_fp4", c.FlopsFP4, peak},
		{"narrow_efficiency", c.NarrowEfficiency, share},
		{"sustained_efficiency", c.SustainedEfficiency, share},
		{"matmul_efficiency", c.MatmulEfficiency, efficiency},
		{"attention_efficiency", slices.Min(c.AttentionEfficiency[:]), efficiency},
		{"attention_efficiency", slices.Max(c.AttentionEfficiency[:]), efficiency},
		{"tile", float64(c.Tile), rate},
		{"multiprocessors", float64(c.Multiprocessors), count},
		{"kernel_latency", c.KernelLatency, latency},
		{"memory_efficiency", c.MemoryEfficiency, efficiency},
		{"stream_efficiency", c.StreamEfficiency, share},
		{"unhidden", c.Unhidden, share},
		{"memory", c.Memory, size},
		{"runtime_memory", c.RuntimeMemory, runtime},
		{"memory_bandwidth", c.MemoryBandwidth, rate},
		{"link_bandwidth", c.LinkBandwidth, rate},
		{"network_bandwidth", c.NetworkBandwidth, rate},
		{"host_bandwidth", c.HostBandwidth, rate},
		{"collective_latency", c.CollectiveLatency, latency},
		{"link_latency", c.LinkLatency, latency},
		{"link_efficiency", c.LinkEfficiency, efficiency},
		{"link_ramp", c.LinkRamp, latency},
		{"switch_efficiency", c.SwitchEfficiency, share},
		{"link_drag", c.LinkDrag, share},
		{"network_latency", c.NetworkLatency, latency},
		{"network_efficiency", c.NetworkEfficiency, efficiency},
		{"network_ramp", c.NetworkRamp, latency},
		{"network_drag", c.NetworkDrag, share},
	} {
		inBounds := figure.value >= figure.low && figure.value <= figure.high // NaN is not.
		if !inBounds {
			return fmt.Errorf("%s must be %s, got %v", figure.name, figure.want, figure.value)
		}
	}
	return c.checkTopology()
}

func (c Chip) checkTopology() error {
	switch {
	case (c.NodeSize != 0) == (c.TorusAxes != 0):
		return fmt.Errorf("a chip has either a node_size or torus_axes, and 0 for the other; got %d and %d",
			c.NodeSize, c.TorusAxes)
	case c.NodeSize < 0 || c.NodeSize > MaxDevices:
		return fmt.Errorf("node_size must be 1 to %d, got %d", MaxDevices, c.NodeSize)
	case !slices.Contains([]Fabric{"", Switch, Rack, Mesh, PCIe}, c.Fabric):
		return fmt.Errorf(`fabric must be "switch", "rack", "mesh" or "pcie", got %q`, c.Fabric)
	case c.TorusAxes < 0 || c.TorusAxes > len(axisNames):
		return fmt.Errorf("torus_axes must be 1 to %d, got %d", len(axisNames), c.TorusAxes)
	case c.Wrap < 0:
		return fmt.Errorf("wrap must be a length, or 0 for no wrap-around; got %d", c.Wrap)
	case c.Cores < 0 || c.Cores > 8:
		return fmt.Errorf("cores must be 1 to 8, got %d", c.Cores)
	}
	return nil
}
