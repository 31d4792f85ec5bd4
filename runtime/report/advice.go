package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/units"
)

// Advice names what is most wrong with a program, and what to do about it.
type Advice struct {
	// Problem is "memory", "bubble", "launches", "communication", "idle" or "layouts".
	Problem string `json:"problem"`
	// Axes are the mesh axes whose collectives take longest, if the problem is communication.
	Axes []string `json:"axes"`
	// Cause and Try are sentences.
	Cause string `json:"cause"`
	Try   string `json:"try"`
	// Changes holds the settings of an estimate to change, if another estimate has shown that they help.
	Changes map[string]any `json:"changes"`
	// Constraints lists those to add to a JAX program, if another simulation has shown that together they help.
	Constraints []Constraint `json:"constraints,omitempty"`
}

// Constraint is a call of with_sharding_constraint.
type Constraint struct {
	// Where is the line of the program, and What the value there.
	Where string `json:"where"`
	What  string `json:"what"`
	// Spec is a PartitionSpec, as Python has it.
	Spec string `json:"spec"`
}

// muchWaiting is the share of a step from which its waits call for advice.
const muchWaiting = 0.3

// Diagnose returns the advice that follows from the report's own figures. It holds for any program, and so it names
// no setting of an estimate.
func (r *Prediction) Diagnose() []Advice {
	switch {
	case !r.Fits:
		return []Advice{r.adviceOnMemory()}
	case r.ExposedSeconds+r.IdleSeconds > muchWaiting*r.StepSeconds:
		return []Advice{r.adviceOnWaits()}
	}
	return nil
}

func (r *Prediction) adviceOnMemory() Advice {
	m := r.Memory
	type culprit struct {
		name  string
		bytes int64
		try   string
	}
	worst := slices.MaxFunc([]culprit{
		{
			"activations", m.Activations,
			"Try recomputing them with tl.checkpoint, or fewer examples at once on each device.",
		},
		{
			"parameters, gradients and optimizer state", m.Parameters + m.Gradients + m.Optimizer,
			"Try splitting them over more devices, as tl.parallel.fsdp does.",
		},
		{
			"arguments and results", m.Arguments + m.Results,
			"Try splitting the largest over more devices, and donating the arguments that results replace.",
		},
		{"temporaries", m.Temporaries, "Try splitting the largest over more devices, or computing it in pieces."},
	}, func(a, b culprit) int { return cmp.Compare(a.bytes, b.bytes) })

	excess := formatBytes(r.NeededBytes() - r.CapacityBytes)
	cause := fmt.Sprintf("It needs %s too much %s. The largest part is %s, %s.",
		excess, r.whereItOverflows(), worst.name, formatBytes(worst.bytes))
	return Advice{Problem: "memory", Cause: cause, Try: worst.try}
}

// neededBy is [Prediction.NeededBytes] for the devices of one lane.
func (r *Prediction) neededBy(l Lane) int64 {
	return max(l.ReservedBytes, l.PeakBytes) + r.RuntimeBytes
}

// whereItOverflows names the fullest device and any others that are too small, as in
// "on gpu:0 (the 16 devices of stage 0), and also on gpu:16, gpu:32".
func (r *Prediction) whereItOverflows() string {
	text := "on " + cmp.Or(r.FullestDevice, "the fullest device")
	var others []string
	for _, lane := range r.Timeline {
		switch {
		case lane.Device != r.FullestDevice && r.neededBy(lane) > r.CapacityBytes:
			others = append(others, lane.Device)
		case lane.Device == r.FullestDevice && lane.Represents != "":
			text += " (" + lane.Represents + ")"
		}
	}
	const named = 3
	switch {
	case len(others) == 0:
		return text
	case len(others) > named:
		others = append(others[:named], fmt.Sprintf("%d more", len(others)-named))
	}
	return text + ", and also on " + strings.Join(others, ", ")
}

// adviceOnWaits is about the longest kind of wait.
func (r *Prediction) adviceOnWaits() Advice {
	part := func(seconds float64) string { return fmt.Sprintf("%.0f%% of the step", 100*seconds/r.StepSeconds) }
	switch idle := r.otherIdleSeconds(); max(r.BubbleSeconds, r.LaunchSeconds, r.ExposedSeconds, idle) {
	case r.BubbleSeconds:
		return Advice{
			Problem: "bubble",
			Cause:   "The pipeline bubble takes " + part(r.BubbleSeconds) + ": stages wait for each other.",
			Try:     "Try more micro-batches, interleaving, or fewer stages.",
		}
	case r.LaunchSeconds:
		return Advice{
			Problem: "launches",
			Cause:   "The device waits for the host for " + part(r.LaunchSeconds) + ": its kernels are too short.",
			Try:     "Try more work at once on each device.",
		}
	case r.ExposedSeconds:
		return r.adviceOnCommunication("Exposed communication takes " + part(r.ExposedSeconds))
	default:
		return Advice{
			Problem: "idle",
			Cause:   "The busiest device waits for others for " + part(idle) + ": they work in turn.",
			Try:     "Try splitting each op over all the devices, or a pipeline of micro-batches.",
		}
	}
}

func (r *Prediction) adviceOnCommunication(cause string) Advice {
	advice := Advice{
		Problem: "communication", Cause: cause + ".", Try: "Try keeping tensors on the device that uses them.",
	}
	shares := r.axisShares()
	if len(shares) == 0 {
		return advice
	}
	longest := shares[0]
	rows := list.Filter(r.Collectives, func(c Collective) bool { return c.route() == longest.Name })
	advice.Axes = rows[0].Axes
	advice.Cause += fmt.Sprintf(" The collectives %s take longest, %s.", longest.Name, units.Seconds(longest.Amount))
	if len(advice.Axes) > 0 {
		const try = "Try fewer devices %s, faster links for that axis, or more work on each device."
		advice.Try = fmt.Sprintf(try, longest.Name)
	}
	return advice
}
