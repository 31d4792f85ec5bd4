// Package sim prices work on GPU and TPU clusters from the published figures of their chips.
package sim

import (
	"fmt"
	"math"
	"slices"
)

// Chip describes one accelerator. Rates are per second, sizes in bytes, and bandwidths one-way.
type Chip struct {
	// Kind names its devices: "gpu" or "tpu".
	Kind string `json:"kind"`
	// Flops is the dense peak on 16-bit floats, and FlopsF32 on f32 at the matrix units' default precision.
	Flops    float64 `json:"flops"`
	FlopsF32 float64 `json:"flops_f32"`
	// MatmulEfficiency is the share of the peak that a large matmul reaches.
	MatmulEfficiency float64 `json:"matmul_efficiency"`
	// AttentionEfficiency is the same for each generation of FlashAttention, or for kernels of their time.
	AttentionEfficiency [3]float64 `json:"attention_efficiency"`
	// Tile is the side of a matrix unit, or of the part of a matmul that one of a GPU's Multiprocessors takes.
	Tile            int `json:"tile"`
	Multiprocessors int `json:"multiprocessors"`
	// KernelLatency is the time to start a kernel, and MemoryEfficiency the share of MemoryBandwidth that it gets.
	KernelLatency    float64 `json:"kernel_latency"`
	MemoryEfficiency float64 `json:"memory_efficiency"`
	// Unhidden is the share of the shorter of a kernel's arithmetic and memory traffic that adds to the longer.
	Unhidden float64 `json:"unhidden"`

	Memory          float64 `json:"memory"`
	MemoryBandwidth float64 `json:"memory_bandwidth"`
	// LinkBandwidth is all of a GPU's links within its node, or one link of a torus.
	LinkBandwidth float64 `json:"link_bandwidth"`
	// NetworkBandwidth is a chip's share of the network between nodes or slices.
	NetworkBandwidth float64 `json:"network_bandwidth"`
	HostBandwidth    float64 `json:"host_bandwidth"`

	// CollectiveLatency is the time to start any collective or copy.
	CollectiveLatency float64 `json:"collective_latency"`
	// LinkLatency is one hop of a torus, or what a step within a node takes beyond its protocol's time.
	LinkLatency float64 `json:"link_latency"`
	// LinkEfficiency is the share of LinkBandwidth that large messages reach in a ring.
	LinkEfficiency float64 `json:"link_efficiency"`
	// LinkRamp says how large they must be: a transfer of t seconds takes sqrt(LinkRamp·t) longer.
	LinkRamp float64 `json:"link_ramp"`
	// SwitchEfficiency is like LinkEfficiency for an all-reduce in the node's switch, or 0 if that cannot reduce.
	SwitchEfficiency float64 `json:"switch_efficiency"`
	// LinkDrag is the share of a collective's time on these links that the kernels beside it lose.
	LinkDrag float64 `json:"link_drag"`
	Network

	// NodeSize is the number of chips behind one switch. A torus has TorusAxes instead, and an axis
	// wraps around if its length is a multiple of Wrap.
	NodeSize  int `json:"node_size"`
	TorusAxes int `json:"torus_axes"`
	Wrap      int `json:"wrap"`
	// Cores, if more than 1, makes each core a device with its share of the chip.
	Cores int `json:"cores"`

	// Source says where the figures come from, by the keys at the top of chips.json.
	Source string `json:"source"`
}

// Network is how the network between nodes or slices behaves, whatever its bandwidth.
type Network struct {
	// NetworkLatency is one crossing between slices, or what one between nodes takes beyond its protocol's time.
	NetworkLatency float64 `json:"network_latency"`
	// NetworkEfficiency is the share of the bandwidth that large messages reach.
	NetworkEfficiency float64 `json:"network_efficiency"`
	// NetworkRamp is like a chip's LinkRamp, and adds to it between nodes.
	NetworkRamp float64 `json:"network_ramp"`
	// NetworkDrag is the share of a collective's time on it that the kernels beside it lose.
	NetworkDrag float64 `json:"network_drag"`
}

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
		size       = bounds{1, 1 << 62, "a positive number of bytes, at most 2^62"}
		efficiency = bounds{1e-6, 1, "a positive share of at most 1"}
		share      = bounds{0, 1, "a share from 0 to 1"}
		latency    = bounds{0, 1, "a time from 0 to 1 second"}
		count      = bounds{0, math.MaxFloat64, "a count, or 0 for a systolic array"}
	)
	for _, figure := range []struct {
		name  string
		value float64
		bounds
	}{
		{"flops", c.Flops, rate},
		{"flops_f32", c.FlopsF32, rate},
		{"matmul_efficiency", c.MatmulEfficiency, efficiency},
		{"attention_efficiency", slices.Min(c.AttentionEfficiency[:]), efficiency},
		{"attention_efficiency", slices.Max(c.AttentionEfficiency[:]), efficiency},
		{"tile", float64(c.Tile), rate},
		{"multiprocessors", float64(c.Multiprocessors), count},
		{"kernel_latency", c.KernelLatency, latency},
		{"memory_efficiency", c.MemoryEfficiency, efficiency},
		{"unhidden", c.Unhidden, share},
		{"memory", c.Memory, size},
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
	case c.NodeSize < 0 || c.NodeSize > maxDevices:
		return fmt.Errorf("node_size must be 1 to %d, got %d", maxDevices, c.NodeSize)
	case c.TorusAxes < 0 || c.TorusAxes > len(axisNames):
		return fmt.Errorf("torus_axes must be 1 to %d, got %d", len(axisNames), c.TorusAxes)
	case c.Wrap < 0:
		return fmt.Errorf("wrap must be a length, or 0 for no wrap-around; got %d", c.Wrap)
	case c.Cores < 0 || c.Cores > 8:
		return fmt.Errorf("cores must be 1 to 8, got %d", c.Cores)
	}
	return nil
}
