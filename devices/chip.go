package devices

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/spell"
)

var chipName = regexp.MustCompile(`^[A-Za-z][\w.-]*$`)

// Chip is a chip that clusters can be made of.
type Chip struct {
	sim.Chip
	Prices   Prices
	Measured sim.Measured
	builtIn  bool
}

// Figures is what a script or a file says of a chip: how it differs from the one that it is like, or else from the
// defaults of its kind.
type Figures struct {
	sim.Chip
	Like string `json:"like"`
}

// Chips returns the chips by name. The caller must not change the map.
func (c *Catalog) Chips() map[string]Chip {
	if c.chips == nil {
		c.chips = map[string]Chip{}
		for name, figures := range sim.Chips() {
			c.chips[name] = Chip{Chip: figures, Measured: sim.MeasuredOf(name), builtIn: true}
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

// NewChip returns the chip that some figures describe. Overlay sets those that are stated, and leaves the others.
func (c *Catalog) NewChip(overlay func(*Figures) error) (Chip, error) {
	var stated Figures
	if err := overlay(&stated); err != nil {
		return Chip{}, err
	}
	base := Chip{Chip: sim.Defaults(stated.Kind)}
	if stated.Like != "" {
		like, err := c.Chip(stated.Like)
		if err != nil {
			return Chip{}, err
		}
		base = Chip{Chip: like.Chip, Prices: like.Prices}
		base.Source = "like " + stated.Like
	}
	if stated.Memory != 0 { // It is then all for the program, unless the runtime's share is stated too.
		base.RuntimeMemory = 0
	}
	all := Figures{Chip: base.Chip}
	err := overlay(&all)
	return Chip{Chip: all.Chip, Prices: base.Prices}, err
}

// DefineChip adds a chip, or replaces one for the backends that are opened from now on.
func (c *Catalog) DefineChip(name string, chip Chip) error {
	if !chipName.MatchString(name) {
		const rule = "a chip's name is a letter and then letters, digits, dots, dashes or underscores"
		return fmt.Errorf("%s; got %q", rule, name)
	}
	if err := chip.check(); err != nil {
		return err
	}
	c.Chips()[name] = chip
	c.definitions++
	c.revision = c.definitions
	maps.DeleteFunc(c.clusters, func(_ string, b *hardware.Backend) bool { return b.Chip == name })
	return nil
}

// hasOwnKind reports whether a chip is neither a GPU nor a TPU, so that its figures give no prices.
func (chip Chip) hasOwnKind() bool { return chip.Kind != "gpu" && chip.Kind != "tpu" }

func (chip Chip) check() error {
	pricesAllWork := chip.Prices.Compute != nil && chip.Prices.Communicate != nil
	switch {
	case !chip.hasOwnKind():
		return chip.Check()
	case !pricesAllWork || !isKind(chip.Kind):
		const other = `or, for a chip with both compute and communicate, any lower-case word but "cpu"`
		return fmt.Errorf(`kind must be "gpu" or "tpu" %s; got %q`, other, chip.Kind)
	case chip.Flops == 0 || chip.Memory < 1 || chip.Memory > 1<<62:
		return errors.New("a chip needs flops, its peak on 16-bit floats, and a memory of at most 2^62 bytes")
	}
	return chip.dataSheet().Check()
}

// dataSheet is the spec of a chip of its own kind.
func (chip Chip) dataSheet() sim.Spec {
	return sim.Spec{
		Memory: int64(chip.Memory), RuntimeMemory: int64(chip.RuntimeMemory),
		Peaks: chip.Peaks, MemoryBandwidth: chip.MemoryBandwidth, NodeSize: chip.NodeSize,
	}
}
