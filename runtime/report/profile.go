package report

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/tlua/tlua/internal/list"
)

// profileCaveat is in every form of a profile.
const profileCaveat = "Times are measured on this machine's CPU, which also computes for any simulated devices."

// Profile is the measured cost of some part of a script.
type Profile struct {
	// Seconds is the time on the clock, and the sum of the next six.
	Seconds float64 `json:"seconds"`
	// LuaSeconds is the time of the script, and of all that it calls which runs no program, such as reading a file.
	LuaSeconds float64 `json:"lua_seconds"`
	// TracingSeconds includes the Lua of the traced functions, and the taking of gradients.
	TracingSeconds   float64 `json:"tracing_seconds"`
	CompilingSeconds float64 `json:"compiling_seconds"`
	// DispatchSeconds is what running programs take outside their kernels and collectives.
	DispatchSeconds   float64 `json:"dispatch_seconds"`
	KernelSeconds     float64 `json:"kernel_seconds"`
	CollectiveSeconds float64 `json:"collective_seconds"`

	// Blocks, Lines and Kernels each split the last two, the slowest first.
	Blocks  []Block  `json:"blocks"`
	Lines   []Line   `json:"lines"`
	Kernels []Kernel `json:"kernels"`
	// Calls splits tracing, compiling and dispatch by the line that caused them, the slowest first.
	Calls []Call `json:"calls"`

	// PeakBytes is the most that one program held, with its arguments. Largest lists the lines that own most of it.
	PeakBytes int64   `json:"peak_bytes"`
	Largest   []Value `json:"largest"`
	// AllocatedBytes is the total that kernels asked for, of which most is usually recycled.
	AllocatedBytes int64 `json:"allocated_bytes"`
	// HeapBytes is the most that the process was seen to have on Go's heap, with garbage and spare buffers.
	HeapBytes int64 `json:"heap_bytes"`

	Notes    []string `json:"notes"`
	Timeline []Lane   `json:"timeline"`
}

// Kernel sums up the kernels of one op, or of one fusion of ops, from all lines.
type Kernel struct {
	What           string  `json:"what"`
	Count          int     `json:"count"`
	Seconds        float64 `json:"seconds"`
	AllocatedBytes int64   `json:"allocated_bytes"`
}

// Call sums up what one script line costs besides kernels.
type Call struct {
	Where            string  `json:"where"`
	Traces           int     `json:"traces"`
	Runs             int     `json:"runs"`
	TracingSeconds   float64 `json:"tracing_seconds"`
	CompilingSeconds float64 `json:"compiling_seconds"`
	DispatchSeconds  float64 `json:"dispatch_seconds"`
}

// Seconds is the sum of its times.
func (c Call) Seconds() float64 { return c.TracingSeconds + c.CompilingSeconds + c.DispatchSeconds }

// RankKernels sums up some lines by their ops, the slowest first.
func RankKernels(lines []Line) (kernels []Kernel) {
	indices := map[string]int{}
	for _, l := range lines {
		if _, known := indices[l.What]; !known {
			indices[l.What] = len(kernels)
			kernels = append(kernels, Kernel{What: l.What})
		}
		k := &kernels[indices[l.What]]
		k.Count += l.Count
		k.Seconds += l.Seconds
		k.AllocatedBytes += l.AllocatedBytes
	}
	slices.SortStableFunc(kernels, func(a, b Kernel) int { return cmp.Compare(b.Seconds, a.Seconds) })
	return kernels
}

// MarshalJSON writes the version of the format, a reminder of what was measured, and then the fields.
func (p *Profile) MarshalJSON() ([]byte, error) {
	type fields Profile // It has no methods, so this one is not called again.
	own := fields(*p)
	own.Blocks, own.Lines, own.Kernels = orEmpty(p.Blocks), orEmpty(p.Lines), orEmpty(p.Kernels)
	own.Calls, own.Largest, own.Notes = orEmpty(p.Calls), orEmpty(p.Largest), orEmpty(p.Notes)
	own.Timeline = orEmpty(list.Map(p.Timeline, Lane.withoutNilLists))
	return json.Marshal(struct {
		Version int    `json:"version"`
		Kind    string `json:"kind"`
		Caveat  string `json:"caveat"`
		fields
	}{formatVersion, "profile", profileCaveat, own})
}

// Save is as [Prediction.Save].
func (p *Profile) Save(path string, sources ...Source) error { return save(p, path, sources) }

func (p *Profile) trace() trace { return newTrace(p.headline(), profileCaveat, "measured", p.Timeline) }
