package eval

import "github.com/tlua/tlua/internal/graph"

// Stopwatch is the [device.Env] of a run that is profiled. A program that does not use it is timed as one kernel.
type Stopwatch interface {
	// Lap says that a kernel has just ended, and which nodes it has computed. It began when the one before ended.
	Lap(nodes []*graph.Node)
}
