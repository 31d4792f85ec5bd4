package hardware

import "github.com/tlua/tlua/devices/sim"

// These are the names of package sim.
type (
	Model       = sim.Model
	Kernel      = sim.Kernel
	Cost        = sim.Cost
	Class       = sim.Class
	Product     = sim.Product
	Traffic     = sim.Traffic
	TrafficCost = sim.TrafficCost
)

// The classes of kernel.
const (
	Streaming   = sim.Streaming
	Elementwise = sim.Elementwise
	Reindexing  = sim.Reindexing
	Matrix      = sim.Matrix
	Attention   = sim.Attention
)
