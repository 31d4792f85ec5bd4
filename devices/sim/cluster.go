package sim

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/runtime/tensor"
)

const maxDevices = 1 << 20

// Cluster is a number of identical chips. It is a hardware.Model.
type Cluster struct {
	chip Chip
	// torus is the shape of one slice, in chips. Devices are numbered row-major within a slice.
	torus         []int
	chips, slices int
	nccl          nccl
}

// NewCluster returns a cluster of some slices, each with chips in the given topology. A topology of
// one number is a count, which is arranged as squarely as it allows.
func NewCluster(chip Chip, topology []int, sliceCount int) (*Cluster, error) {
	if err := chip.Check(); err != nil {
		return nil, err
	}
	chip.Cores = max(chip.Cores, 1)
	c := &Cluster{chip: chip, torus: slices.Clone(topology), chips: 1, slices: sliceCount, nccl: networkFile().Library}
	for _, size := range append([]int{sliceCount}, topology...) {
		if size < 1 || size > maxDevices/chip.Cores/c.chips {
			return nil, fmt.Errorf("a cluster has 1 to %d devices, got %d slices of %v chips",
				maxDevices, sliceCount, topology)
		}
		c.chips *= size
	}
	maxAxes := max(chip.TorusAxes, 1)
	if len(topology) > maxAxes {
		return nil, fmt.Errorf("a topology of this chip has at most %d axes, got %v", maxAxes, topology)
	}
	if len(topology) == 1 && chip.TorusAxes > 0 {
		c.torus = chip.sliceShape(topology[0])
	}
	return c, nil
}

// Kind is the part of a device's name before its id.
func (c *Cluster) Kind() string { return c.chip.Kind }

// Devices is the number of devices.
func (c *Cluster) Devices() int { return c.chips * c.chip.Cores }

// perDevice divides a figure of the chip among its cores.
func (c *Cluster) perDevice(figure float64) float64 { return figure / float64(c.chip.Cores) }

// Memory is the capacity of one device.
func (c *Cluster) Memory() int64 { return int64(c.perDevice(c.chip.Memory)) }

// PeakFlops prices every dtype wider than 16 bits as f32.
func (c *Cluster) PeakFlops(d tensor.DType) float64 {
	if d.Size() <= 2 {
		return c.perDevice(c.chip.Flops)
	}
	return c.perDevice(c.chip.FlopsF32)
}
