package report

// trace is a file of Chrome's Trace Event Format, which Perfetto opens.
type trace struct {
	DisplayTimeUnit string            `json:"displayTimeUnit"`
	Metadata        map[string]string `json:"metadata"`
	TraceEvents     []traceEvent      `json:"traceEvents"`
}

// The phases, or kinds, of the format's events.
const (
	phaseSlice    = "X"
	phaseCounter  = "C"
	phaseMetadata = "M"
)

// traceEvent has its times in microseconds.
type traceEvent struct {
	Phase    string         `json:"ph"`
	Name     string         `json:"name"`
	Category string         `json:"cat,omitempty"`
	Process  int            `json:"pid"`
	Thread   int            `json:"tid"`
	Start    float64        `json:"ts"`
	Duration *float64       `json:"dur,omitempty"`
	Args     map[string]any `json:"args"`
}

func microseconds(nanoseconds int64) float64 { return float64(nanoseconds) / 1e3 }

func (r *Prediction) trace() trace { return newTrace(r.headline(), caveat, "predicted", r.Timeline) }

// newTrace makes a process of each lane, and a thread of each track. The times are "predicted" or "measured".
func newTrace(summary, caveat, times string, lanes []Lane) trace {
	t := trace{
		DisplayTimeUnit: "ns",
		Metadata:        map[string]string{"summary": summary, "caveat": caveat},
		TraceEvents:     []traceEvent{},
	}
	// Threads are numbered after the processes, since viewers take one with a process's id for its main thread.
	thread := len(lanes)
	for i, lane := range lanes {
		process := i + 1
		t.addMetadata(process, 0, "process_name", "name", lane.Device+" ("+times+")")
		t.addMetadata(process, 0, "process_sort_index", "sort_index", process)
		for _, track := range lane.tracks() {
			thread++
			t.addMetadata(process, thread, "thread_name", "name", track.stream)
			t.addMetadata(process, thread, "thread_sort_index", "sort_index", thread)
			for _, s := range track.spans {
				t.addSlice(process, thread, s)
			}
		}
		for _, level := range lane.Memory {
			t.addMemoryLevel(process, level)
		}
	}
	return t
}

func (t *trace) addMetadata(process, thread int, name, key string, value any) {
	t.TraceEvents = append(t.TraceEvents, traceEvent{
		Phase: phaseMetadata, Name: name, Process: process, Thread: thread,
		Args: map[string]any{key: value},
	})
}

func (t *trace) addSlice(process, thread int, s span) {
	t.TraceEvents = append(t.TraceEvents, traceEvent{
		Phase: phaseSlice, Name: s.title(), Category: s.category(), Process: process, Thread: thread,
		Start: microseconds(s.start), Duration: new(microseconds(s.end - s.start)),
		Args: s.arguments(),
	})
}

func (t *trace) addMemoryLevel(process int, level Level) {
	t.TraceEvents = append(t.TraceEvents, traceEvent{
		Phase: phaseCounter, Name: "memory", Process: process,
		Start: microseconds(nanoseconds(level.Seconds)),
		Args:  map[string]any{"bytes": level.Bytes},
	})
}

// arguments are what a viewer shows of a selected slice.
func (e *Event) arguments() map[string]any {
	args := map[string]any{"where": e.Where}
	if e.Scope != "" {
		args["scope"] = e.Scope
	}
	if e.Detail != "" {
		args["detail"] = e.Detail
	}
	if e.Bytes > 0 {
		args["bytes"] = e.Bytes
	}
	if e.AllocatedBytes > 0 {
		args["allocated_bytes"] = e.AllocatedBytes
	}
	return args
}

// title tells the directions apart, since Perfetto colours and groups slices by name.
func (e *Event) title() string {
	switch {
	case e.WeightGradient:
		return e.Name + " (weight gradients)"
	case e.Backward:
		return e.Name + " (backward)"
	}
	return e.Name
}

func (e *Event) category() string {
	switch {
	case e.Kind != "":
		return e.Kind
	case e.Stream != computeStream:
		return "communication"
	case e.Name == bubbleName:
		return "bubble"
	case e.Merged:
		return "merged"
	case e.WeightGradient:
		return "weight-gradient"
	case e.Backward:
		return "backward"
	}
	return "forward"
}
