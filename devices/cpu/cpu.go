// Package cpu is the device that computes on this machine's processor.
package cpu

import (
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/eval"
	"github.com/tlua/tlua/runtime/graph"
)

// Device is the processor as a [device.Device].
type Device struct{}

// Compile prepares g to run.
func (Device) Compile(g *graph.Graph) (device.Program, error) { return eval.Device{}.Compile(g) }
