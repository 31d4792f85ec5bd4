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

	// StepSeconds is the sum of ComputeSeconds and CommSeconds.
	StepSeconds    float64 `json:"step_seconds"`
	ComputeSeconds float64 `json:"compute_seconds"`
	CommSeconds    float64 `json:"comm_seconds"`

	// Flops counts the arithmetic of the whole program once, however many devices repeat it.
	Flops float64 `json:"flops"`
	// MFU is the share of the devices' peak that its matrix products use, from 0 to 1.
	MFU float64 `json:"mfu"`

	PeakBytes     int64  `json:"peak_bytes"`
	CapacityBytes int64  `json:"capacity_bytes"`
	Fits          bool   `json:"fits"`
	Memory        Memory `json:"memory"`
	// Largest lists the largest values that are alive at the peak.
	Largest []Value `json:"largest"`

	// CommBytes is what the worst device receives.
	CommBytes   float64      `json:"comm_bytes"`
	Collectives []Collective `json:"collectives"`
	Notes       []string     `json:"notes"`
}

// Memory splits the peak by what the bytes are for.
type Memory struct {
	Arguments int64 `json:"arguments"`
	Results   int64 `json:"results"`
	// Activations are made by a forward pass and kept for its backward pass.
	Activations int64 `json:"activations"`
	Temporaries int64 `json:"temporaries"`
}

// Value is one device's block of a tensor.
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
