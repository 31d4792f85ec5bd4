package devices

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/spell"
)

// Cluster describes a simulated backend.
type Cluster struct {
	Chip string `json:"chip"`
	// Devices counts the chips of all slices. Topology, like "4x4x8", gives those of one slice instead.
	Devices  int    `json:"devices"`
	Topology string `json:"topology"`
	// Slices is the number of tori, joined by a network. Zero is 1.
	Slices int `json:"slices"`
	// Network, unless empty, names the network that replaces the chip's, such as "ethernet".
	Network string `json:"network"`
	// NetworkBandwidth, unless zero, replaces the chip's, in bytes a second for each chip.
	NetworkBandwidth float64 `json:"network_bandwidth"`
	// NodeSize, unless zero, replaces the number of chips in a node.
	NodeSize int `json:"node_size"`
	// Price is what one device costs for an hour, or 0 if that is not known.
	Price float64 `json:"price"`

	// cores, unless zero, replaces the chip's number of devices.
	cores int
}

// presets are the names that do not follow the pattern CHIP_COUNT or CHIP_TOPOLOGY.
var presets = map[string]Cluster{
	"gpu":                 {Chip: "h100", Devices: 1},
	"2gpus":               {Chip: "h100", Devices: 2},
	"tpu":                 {Chip: "tpu_v3", Devices: 1},
	"tpu_v4_2x2":          {Chip: "tpu_v4", Topology: "2x2", cores: 2},
	"tpu_v4_2x2_megacore": {Chip: "tpu_v4", Topology: "2x2"},
}

// OpenCluster returns the backend for a description, the same one each time.
func (c *Catalog) OpenCluster(spec Cluster) (*hardware.Backend, error) {
	return c.open(spec.name(), spec)
}

// name is like "tpu_v5p_4x4x8 in 2 slices".
func (spec Cluster) name() string {
	name := spec.Chip + "_" + cmp.Or(spec.Topology, strconv.Itoa(spec.Devices))
	if spec.Slices > 1 {
		name += fmt.Sprintf(" in %d slices", spec.Slices)
	}
	if spec.NodeSize != 0 {
		name += fmt.Sprintf(" in nodes of %d", spec.NodeSize)
	}
	if spec.Network != "" {
		name += " on " + spec.Network
	}
	if spec.NetworkBandwidth != 0 {
		name += fmt.Sprintf(" with a network of %g GB/s", spec.NetworkBandwidth/1e9)
	}
	return name
}

func (c *Catalog) open(name string, spec Cluster) (*hardware.Backend, error) {
	topology, err := spec.topology()
	if err != nil {
		return nil, err
	}
	key := spec
	key.Topology, key.Devices = name, 0 // The name says the size, whichever of the two gave it.
	if backend, ok := c.clusters[key]; ok {
		return backend, nil
	}
	chip, err := c.chipOf(spec)
	if err != nil {
		return nil, err
	}
	if !isPrice(spec.Price) {
		return nil, fmt.Errorf("price must be from 0 to 1e12 for each device and hour, got %v", spec.Price)
	}
	cluster, err := sim.NewCluster(chip.Chip, topology, cmp.Or(spec.Slices, 1))
	if err != nil {
		return nil, fmt.Errorf("backend %s: %w", name, err)
	}
	backend := c.backend(name, chip.Kind, cluster.Devices(), cluster)
	backend.Chip, backend.Measured, backend.Price = spec.Chip, chip.Measured, spec.Price
	if chip.Reprice != nil {
		if err := useForeignModel(backend, chip.Reprice(cluster)); err != nil {
			return nil, err
		}
	}
	c.clusters[key] = backend
	return backend, nil
}

// chipOf returns the chip of a cluster, with the figures that the cluster replaces.
func (c *Catalog) chipOf(spec Cluster) (Chip, error) {
	chip, err := c.Chip(spec.Chip)
	if err != nil {
		return chip, err
	}
	if spec.NodeSize != 0 && chip.TorusAxes > 0 {
		return chip, fmt.Errorf("%s is joined in a torus and has no node_size; give a topology or slices", spec.Chip)
	}
	chip.NodeSize = cmp.Or(spec.NodeSize, chip.NodeSize)
	chip.Cores = cmp.Or(spec.cores, chip.Cores)
	chip.NetworkBandwidth = cmp.Or(spec.NetworkBandwidth, chip.NetworkBandwidth)
	if spec.Network == "" {
		return chip, nil
	}
	network, ok := sim.Networks()[spec.Network]
	if !ok {
		return chip, spell.Unknown("network", spec.Network, slices.Collect(maps.Keys(sim.Networks())))
	}
	chip.Network = network
	return chip, nil
}

// topology returns the shape of one slice, or just its count of chips.
func (spec Cluster) topology() (sizes []int, err error) {
	sliceCount := cmp.Or(spec.Slices, 1)
	if spec.Topology == "" {
		if spec.Devices < 1 || sliceCount < 1 || spec.Devices%sliceCount != 0 {
			return nil, fmt.Errorf("devices must be a positive multiple of slices, got %d and %d",
				spec.Devices, sliceCount)
		}
		return []int{spec.Devices / sliceCount}, nil
	}
	chips := sliceCount
	for text := range strings.SplitSeq(spec.Topology, "x") {
		size, err := strconv.Atoi(text)
		if err != nil {
			return nil, fmt.Errorf(`a topology is written like "4x4x8", got %q`, spec.Topology)
		}
		sizes = append(sizes, size)
		chips *= size
	}
	if spec.Devices != 0 && spec.Devices != chips {
		return nil, fmt.Errorf("devices is %d, but %d slices of %s are %d chips",
			spec.Devices, sliceCount, spec.Topology, chips)
	}
	return sizes, nil
}
