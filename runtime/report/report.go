// Package report holds what a simulation predicts, and writes it as text, JSON, a trace or a page.
package report

import (
	"github.com/tlua/tlua/internal/list"
	inner "github.com/tlua/tlua/internal/report"
)

// Report is the predicted cost of one run of a program. It is immutable. Its methods give the main
// figures, and its JSON has everything, as docs/reports.md describes.
type Report inner.Sealed

func (r *Report) inner() *inner.Report { return (*inner.Sealed)(r).Open() }

// StepSeconds is the time of the run.
func (r *Report) StepSeconds() float64 { return r.inner().StepSeconds }

// PeakBytes is the most memory that any device holds at once.
func (r *Report) PeakBytes() int64 { return r.inner().PeakBytes }

// Fits reports whether every device has room for its peak.
func (r *Report) Fits() bool { return r.inner().Fits }

// Flops counts the arithmetic of the whole program once, however many devices repeat it.
func (r *Report) Flops() float64 { return r.inner().Flops }

// MFU is the share of the devices' peak that the program's matrix products use, from 0 to 1.
func (r *Report) MFU() float64 { return r.inner().MFU }

// CommBytes is the most that any device receives.
func (r *Report) CommBytes() float64 { return r.inner().CommBytes }

// String is a summary for people.
func (r *Report) String() string { return r.inner().String() }

// MarshalJSON writes the whole report, after the version of its format.
func (r *Report) MarshalJSON() ([]byte, error) { return r.inner().MarshalJSON() }

// Source returns the text of a file that a report names, or "" if it has none.
type Source func(file string) string

// Save writes the report in the form that the path ends in: .html for a page, .trace.json for Perfetto,
// or .json. A failure leaves the old file. A page shows the lines that it refers to, from the first of the
// sources that has their file; nothing else is read.
func (r *Report) Save(path string, sources ...Source) error {
	return r.inner().Save(path, list.Map(sources, func(s Source) inner.Source { return inner.Source(s) })...)
}
