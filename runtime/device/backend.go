package device

// Backend is a set of a host's own devices, all alike. The CPU is beside them as "cpu:0". A simulation
// prices each at the nominal speed of one CPU core.
type Backend struct {
	// Name is what selects the backend. It must not be that of a built-in one.
	Name string
	// Kind is the part of a device's name before its id, such as "npu". It is in lower case, and not "cpu".
	Kind string
	// Count is the number of devices, or 0 for as many as a mesh asks for.
	Count int
	// Memory is the bytes that each can hold. Zero is the memory of this machine.
	Memory int64
	// Device computes for all of them.
	Device Device
}
