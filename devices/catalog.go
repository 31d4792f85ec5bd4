// Package devices finds backends by name. Every backend computes real values on this machine's CPU;
// a simulated one also has the memory of its chips, and a model of their speed.
package devices

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/tlua/tlua/devices/cpu"
	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/device"
)

var (
	sizedName = regexp.MustCompile(`^(.+)_(\d+(?:x\d+)*)$`)
	chipName  = regexp.MustCompile(`^[A-Za-z][\w.-]*$`)
	kindName  = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
)

// Chip is a chip that clusters can be made of.
type Chip struct {
	sim.Chip
	Measured sim.Measured
	// Reprice, unless nil, gives the model of a cluster in place of the one that the figures give.
	Reprice func(*sim.Cluster) sim.Model
}

// Catalog holds the chips and backends of one runtime. It is for one goroutine at a time.
type Catalog struct {
	engine   device.Device
	chips    map[string]Chip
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

func (c *Catalog) backend(name, kind string, count int, model sim.Model) *hardware.Backend {
	return &hardware.Backend{
		Name: name, Kind: kind, Count: count,
		Device: c.engine, Model: model, Host: c.engine, HostModel: nominalCPU{limit.MachineMemory()},
	}
}

// Chips returns the chips by name. The caller must not change the map.
func (c *Catalog) Chips() map[string]Chip {
	if c.chips == nil {
		c.chips = map[string]Chip{}
		for name, figures := range sim.Chips() {
			c.chips[name] = Chip{Chip: figures, Measured: sim.MeasuredOf(name)}
		}
	}
	return c.chips
}

// Chip returns one chip.
func (c *Catalog) Chip(name string) (Chip, error) {
	chip, ok := c.Chips()[name]
	if !ok {
		return chip, spell.Unknown("chip", name, slices.Collect(maps.Keys(c.Chips())))
	}
	return chip, nil
}

// DefineChip adds a chip, or replaces one for the backends that are opened from now on.
func (c *Catalog) DefineChip(name string, chip Chip) error {
	if !chipName.MatchString(name) {
		const rule = "a chip's name is a letter and then letters, digits, dots, dashes or underscores"
		return fmt.Errorf("%s; got %q", rule, name)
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
		if err := c.register(b); err != nil {
			return err
		}
	}
	return nil
}

func (c *Catalog) register(b device.Backend) error {
	_, unknown := c.Open(b.Name)
	switch hasOwnKind := kindName.MatchString(b.Kind) && b.Kind != "cpu"; {
	case unknown == nil || b.Name == "":
		return fmt.Errorf("backend %q needs a name that is not taken", b.Name)
	case b.Device == nil && b.Model == nil:
		return fmt.Errorf("backend %q needs a Device, a Model or both", b.Name)
	case b.Count < 0 || b.Memory < 0 || !isPrice(b.Price) || !hasOwnKind:
		const needs = `a Count, a Memory and a Price of at least 0, and a lower-case Kind other than "cpu"`
		return fmt.Errorf("backend %q needs %s", b.Name, needs)
	case b.Memory != 0 && b.Model != nil:
		return fmt.Errorf("backend %q has a Model, whose Spec gives its memory; leave Memory out", b.Name)
	}
	backend := c.backend(b.Name, b.Kind, b.Count, nominalCPU{cmp.Or(b.Memory, limit.MachineMemory())})
	backend.Device, backend.Price = cmp.Or(b.Device, c.engine), b.Price
	if b.Model != nil {
		if err := useForeignModel(backend, b.Model); err != nil {
			return err
		}
	}
	c.backends[b.Name] = backend
	return nil
}

func useForeignModel(backend *hardware.Backend, model sim.Model) (err error) {
	backend.Foreign = true
	backend.Model, err = newCheckedModel(backend.Name, model)
	return err
}

func isPrice(price float64) bool { return price >= 0 && price <= 1e12 } // NaN is not.

// Names returns the backends that have a name of their own, sorted. Any CHIP_COUNT or CHIP_TOPOLOGY
// is one too.
func (c *Catalog) Names() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(presets)), maps.Keys(c.backends))
	return slices.Sorted(slices.Values(append(names, "tpu_v3_2x2")))
}

// Open returns the backend with a name, the same one each time.
func (c *Catalog) Open(name string) (*hardware.Backend, error) {
	if backend, ok := c.backends[name]; ok {
		return backend, nil
	}
	if spec, ok := presets[name]; ok {
		return c.open(name, spec)
	}
	parts := sizedName.FindStringSubmatch(name)
	if parts != nil {
		chip, size := parts[1], parts[2]
		if _, ok := c.Chips()[chip]; ok {
			return c.open(name, Cluster{Chip: chip, Topology: size})
		}
	}
	return nil, c.unknownBackend(name)
}

// sizeInName finds the size in a name, even in one such as "H100x256".
var sizeInName = regexp.MustCompile(`_(\d+(?:x\d+)*)$|[-x:* ](\d+)$`)

// unknownBackend suggests the nearest name. It tries each chip at the size that the name seems to ask for, or else 8.
func (c *Catalog) unknownBackend(name string) error {
	size := "8"
	parts := sizeInName.FindStringSubmatch(name)
	if parts != nil {
		size = cmp.Or(parts[1], parts[2])
	}
	names := c.Names()
	for chip := range c.Chips() {
		names = append(names, chip+"_"+size)
	}
	if _, ok := spell.Near(name, names); ok {
		return spell.Unknown("backend", name, names)
	}
	const hint = "a name is like h100_8 or tpu_v5p_4x4x8, and `tlua backends` lists them"
	return fmt.Errorf("%w; %s", spell.Unknown("backend", name, nil), hint)
}
