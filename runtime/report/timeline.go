package report

// Mesh is a grid of devices that a program uses.
type Mesh struct {
	Names []string `json:"names"`
	Shape []int    `json:"shape"`
	// Links names, for each axis, the slowest links that its groups cross. It is empty for an axis of size 1.
	Links []string `json:"links"`
	// First is the name of the device at its first position.
	First string `json:"first"`
}

// Lane is what happens on each of a class of devices that all do the same, such as a stage of a pipeline.
type Lane struct {
	// Device names the one that stands for them.
	Device string `json:"device"`
	// Represents says which they are, as in "the 16 devices of stage 1". It is empty for a device by itself.
	Represents string `json:"represents"`
	// Events are in order of their start on each stream. One that lies within an earlier one of its
	// stream is a part of it. Only the first iterations of a long loop show their parts.
	Events []Event `json:"events"`
	// Memory holds the bytes in use from each moment until the next.
	Memory []Level `json:"memory"`
	// These are as in a [Prediction], for this device.
	PeakBytes     int64   `json:"peak_bytes"`
	ReservedBytes int64   `json:"reserved_bytes"`
	Largest       []Value `json:"largest"`
}

// Event is a kernel, a collective, or a loop or a pass of a pipeline that consists of those.
type Event struct {
	// Stream is "compute", or the name of some links.
	Stream string `json:"stream"`
	// Kind is set in a profile: forward, backward, communication, dispatch, tracing, compiling or lua.
	Kind  string `json:"kind,omitempty"`
	Name  string `json:"name"`
	Scope string `json:"scope,omitempty"`
	Where string `json:"where"`
	// Detail has the blocks that a kernel takes and gives, or the reason for a collective.
	Detail string `json:"detail,omitempty"`
	// Bytes is what the busiest device of a collective receives.
	Bytes float64 `json:"bytes,omitempty"`
	// AllocatedBytes is what a kernel of a profile asked for.
	AllocatedBytes int64 `json:"allocated_bytes,omitempty"`
	// Backward marks the work of a gradient.
	Backward bool `json:"backward"`
	// Pass marks a pass of a pipeline, and WeightGradient one that computes only the gradients of its weights.
	Pass           bool `json:"pass,omitempty"`
	WeightGradient bool `json:"weight_gradient,omitempty"`
	// Merged marks one that stands for many iterations of a loop or passes of a pipeline, and the waits between them.
	Merged  bool    `json:"merged"`
	Start   float64 `json:"start"`
	Seconds float64 `json:"seconds"`
}

// Level is the memory in use at a moment.
type Level struct {
	Seconds float64 `json:"seconds"`
	Bytes   int64   `json:"bytes"`
}

// Part is the cost of one part of a pipelined model, such as its embedding or one of its layers: what a device
// spends on it for one micro-batch, if nothing holds the device up.
type Part struct {
	ForwardSeconds  float64 `json:"forward_seconds"`
	BackwardSeconds float64 `json:"backward_seconds"`
	// KeptBytes are the activations that last from the forward pass to the backward one.
	KeptBytes int64 `json:"kept_bytes"`
}
