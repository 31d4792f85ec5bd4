package sim

// Chip describes one accelerator. Rates are per second, sizes in bytes, and bandwidths one-way.
type Chip struct {
	// Kind names its devices: "gpu" or "tpu".
	Kind string `json:"kind"`
	Peaks
	// MatmulEfficiency is the share of the peak that a large matmul reaches.
	MatmulEfficiency float64 `json:"matmul_efficiency"`
	// NarrowEfficiency is the share of that which is left each time that a narrow format doubles the peak. Zero is 1.
	NarrowEfficiency float64 `json:"narrow_efficiency"`
	// SustainedEfficiency is the share of the matrix units' rate that is left under a load of hours, when power and
	// heat hold the clock below that of a benchmark. Zero is 1.
	SustainedEfficiency float64 `json:"sustained_efficiency"`
	// AttentionEfficiency is like MatmulEfficiency for each generation of FlashAttention, or for kernels of their time.
	AttentionEfficiency [3]float64 `json:"attention_efficiency"`
	// Tile is the side of a matrix unit, or of the part of a matmul that one of a GPU's Multiprocessors takes.
	Tile            int `json:"tile"`
	Multiprocessors int `json:"multiprocessors"`
	// KernelLatency is the time to start a kernel, and MemoryEfficiency the share of MemoryBandwidth that it gets.
	KernelLatency    float64 `json:"kernel_latency"`
	MemoryEfficiency float64 `json:"memory_efficiency"`
	// StreamEfficiency is the larger share, if any, that the long, even reads of a matmul or an attention get.
	StreamEfficiency float64 `json:"stream_efficiency"`
	// Unhidden is the share of the shorter of a kernel's arithmetic and memory traffic that adds to the longer.
	Unhidden float64 `json:"unhidden"`

	// Memory and RuntimeMemory are as in a [Spec], for the whole chip.
	Memory          float64 `json:"memory"`
	RuntimeMemory   float64 `json:"runtime_memory"`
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

	// NodeSize is the number of chips in a node, and Fabric how they are joined. Empty is [Switch].
	NodeSize int    `json:"node_size"`
	Fabric   Fabric `json:"fabric"`
	// A torus has TorusAxes instead, and an axis wraps around if its length is a multiple of Wrap.
	TorusAxes int `json:"torus_axes"`
	Wrap      int `json:"wrap"`
	// Cores, if more than 1, makes each core a device with its share of the chip.
	Cores int `json:"cores"`

	// Source says where the figures come from, by the keys at the top of chips.json.
	Source string `json:"source"`
}

// isGPU reports whether the chip cuts its kernels into tiles for multiprocessors, and is not one systolic array.
func (c Chip) isGPU() bool { return c.Multiprocessors > 0 }

// Fabric is how the chips of a node are joined.
type Fabric string

// The fabrics.
const (
	// Switch gives each chip all its links to any other, as NVSwitch does.
	Switch Fabric = "switch"
	// Rack is a switch for a whole rack, such as an NVL72. A job takes the same number of chips from each.
	Rack Fabric = "rack"
	// Mesh has a link for each pair, as AMD's nodes do. A group has only the links between its own members.
	Mesh Fabric = "mesh"
	// PCIe has one link for each card, which also carries its copies to and from the host.
	PCIe Fabric = "pcie"
)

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
