// Package sim prices work on GPU and TPU clusters from the published figures of their chips.
package sim

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"math"
)

// Chip describes one accelerator. Rates are per second, sizes in bytes, and bandwidths one-way.
type Chip struct {
	// Kind names its devices: "gpu" or "tpu".
	Kind string `json:"kind"`
	// Flops is the dense peak on 16-bit floats, and FlopsF32 on f32 at the matrix units' default precision.
	Flops    float64 `json:"flops"`
	FlopsF32 float64 `json:"flops_f32"`
	// MatmulEfficiency is the share of the peak that a large product reaches.
	MatmulEfficiency float64 `json:"matmul_efficiency"`

	Memory          float64 `json:"memory"`
	MemoryBandwidth float64 `json:"memory_bandwidth"`
	// LinkBandwidth is all of a GPU's links within its node, or one link of a torus.
	LinkBandwidth float64 `json:"link_bandwidth"`
	// NetworkBandwidth is a chip's share of the network between nodes or slices.
	NetworkBandwidth float64 `json:"network_bandwidth"`
	HostBandwidth    float64 `json:"host_bandwidth"`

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

//go:embed chips.json
var chipsJSON []byte

// Chips returns the built-in chips by name.
func Chips() map[string]Chip {
	var file struct{ Chips map[string]Chip }
	if err := json.Unmarshal(chipsJSON, &file); err != nil {
		panic(err) // The file is part of the binary, and tested.
	}
	return file.Chips
}

// Check reports a figure that no chip could have.
func (c Chip) Check() error {
	names := []string{"flops", "flops_f32", "matmul_efficiency", "memory", "memory_bandwidth", "link_bandwidth", "network_bandwidth", "host_bandwidth"}
	for i, figure := range []float64{c.Flops, c.FlopsF32, c.MatmulEfficiency, c.Memory, c.MemoryBandwidth, c.LinkBandwidth, c.NetworkBandwidth, c.HostBandwidth} {
		if figure <= 0 || figure != figure || math.IsInf(figure, 0) {
			return fmt.Errorf("%s must be a positive number, got %v", names[i], figure)
		}
	}
	switch {
	case c.Kind != "gpu" && c.Kind != "tpu":
		return fmt.Errorf(`kind must be "gpu" or "tpu", got %q`, c.Kind)
	case c.MatmulEfficiency > 1 || c.Memory > 1<<62:
		return fmt.Errorf("matmul_efficiency is at most 1 and memory at most 2^62, got %v and %v", c.MatmulEfficiency, c.Memory)
	case (c.NodeSize > 0) == (c.TorusAxes > 0) || min(c.NodeSize, c.TorusAxes, c.Wrap, c.Cores) < 0 || max(c.TorusAxes, c.Cores) > 8:
		return fmt.Errorf("a chip has either a node_size or 1 to 8 torus_axes, and at most 8 cores; got %d, %d and %d", c.NodeSize, c.TorusAxes, c.Cores)
	}
	return nil
}
