// Package report holds what a simulation predicts or a profile measures, and writes it as text, JSON, a trace or a
// page.
package report

// Report is the predicted cost of one run of a program. It is immutable. Its methods give the main
// figures, and its JSON has everything, as docs/reports.md describes.
type Report struct{ prediction Prediction }

// New returns the report of a prediction, whose lists must not change afterwards.
func New(p *Prediction) *Report { return &Report{*p} }

// Prediction returns every figure. The caller must not change it.
func (r *Report) Prediction() *Prediction { return &r.prediction }

// StepSeconds is the time of the run.
func (r *Report) StepSeconds() float64 { return r.prediction.StepSeconds }

// PeakBytes is the most memory that any device holds at once.
func (r *Report) PeakBytes() int64 { return r.prediction.PeakBytes }

// ReservedBytes is what the framework's allocator takes from that device to hold it.
func (r *Report) ReservedBytes() int64 { return r.prediction.ReservedBytes }

// Fits reports whether every device has room for what is reserved, and for the runtime's own share.
func (r *Report) Fits() bool { return r.prediction.Fits }

// Flops counts the arithmetic of the whole program once, however many devices repeat it.
func (r *Report) Flops() float64 { return r.prediction.Flops }

// MFU is the share of the devices' peak that the program's matrix products use, from 0 to 1.
func (r *Report) MFU() float64 { return r.prediction.MFU }

// CommBytes is the most that any device receives.
func (r *Report) CommBytes() float64 { return r.prediction.CommBytes }

// String is a summary for people.
func (r *Report) String() string { return r.prediction.String() }

// MarshalJSON writes the whole report, after the version of its format.
func (r *Report) MarshalJSON() ([]byte, error) { return r.prediction.MarshalJSON() }

// Save writes the report in the form that the path ends in: .html for a page, .trace.json for Perfetto,
// or .json. A failure leaves the old file. A page shows the lines that it refers to, from the first of the
// sources that has their file; nothing else is read.
func (r *Report) Save(path string, sources ...Source) error {
	return r.prediction.Save(path, sources...)
}
