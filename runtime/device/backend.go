package device

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tlua/tlua/runtime/graph"
	"github.com/tlua/tlua/runtime/tensor"
)

// HostName is the device that every backend has.
const HostName = "cpu:0"

// Backend is a set of like devices, and the host beside them. It must not change once in use.
type Backend struct {
	Name string
	// Kind is the part of a device's name before its id, such as "gpu".
	Kind string
	// Count is the number of devices, or 0 for as many as a mesh asks for.
	Count int

	Device, Host     Device
	Model, HostModel Model
}

// Model predicts what work costs on one kind of device.
type Model interface {
	// Memory is the capacity of one device, in bytes.
	Memory() int64
	// PeakFlops is the rate of its matrix units on a dtype.
	PeakFlops(d tensor.DType) float64
	// Compute returns the seconds that one kernel takes.
	Compute(k Kernel) float64
	// Communicate prices one collective or copy.
	Communicate(t Traffic) Passage
}

// Kernel is one launch on one device.
type Kernel struct {
	graph.Cost
	DType tensor.DType
	// Bytes is what it reads and writes of the device's memory.
	Bytes float64
	// Flash is that of the [Stack].
	Flash int
}

// Traffic is one collective, as one of its groups sees it.
type Traffic struct {
	// Kind is all_reduce, all_gather, reduce_scatter, all_to_all, permute or copy.
	Kind string
	// Bytes is the most that a device receives.
	Bytes float64
	// Group lists the ids of the devices. It is empty for a copy to or from the host.
	Group []int
}

// Passage is how some traffic gets through.
type Passage struct {
	Seconds float64
	// Link names the slowest links that it crosses, such as "nvlink". Traffic on the same links takes turns.
	Link string
	// Drag is the share of its time that kernels lose by running beside it.
	Drag float64
}

// DeviceName returns the name of the device with an id, such as "gpu:3".
func (b *Backend) DeviceName(id int) string { return b.Kind + ":" + strconv.Itoa(id) }

// ID is the inverse of [Backend.DeviceName]. It ignores a memory scope, as in "gpu:0/texture", and
// reports false for the host of an accelerator.
func (b *Backend) ID(name string) (id int, ok bool) {
	name, _, _ = strings.Cut(name, "/")
	number, ok := strings.CutPrefix(name, b.Kind+":")
	id, err := strconv.Atoi(number)
	return id, ok && err == nil && b.Has(id)
}

// Has reports whether there is a device with an id.
func (b *Backend) Has(id int) bool { return id >= 0 && (b.Count == 0 || id < b.Count) }

// Inventory says which devices there are, for an error message.
func (b *Backend) Inventory() string {
	switch b.Count {
	case 0:
		return fmt.Sprintf("backend %s has only %s devices", b.Name, b.Kind)
	case 1:
		return fmt.Sprintf("backend %s has 1 device, %s", b.Name, b.DeviceName(0))
	default:
		return fmt.Sprintf("backend %s has %d devices, %s to %s", b.Name, b.Count, b.DeviceName(0), b.DeviceName(b.Count-1))
	}
}

// Of returns what runs and what prices a value: on a named device if it is plain, or on a mesh.
func (b *Backend) Of(v *graph.Value) (Device, Model) {
	if v.Attr == nil && v.Device == HostName {
		return b.Host, b.HostModel
	}
	return b.Device, b.Model
}
