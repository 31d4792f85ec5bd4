// Package report holds what a simulation predicts.
package report

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/tlua/tlua/internal/units"
)

// Report is the predicted cost of one run of a program. Sizes are those of the worst device.
type Report struct {
	Backend string `json:"backend"`
	// Devices counts those that the program uses.
	Devices int `json:"devices"`

	// Settings and TokensPerSecond are those of an estimate, and otherwise empty.
	Settings        map[string]any `json:"settings,omitempty"`
	TokensPerSecond float64        `json:"tokens_per_second,omitempty"`

	// StepSeconds is the sum of the next three, which are those of the device that computes longest.
	StepSeconds    float64 `json:"step_seconds"`
	ComputeSeconds float64 `json:"compute_seconds"`
	// ExposedSeconds is the time that it waits for its own collectives, and IdleSeconds for other devices.
	ExposedSeconds float64 `json:"exposed_seconds"`
	IdleSeconds    float64 `json:"idle_seconds"`
	// CommSeconds is the time of all its collectives, of which some may hide behind its kernels.
	CommSeconds float64 `json:"comm_seconds"`

	// Flops counts the arithmetic of the whole program once, however many devices repeat it.
	Flops float64 `json:"flops"`
	// MFU is the share of the devices' peak that its matrix products use, from 0 to 1.
	MFU float64 `json:"mfu"`

	PeakBytes     int64  `json:"peak_bytes"`
	CapacityBytes int64  `json:"capacity_bytes"`
	Fits          bool   `json:"fits"`
	Memory        Memory `json:"memory"`
	// Largest lists the script lines that own most of the peak.
	Largest []Value `json:"largest"`

	// CommBytes is what the worst device receives.
	CommBytes   float64      `json:"comm_bytes"`
	Collectives []Collective `json:"collectives"`
	Notes       []string     `json:"notes"`

	// Meshes lists those that the program uses, and Timeline has a lane for each class of device.
	Meshes   []Mesh `json:"meshes"`
	Timeline []Lane `json:"timeline"`
}

// Memory splits the peak by what the bytes are for.
type Memory struct {
	// Parameters are the arguments that a gradient is taken by, and Optimizer those that only their update reads.
	Parameters int64 `json:"parameters"`
	Gradients  int64 `json:"gradients"`
	Optimizer  int64 `json:"optimizer"`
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
	Where string `json:"where"`
	Bytes int64  `json:"bytes"`
}

// Collective sums up the like collectives, or copies between devices, of one script line.
type Collective struct {
	// Kind is all_reduce, all_gather, reduce_scatter, all_to_all, permute or copy.
	Kind string   `json:"kind"`
	Axes []string `json:"axes"`
	// Bytes and Seconds are totals over Count runs.
	Bytes   float64 `json:"bytes"`
	Count   int     `json:"count"`
	Seconds float64 `json:"seconds"`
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

// shownRemedies is how many arguments one line of advice names.
const shownRemedies = 3

func (c Collective) advice() string {
	var changes []string
	for _, r := range c.Remedies[:min(len(c.Remedies), shownRemedies)] {
		changes = append(changes, fmt.Sprintf("%s as %q", r.Name, r.Spec))
	}
	if more := len(c.Remedies) - shownRemedies; more > 0 {
		changes = append(changes, fmt.Sprintf("%d more", more))
	}
	return "it would go away with " + strings.Join(changes, " and ")
}

// shownCollectives is how many rows the summary has room for.
const shownCollectives = 12

// String is a summary for a terminal.
func (r *Report) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(format string, args ...any) { _, _ = fmt.Fprintf(w, "\n"+format, args...) } // A Builder takes all.
	size := func(bytes int64) string { return units.Bytes(float64(bytes)) }
	verdict := map[bool]string{true: "fits in", false: "DOES NOT FIT in"}[r.Fits]
	m := r.Memory

	fmt.Fprintf(&text, "Prediction for %s, %d in use", r.Backend, r.Devices)
	row("  step time\t%s (compute %s, communication %s)", units.Seconds(r.StepSeconds), units.Seconds(r.ComputeSeconds), units.Seconds(r.CommSeconds))
	row("  arithmetic\t%s, MFU %.1f%%", units.Flops(r.Flops), 100*r.MFU)
	row("  peak memory\t%s a device, %s %s", size(r.PeakBytes), verdict, size(r.CapacityBytes))
	row("  \targuments %s, results %s, activations %s, temporaries %s", size(m.Arguments), size(m.Results), size(m.Activations), size(m.Temporaries))
	row("  traffic\t%s received by the busiest device", units.Bytes(r.CommBytes))
	if len(r.Collectives) > 0 {
		row("")
		row("  collective\taxes\tcount\tbytes\ttime\twhere\twhy")
	}
	for _, c := range r.Collectives[:min(len(r.Collectives), shownCollectives)] {
		row("  %s\t%s\t%d\t%s\t%s\t%s\t%s", c.Kind, strings.Join(c.Axes, ","), c.Count, units.Bytes(c.Bytes), units.Seconds(c.Seconds), c.Where, c.Why)
		if len(c.Remedies) > 0 {
			row("  \t\t\t\t\t\t%s", c.advice())
		}
	}
	if more := len(r.Collectives) - shownCollectives; more > 0 {
		row("  and %d more, in the report's collectives", more)
	}
	for _, note := range r.Notes {
		row("  Note: %s", note)
	}
	_ = w.Flush()
	return text.String()
}
