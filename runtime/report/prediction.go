package report

// Prediction is the predicted cost of one run of a program. Sizes are those of the worst device.
type Prediction struct {
	// Program names the StableHLO module that is predicted, if it is one.
	Program string `json:"program,omitempty"`
	Backend string `json:"backend"`
	// Devices counts those that the program uses.
	Devices int `json:"devices"`

	// Settings and TokensPerSecond are those of an estimate, and otherwise empty.
	Settings        map[string]any `json:"settings,omitempty"`
	TokensPerSecond float64        `json:"tokens_per_second,omitempty"`

	// Parameters counts the weights of an estimate's model, or those that a program takes a gradient by.
	// ActiveParameters counts those that one token meets, if experts make that fewer.
	Parameters       int64 `json:"parameters,omitempty"`
	ActiveParameters int64 `json:"active_parameters,omitempty"`
	// Training is empty unless an estimate is given a number of tokens.
	Training Training `json:"training,omitzero"`

	// StepSeconds is the sum of the next three, which are those of the device that computes longest.
	StepSeconds    float64 `json:"step_seconds"`
	ComputeSeconds float64 `json:"compute_seconds"`
	// ExposedSeconds is the time that it waits for its own collectives, and IdleSeconds for other devices.
	ExposedSeconds float64 `json:"exposed_seconds"`
	IdleSeconds    float64 `json:"idle_seconds"`
	// BubbleSeconds and LaunchSeconds are parts of the idle time: the waits for the other stages of a pipeline, and
	// those for the host to launch kernels.
	BubbleSeconds float64 `json:"bubble_seconds"`
	LaunchSeconds float64 `json:"launch_seconds"`
	// Blocks and Lines split the compute time by scope and by script line, the slowest first.
	Blocks []Block `json:"blocks"`
	Lines  []Line  `json:"lines"`
	// CommSeconds is the time of all its collectives, of which some may hide behind its kernels.
	CommSeconds float64 `json:"comm_seconds"`

	// Flops counts the arithmetic of the whole program once, however many devices repeat it.
	Flops float64 `json:"flops"`
	// MFU is the share of the devices' peak that its matrix products use, from 0 to 1.
	MFU float64 `json:"mfu"`

	// PeakBytes is that of the live tensors. ReservedBytes is what the framework's allocator takes from the device to
	// hold them, and RuntimeBytes what the driver and the collectives take besides.
	PeakBytes     int64 `json:"peak_bytes"`
	ReservedBytes int64 `json:"reserved_bytes"`
	RuntimeBytes  int64 `json:"runtime_bytes"`
	CapacityBytes int64 `json:"capacity_bytes"`
	// Fits says that [Prediction.NeededBytes] is within the capacity.
	Fits   bool   `json:"fits"`
	Memory Memory `json:"memory"`
	// FullestDevice names the one with that peak, and Largest lists the script lines that own most of it.
	FullestDevice string  `json:"fullest_device"`
	Largest       []Value `json:"largest"`

	// CommBytes is what the worst device receives.
	CommBytes   float64      `json:"comm_bytes"`
	Collectives []Collective `json:"collectives"`

	// Advice is empty unless the program does not fit, or waits for much of its time.
	Advice []Advice `json:"advice"`
	// Notes say what the prediction assumes, and where no measured run is behind it.
	Notes []string `json:"notes"`

	// Parts has an entry for each part of a pipelined model.
	Parts []Part `json:"parts"`
	// Meshes lists those that the program uses. Timeline has a lane for each set of devices that do the same.
	Meshes   []Mesh `json:"meshes"`
	Timeline []Lane `json:"timeline"`
}

// NeededBytes is the least capacity that a device must offer. A stored report may have no reserved bytes.
func (r *Prediction) NeededBytes() int64 { return max(r.ReservedBytes, r.PeakBytes) + r.RuntimeBytes }

// Memory splits the peak by what the bytes are for.
type Memory struct {
	// Parameters are the weights: the arguments with respect to which a gradient is taken.
	Parameters int64 `json:"parameters"`
	Gradients  int64 `json:"gradients"`
	// Optimizer is the state of the optimiser: the arguments that only the update of the weights reads.
	Optimizer int64 `json:"optimizer"`
	// Arguments are all the others.
	Arguments int64 `json:"arguments"`
	Results   int64 `json:"results"`
	// Activations are made by a forward pass and kept for its backward pass.
	Activations int64 `json:"activations"`
	Temporaries int64 `json:"temporaries"`
}

// Value is what one device holds of the tensors of a script line, or of some arguments.
type Value struct {
	What  string `json:"what"`
	Scope string `json:"scope"`
	Where string `json:"where"`
	Bytes int64  `json:"bytes"`
}

// Collective sums up the collectives of one kind, or the copies between devices, that one script line causes.
type Collective struct {
	// Kind is all_reduce, all_gather, reduce_scatter, all_to_all, permute or copy.
	Kind string   `json:"kind"`
	Axes []string `json:"axes"`
	// Bytes and Seconds are totals over Count runs.
	Bytes   float64 `json:"bytes"`
	Count   int     `json:"count"`
	Seconds float64 `json:"seconds"`
	Scope   string  `json:"scope"`
	Where   string  `json:"where"`
	Why     string  `json:"why"`
	// From and To are the two layouts that disagreed, or the two devices of a copy.
	From string `json:"from"`
	To   string `json:"to"`
	// Remedies lists layouts of the arguments that together would remove it, where some are known.
	Remedies []Remedy `json:"remedies"`
}

// Remedy is a layout for an argument.
type Remedy struct {
	// Tensor counts from 0 among the tensors of all the arguments, and Name is how a script would put it.
	Tensor int    `json:"tensor"`
	Name   string `json:"name"`
	// Spec is as mesh:spec takes it.
	Spec string `json:"spec"`
}
