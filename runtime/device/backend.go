package device

import "github.com/tlua/tlua/devices/sim"

// Backend is a set of a host's own devices, all alike. The CPU is beside them as "cpu:0". It has a Device, a Model
// or both.
type Backend struct {
	// Name is what selects the backend. It must not be that of a built-in one.
	Name string
	// Kind is the part of a device's name before its id, such as "npu". It is in lower case, and not "cpu".
	Kind string
	// Count is the number of devices, or 0 for as many as a mesh asks for.
	Count int
	// Memory is the bytes that each can hold, where there is no Model to say so. Zero is the memory of this machine.
	Memory int64
	// Device computes for all of them. Without one, this machine's CPU does.
	Device Device
	// Model predicts what work costs on them. Without one, each is priced as a nominal CPU core.
	Model sim.Model
	// Price is what one device costs for an hour, or 0 if that is not known.
	Price float64
}
