package report

// Sealed is a report with its fields hidden. Package runtime/report shows hosts a few of them.
type Sealed struct{ report Report }

// Seal returns a shallow copy of a report that is finished.
func Seal(r *Report) *Sealed { return &Sealed{*r} }

// Open returns the report inside, which must not be changed.
func (s *Sealed) Open() *Report { return &s.report }
