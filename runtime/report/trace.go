package report

// trace is a file of Chrome's Trace Event Format, which Perfetto opens.
type trace struct {
	DisplayTimeUnit string            `json:"displayTimeUnit"`
	Metadata        map[string]string `json:"metadata"`
	TraceEvents     []traceEvent      `json:"traceEvents"`
}

// traceEvent is a slice (phase X), a counter's value (C) or a name (M). Times are in microseconds.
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

// trace makes a process of each lane, and a thread of each track.
func (r *Prediction) trace() trace {
	t := trace{"ns", map[string]string{"summary": r.headline(), "caveat": caveat}, []traceEvent{}}
	add := func(e traceEvent) { t.TraceEvents = append(t.TraceEvents, e) }
	// Viewers take a thread that has the id of any process for that one's main thread.
	thread := len(r.Timeline)
	for i, lane := range r.Timeline {
		process := i + 1
		add(traceEvent{Phase: "M", Name: "process_name", Process: process, Args: map[string]any{"name": lane.Device + " (predicted)"}})
		add(traceEvent{Phase: "M", Name: "process_sort_index", Process: process, Args: map[string]any{"sort_index": process}})
		for _, track := range lane.tracks() {
			thread++
			add(traceEvent{Phase: "M", Name: "thread_name", Process: process, Thread: thread, Args: map[string]any{"name": track.stream}})
			add(traceEvent{Phase: "M", Name: "thread_sort_index", Process: process, Thread: thread, Args: map[string]any{"sort_index": thread}})
			for _, s := range track.spans {
				add(traceEvent{
					Phase: "X", Name: s.title(), Category: s.category(), Process: process, Thread: thread,
					Start: microseconds(s.start), Duration: new(microseconds(s.end - s.start)), Args: map[string]any{"where": s.Where},
				})
			}
		}
		for _, level := range lane.Memory {
			add(traceEvent{Phase: "C", Name: "memory", Process: process, Start: microseconds(nanoseconds(level.Seconds)), Args: map[string]any{"bytes": level.Bytes}})
		}
	}
	return t
}

// title tells the two directions apart, since Perfetto colours and groups slices by name.
func (e *Event) title() string {
	if e.Backward {
		return e.Name + " (backward)"
	}
	return e.Name
}

func (e *Event) category() string {
	switch {
	case e.Stream != computeStream:
		return "communication"
	case e.Merged:
		return "merged"
	case e.Backward:
		return "backward"
	}
	return "forward"
}
