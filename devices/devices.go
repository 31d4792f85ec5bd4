// Package devices finds backends by name. Every backend computes real values on this machine's CPU;
// a simulated one also has the memory of its chips, and a model of their speed.
package devices

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tlua/tlua/devices/cpu"
	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/device"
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

var (
	sizedName = regexp.MustCompile(`^(.+)_(\d+(?:x\d+)*)$`)
	chipName  = regexp.MustCompile(`^[A-Za-z][\w.-]*$`)
)

// Catalog holds the chips and backends of one runtime. It is for one goroutine at a time.
type Catalog struct {
	engine   device.Device
	chips    map[string]sim.Chip
	backends map[string]*hardware.Backend
	clusters map[Cluster]*hardware.Backend
}

// NewCatalog returns the built-in backends. Engine is what computes their values: nil for the CPU
// device, or another such as the reference evaluator.
func NewCatalog(engine device.Device) *Catalog {
	c := &Catalog{engine: cmp.Or[device.Device](engine, cpu.Device{}), clusters: map[Cluster]*hardware.Backend{}}
	c.backends = map[string]*hardware.Backend{"cpu": c.backend("cpu", "cpu", 0, nominalCPU{limit.MachineMemory()})}
	return c
}

func (c *Catalog) backend(name, kind string, count int, model hardware.Model) *hardware.Backend {
	return &hardware.Backend{
		Name: name, Kind: kind, Count: count,
		Device: c.engine, Model: model, Host: c.engine, HostModel: nominalCPU{limit.MachineMemory()},
	}
}

// Chips returns the chips by name. The caller must not change the map.
func (c *Catalog) Chips() map[string]sim.Chip {
	if c.chips == nil {
		c.chips = sim.Chips()
	}
	return c.chips
}

// Chip returns one chip.
func (c *Catalog) Chip(name string) (sim.Chip, error) {
	chip, ok := c.Chips()[name]
	if !ok {
		return chip, spell.Unknown("chip", name, slices.Collect(maps.Keys(c.Chips())))
	}
	return chip, nil
}

// DefineChip adds a chip, or replaces one for the backends that are opened from now on.
func (c *Catalog) DefineChip(name string, chip sim.Chip) error {
	if !chipName.MatchString(name) {
		return fmt.Errorf("a chip's name is a letter and then letters, digits, dots, dashes or underscores; got %q", name)
	}
	if err := chip.Check(); err != nil {
		return err
	}
	c.Chips()[name] = chip
	maps.DeleteFunc(c.clusters, func(spec Cluster, _ *hardware.Backend) bool { return spec.Chip == name })
	return nil
}

// Register adds a host's own backends under their names.
func (c *Catalog) Register(backends ...device.Backend) error {
	for _, b := range backends {
		if _, err := c.Open(b.Name); err == nil || b.Name == "" {
			return fmt.Errorf("backend %q needs a name that is not taken", b.Name)
		}
		if b.Device == nil || b.Count < 0 || b.Memory < 0 || !kindName.MatchString(b.Kind) || b.Kind == "cpu" {
			return fmt.Errorf(`backend %q needs a Device, a Count and a Memory of at least 0, and a lower-case Kind other than "cpu"`, b.Name)
		}
		c.backends[b.Name] = c.backend(b.Name, b.Kind, b.Count, nominalCPU{cmp.Or(b.Memory, limit.MachineMemory())})
		c.backends[b.Name].Device = b.Device
	}
	return nil
}

var kindName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)

// Names returns the backends that have a name of their own, sorted. Any CHIP_COUNT or CHIP_TOPOLOGY
// is one too.
func (c *Catalog) Names() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(presets)), maps.Keys(c.backends))
	return slices.Sorted(slices.Values(append(names, "tpu_v3_2x2")))
}

// looseCount finds the count in a name such as "H100x256".
var looseCount = regexp.MustCompile(`^(.*)[-_x:* ](\d+)$`)

// Open returns the backend with a name, the same one each time.
func (c *Catalog) Open(name string) (*hardware.Backend, error) {
	if backend := c.backends[name]; backend != nil {
		return backend, nil
	}
	if spec, ok := presets[name]; ok {
		return c.open(name, spec)
	}
	parts, names := sizedName.FindStringSubmatch(name), c.Names()
	if parts != nil {
		if _, ok := c.Chips()[parts[1]]; ok {
			return c.open(name, Cluster{Chip: parts[1], Topology: parts[2]})
		}
	} else if parts = looseCount.FindStringSubmatch(name); parts == nil {
		parts = []string{2: "8"}
	}
	for chip := range c.Chips() {
		names = append(names, chip+"_"+parts[2])
	}
	if _, ok := spell.Near(name, names); !ok {
		return nil, fmt.Errorf("%w; a name is like h100_8 or tpu_v5p_4x4x8, and `tlua backends` lists them", spell.Unknown("backend", name, nil))
	}
	return nil, spell.Unknown("backend", name, names)
}

// OpenCluster returns the backend for a description, the same one each time.
func (c *Catalog) OpenCluster(spec Cluster) (*hardware.Backend, error) {
	name := spec.Chip + "_" + cmp.Or(spec.Topology, strconv.Itoa(spec.Devices))
	if spec.Slices > 1 {
		name += fmt.Sprintf(" in %d slices", spec.Slices)
	}
	if spec.Network != "" {
		name += " on " + spec.Network
	}
	if spec.NetworkBandwidth != 0 {
		name += fmt.Sprintf(" with a network of %g GB/s", spec.NetworkBandwidth/1e9)
	}
	return c.open(name, spec)
}

func (c *Catalog) open(name string, spec Cluster) (*hardware.Backend, error) {
	topology, err := spec.topology()
	if err != nil {
		return nil, err
	}
	key := spec
	key.Topology, key.Devices = name, 0
	if backend := c.clusters[key]; backend != nil {
		return backend, nil
	}
	chip, err := c.Chip(spec.Chip)
	if err != nil {
		return nil, err
	}
	chip.Cores, chip.NetworkBandwidth = cmp.Or(spec.cores, chip.Cores), cmp.Or(spec.NetworkBandwidth, chip.NetworkBandwidth)
	if spec.Network != "" {
		network, ok := sim.Networks()[spec.Network]
		if !ok {
			return nil, spell.Unknown("network", spec.Network, slices.Collect(maps.Keys(sim.Networks())))
		}
		chip.Network = network
	}
	cluster, err := sim.NewCluster(chip, topology, cmp.Or(spec.Slices, 1))
	if err != nil {
		return nil, fmt.Errorf("backend %s: %w", name, err)
	}
	c.clusters[key] = c.backend(name, cluster.Kind(), cluster.Devices(), cluster)
	return c.clusters[key], nil
}

func (spec Cluster) topology() (sizes []int, err error) {
	slices := cmp.Or(spec.Slices, 1)
	if spec.Topology == "" {
		if spec.Devices < 1 || slices < 1 || spec.Devices%slices != 0 {
			return nil, fmt.Errorf("devices must be a positive multiple of slices, got %d and %d", spec.Devices, slices)
		}
		return []int{spec.Devices / slices}, nil
	}
	chips := slices
	for text := range strings.SplitSeq(spec.Topology, "x") {
		size, err := strconv.Atoi(text)
		if err != nil {
			return nil, fmt.Errorf(`a topology is written like "4x4x8", got %q`, spec.Topology)
		}
		sizes, chips = append(sizes, size), chips*size
	}
	if spec.Devices != 0 && spec.Devices != chips {
		return nil, fmt.Errorf("devices is %d, but %d slices of %s are %d chips", spec.Devices, slices, spec.Topology, chips)
	}
	return sizes, nil
}
