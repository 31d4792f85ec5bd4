// Package hardware describes a backend: which devices it has, what computes for them, and what prices
// work on them.
package hardware

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/runtime/device"
)

// HostName is the device that every backend has.
const HostName = "cpu:0"

// Backend is a set of identical devices, and the host beside them. It must not change once in use.
type Backend struct {
	Name string
	// Argument is what --backend takes to open it in another process. It is empty for a script's or a host's own chip.
	Argument string
	// Kind is the part of a device's name before its id, such as "gpu".
	Kind string
	// Count is the number of devices, or 0 for as many as a mesh asks for.
	Count int

	// Device computes the values of all the devices, and Model predicts what that would cost. The host has its own.
	Device, Host     device.Device
	Model, HostModel sim.Model
	// Foreign marks a Model that a host or a script wrote. Nothing is known of its prices but what its Spec says.
	Foreign bool

	// Chip names the chip of a simulated cluster, and Measured says what predictions for it have been compared with.
	Chip     string
	Measured sim.Measured
	// Price is what one device costs for an hour, or 0 if that is not known.
	Price float64
}

// IsCPU reports whether this is the default backend, whose devices are all the host.
func (b *Backend) IsCPU() bool { return b.Name == "cpu" }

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
		first, last := b.DeviceName(0), b.DeviceName(b.Count-1)
		return fmt.Sprintf("backend %s has %d devices, %s to %s", b.Name, b.Count, first, last)
	}
}
