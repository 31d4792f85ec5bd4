package sim

import (
	"fmt"
	"slices"
)

// MaxDevices is the most that a cluster can have.
const MaxDevices = 1 << 20

// Cluster is the [Model] of a number of identical GPUs or TPUs.
type Cluster struct {
	chip Chip
	spec Spec
	// torus is the shape of one slice, in chips. Devices are numbered row-major within a slice.
	torus         []int
	chips, slices int

	kernels kernelLibrary
	nccl    nccl
}

// NewCluster returns a cluster of some slices, each with chips in the given topology. A topology of
// one number is a count, which is arranged as squarely as it allows.
func NewCluster(chip Chip, topology []int, sliceCount int) (*Cluster, error) {
	if err := chip.Check(); err != nil {
		return nil, err
	}
	chip.Cores = max(chip.Cores, 1)
	c := &Cluster{
		chip: chip, torus: slices.Clone(topology), chips: 1, slices: sliceCount,
		kernels: chipFile().Kernels, nccl: networkFile().Library,
	}
	for _, size := range append([]int{sliceCount}, topology...) {
		if size < 1 || size > MaxDevices/chip.Cores/c.chips {
			return nil, fmt.Errorf("a cluster has 1 to %d devices, got %d slices of %v chips",
				MaxDevices, sliceCount, topology)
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
	c.spec = Spec{
		Memory:          int64(c.perDevice(chip.Memory)),
		RuntimeMemory:   int64(c.perDevice(chip.RuntimeMemory)),
		Peaks:           chip.dividedBy(float64(chip.Cores)),
		MemoryBandwidth: c.perDevice(chip.MemoryBandwidth),
		NodeSize:        c.chipsPerNode() * chip.Cores,
	}
	return c, nil
}

// chipsPerNode is how many the cluster has in each node, rack or slice. A job that spans racks takes as many from each,
// if that leaves them over half full: 256 chips in racks of 72 are four times 64.
func (c *Cluster) chipsPerNode() int {
	if c.chip.TorusAxes > 0 {
		return c.chips / c.slices
	}
	if c.chip.Fabric == Rack && c.chips > c.chip.NodeSize {
		for taken := c.chip.NodeSize; 2*taken > c.chip.NodeSize; taken-- {
			if c.chips%taken == 0 {
				return taken
			}
		}
	}
	return c.chip.NodeSize
}

// Devices is the number of devices.
func (c *Cluster) Devices() int { return c.chips * c.chip.Cores }

// Spec implements [Model].
func (c *Cluster) Spec() Spec { return c.spec }

// perDevice divides a figure of the chip among its cores.
func (c *Cluster) perDevice(figure float64) float64 { return figure / float64(c.chip.Cores) }
