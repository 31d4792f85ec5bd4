package devices

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/tensor"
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
	// file is the path of the file that says all this, if one does.
	file string
}

// With returns the cluster with the fields that are not zero in changes.
func (spec Cluster) With(changes Cluster) Cluster {
	if changes == (Cluster{}) {
		return spec
	}
	isResized := changes.Devices != 0 || changes.Topology != ""
	if isResized {
		spec.Devices, spec.Topology = changes.Devices, changes.Topology
	}
	if isResized || changes.Chip != "" {
		spec.cores = 0
	}
	spec.Chip = cmp.Or(changes.Chip, spec.Chip)
	spec.Slices = cmp.Or(changes.Slices, spec.Slices)
	spec.Network = cmp.Or(changes.Network, spec.Network)
	spec.NetworkBandwidth = cmp.Or(changes.NetworkBandwidth, spec.NetworkBandwidth)
	spec.NodeSize = cmp.Or(changes.NodeSize, spec.NodeSize)
	spec.Price = cmp.Or(changes.Price, spec.Price)
	spec.file = ""
	return spec
}

// OpenCluster returns the backend for a description, the same one each time.
func (c *Catalog) OpenCluster(spec Cluster) (*hardware.Backend, error) {
	backend, err := c.open("", spec)
	if err != nil && spec.file != "" {
		return nil, fmt.Errorf("%s: %w", spec.file, err)
	}
	return backend, err
}

// open gives a cluster its own name, unless it was asked for by another.
func (c *Catalog) open(name string, spec Cluster) (*hardware.Backend, error) {
	chip, err := c.chipOf(spec)
	if err != nil {
		return nil, err
	}
	topology, err := spec.topology()
	if err != nil {
		return nil, err
	}
	if !isPrice(spec.Price) {
		return nil, fmt.Errorf("price must be from 0 to 1e12 for each device and hour, got %v", spec.Price)
	}
	name = cmp.Or(name, spec.name(topology))
	if backend, ok := c.clusters[name]; ok {
		return backend, nil
	}
	model, count, err := chip.usualModel(topology, cmp.Or(spec.Slices, 1))
	if err != nil {
		return nil, fmt.Errorf("backend %s: %w", name, err)
	}
	backend := c.backend(name, chip.Kind, count, model)
	backend.Chip, backend.Measured, backend.Price = spec.Chip, chip.Measured, spec.Price
	backend.Argument = spec.file
	if chip.builtIn {
		backend.Argument = name
	}
	if chip.Prices.areGiven() {
		if err := useForeignModel(backend, repricedModel{model, chip.Prices, spec.Chip}); err != nil {
			return nil, err
		}
	}
	c.clusters[name] = backend
	return backend, nil
}

// usualModel returns the model that the chip's figures give for a cluster, and its count of devices.
func (chip Chip) usualModel(topology []int, sliceCount int) (model sim.Model, devices int, err error) {
	if chip.hasOwnKind() {
		return unpricedModel{chip.dataSheet()}, sliceCount * tensor.Shape(topology).Size(), nil
	}
	cluster, err := sim.NewCluster(chip.Chip, topology, sliceCount)
	if err != nil {
		return nil, 0, err
	}
	return cluster, cluster.Devices(), nil
}

// slowestNetwork is in bytes a second. A smaller figure was surely meant in GB/s or Gb/s.
const slowestNetwork = 1e4

// chipOf returns the chip of a cluster, with the figures that the cluster replaces.
func (c *Catalog) chipOf(spec Cluster) (Chip, error) {
	if spec.Chip == "" {
		return Chip{}, errors.New(`a cluster needs a chip, such as "h100"`)
	}
	chip, err := c.Chip(spec.Chip)
	if err != nil {
		return chip, err
	}
	choosesNetwork := spec.Network != "" || spec.NetworkBandwidth != 0
	if choosesNetwork && chip.hasOwnKind() {
		return chip, fmt.Errorf("%s prices its own collectives, and takes no network or network_bandwidth", spec.Chip)
	}
	isInGigabytes := spec.NetworkBandwidth > 0 && spec.NetworkBandwidth < slowestNetwork
	if isInGigabytes {
		const problem = "network_bandwidth is in bytes a second, got %v; for 400 Gb/s write 50e9"
		return chip, fmt.Errorf(problem, spec.NetworkBandwidth)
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
	if sliceCount < 1 || sliceCount > sim.MaxDevices {
		return nil, fmt.Errorf("slices must be 1 to %d, got %d", sim.MaxDevices, sliceCount)
	}
	if spec.Topology == "" {
		switch {
		case spec.Devices < 1 || spec.Devices > sim.MaxDevices:
			return nil, fmt.Errorf("a cluster needs a topology, or 1 to %d devices; got %d",
				sim.MaxDevices, spec.Devices)
		case spec.Devices%sliceCount != 0:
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
		if size < 1 || size > sim.MaxDevices/chips {
			return nil, fmt.Errorf("a cluster has 1 to %d devices, got %d slices of %s",
				sim.MaxDevices, sliceCount, spec.Topology)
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
