// Package devices finds backends by name. Every backend computes real values on this machine's CPU;
// a simulated one also has the memory of its chips, and a model of their speed.
package devices

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"

	"github.com/tlua/tlua/devices/cpu"
	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/device"
)

// Catalog holds the chips and backends of one runtime. It is for one goroutine at a time.
type Catalog struct {
	engine   device.Device
	chips    map[string]Chip
	backends map[string]*hardware.Backend
	clusters map[string]*hardware.Backend
	// definitions counts those of chips, and revision is the number of the last that is in force.
	definitions, revision int
}

// NewCatalog returns the built-in backends. Engine is what computes their values: nil for the CPU
// device, or another such as the reference evaluator.
func NewCatalog(engine device.Device) *Catalog {
	c := &Catalog{engine: cmp.Or[device.Device](engine, cpu.Device{}), clusters: map[string]*hardware.Backend{}}
	c.backends = map[string]*hardware.Backend{"cpu": c.backend("cpu", "cpu", 0, nominalCPU{limit.MachineMemory()})}
	c.backends["cpu"].Argument = "cpu"
	return c
}

func (c *Catalog) backend(name, kind string, count int, model sim.Model) *hardware.Backend {
	return &hardware.Backend{
		Name: name, Kind: kind, Count: count,
		Device: c.engine, Model: model, Host: c.engine, HostModel: nominalCPU{limit.MachineMemory()},
	}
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
	switch {
	case unknown == nil || b.Name == "":
		return fmt.Errorf("backend %q needs a name that is not taken", b.Name)
	case b.Device == nil && b.Model == nil:
		return fmt.Errorf("backend %q needs a Device, a Model or both", b.Name)
	case b.Count < 0 || b.Memory < 0 || !isPrice(b.Price) || !isKind(b.Kind):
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

var kindName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)

// isKind reports whether accelerators can go by a name.
func isKind(kind string) bool { return kindName.MatchString(kind) && kind != "cpu" }

// Revision differs whenever the chips do.
func (c *Catalog) Revision() int { return c.revision }

// Save returns a function that undoes the definitions of chips from now on. It may be called many times.
func (c *Catalog) Save() (restore func()) {
	// A few new clusters may stay, since programs are compiled for a backend and not for its name.
	const spareClusters = 64
	revision, chips, clusters := c.revision, maps.Clone(c.chips), maps.Clone(c.clusters)
	return func() {
		if c.revision != revision || len(c.clusters) > len(clusters)+spareClusters {
			c.revision, c.chips, c.clusters = revision, maps.Clone(chips), maps.Clone(clusters)
		}
	}
}

// Open returns the backend with a name, the same one each time.
func (c *Catalog) Open(name string) (*hardware.Backend, error) {
	backend := cmp.Or(c.backends[name], c.clusters[name])
	if backend != nil {
		return backend, nil
	}
	spec, err := c.Describe(name)
	if err != nil {
		return nil, err
	}
	return c.open(name, spec)
}
