package serving

// Engine describes the software that serves a model: how it forms its steps, how it keeps its cache, and what the
// host costs it. docs/serving.md lists the switches.
type Engine struct {
	// MaxBatch bounds the sequences that a replica runs at once, and MaxTokens the tokens of a step.
	MaxBatch  int `json:"max_batch"`
	MaxTokens int `json:"max_tokens"`
	// ChunkedPrefill fills a step up with a part of a prompt. Without it, only a prompt that no step holds is cut.
	ChunkedPrefill bool `json:"chunked_prefill"`
	// MixedSteps lets sequences decode in a step that reads prompts. Without it they wait until none is left.
	MixedSteps bool `json:"mixed_steps"`
	// Lookahead forms each step while the one before it runs, so a request that comes meanwhile waits for another.
	Lookahead bool `json:"lookahead"`

	// Preemption admits a request if its prompt fits. When the cache is full, the newest loses its place, and is read
	// again later. Without it, a request is admitted only with room for all of its output.
	Preemption bool `json:"preemption"`
	// PageTokens is the unit in which the cache is handed out.
	PageTokens int `json:"page_tokens"`
	// MemoryShare is how much of a device's memory the engine takes, and Reserve how much goes to its own buffers.
	MemoryShare float64 `json:"memory_share"`
	Reserve     float64 `json:"reserve"`
	// CacheShare is how much the cache takes of what then remains beside the weights and the activations.
	CacheShare float64 `json:"cache_share"`

	// StepSeconds is the host's time for a step that the devices wait for, and SequenceSeconds more for each sequence.
	StepSeconds     float64 `json:"step_seconds"`
	SequenceSeconds float64 `json:"sequence_seconds"`
	// RequestSeconds is the time that a request spends in the server before the scheduler sees it.
	RequestSeconds float64 `json:"request_seconds"`
	// Dispatch is the host's time to launch a kernel of a step with prompts. Other steps are replayed as a whole.
	Dispatch float64 `json:"dispatch"`

	// LaunchShare is what a kernel pays of the chip's time for a launch, when it is queued behind another.
	LaunchShare float64 `json:"launch_share"`
	// TrafficShare is what the engine's fused kernels leave of the time of the model's elementwise ones.
	TrafficShare float64 `json:"traffic_share"`
	// LatencyShare is what its own all-reduce within a node takes of the collective library's latency.
	LatencyShare float64 `json:"latency_share"`
	// TransferTime is the rest of that all-reduce, which grows with its bytes, as a multiple of the library's alone.
	TransferTime float64 `json:"transfer_time"`
}
