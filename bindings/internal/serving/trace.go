package serving

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Limits on what is served.
const (
	mostTokens        = 1 << 24 // In a prompt, and in an output.
	mostTraceRequests = 2_000_000
)

// Trace is requests that were recorded.
type Trace struct {
	// Requests are in the order of their times, of which the first is 0.
	Requests []Request
	// HasTimes is false of a trace that has only lengths.
	HasTimes bool
	// Failed counts the rows without a prompt or an output, which are left out.
	Failed int
}

func (t *Trace) seconds() float64 { return t.Requests[len(t.Requests)-1].Time }

// rate is the mean requests a second, or infinite if they all come at once.
func (t *Trace) rate() float64 {
	if t.seconds() == 0 {
		return math.Inf(1)
	}
	return float64(len(t.Requests)-1) / t.seconds()
}

// note says how the file was read, so that a wrong unit or column shows.
func (t *Trace) note() string {
	note := fmt.Sprintf("the trace has %d requests, and no column of times", len(t.Requests))
	if t.HasTimes {
		note = fmt.Sprintf("the trace has %d requests in %.6g seconds", len(t.Requests), t.seconds())
	}
	if t.Failed > 0 {
		note += fmt.Sprintf("; %d more have no prompt or no output, and are left out", t.Failed)
	}
	return note
}

// timeUnits has the seconds in each unit of a trace's times.
func timeUnits() map[string]float64 {
	return map[string]float64{"days": 24 * 3600, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
}

// ReadTrace reads JSON Lines or a JSON array if the name ends in .jsonl, .ndjson or .json, and otherwise CSV.
// The unit is days, s, ms, us or ns, or empty if the file must show it.
func ReadTrace(ctx context.Context, file io.Reader, name, unit string) (*Trace, error) {
	t, err := readTrace(ctx, file, name, unit)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return t, nil
}

func readTrace(ctx context.Context, file io.Reader, name, unit string) (*Trace, error) {
	rows, err := openRows(file, name)
	if err != nil {
		return nil, err
	}
	b := traceBuilder{rows: rows}
	for err = rows.next(); err == nil; err = rows.next() {
		if err := cmp.Or(ctx.Err(), b.addRow()); err != nil {
			return nil, fmt.Errorf("%s: %w", rows.place(), err)
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(b.Requests) == 0 {
		return nil, errors.New("it has no request with a prompt and an output")
	}
	return &b.Trace, b.finishTimes(unit)
}

type traceBuilder struct {
	Trace
	rows rows
	// timeColumn is the name of the times, and areDates says that they were written as dates.
	timeColumn string
	areDates   bool
}

func (b *traceBuilder) addRow() error {
	if len(b.Requests) == mostTraceRequests {
		const problem = "a trace has at most %d requests; use a part of it, such as its busiest hour"
		return fmt.Errorf(problem, mostTraceRequests)
	}
	prompt, promptErr := tokensIn(b.rows.cell(promptColumn))
	output, outputErr := tokensIn(b.rows.cell(outputColumn))
	if err := cmp.Or(promptErr, outputErr); err != nil {
		return err
	}
	if prompt == 0 || output == 0 {
		b.Failed++
		return nil
	}
	when := b.rows.cell(timeColumn)
	seconds, err := timeIn(when)
	if err != nil {
		return err
	}
	hasTime := when.name != ""
	isDate := hasTime && !when.isNumber
	if len(b.Requests) == 0 {
		b.HasTimes, b.timeColumn, b.areDates = hasTime, when.name, isDate
	}
	if when.name != b.timeColumn || isDate != b.areDates {
		return errors.New("every request must have its time written as the first one has")
	}
	b.Requests = append(b.Requests, Request{seconds, prompt, output})
	return nil
}

// mayHaveGroups matches a number such as 2.048, which is 2048 in some countries.
var mayHaveGroups = regexp.MustCompile(`^\d{1,3}[.,]\d{3}$`)

func tokensIn(c cell) (int, error) {
	isCount := c.isNumber && c.number == math.Trunc(c.number) && c.number >= 0 && c.number <= mostTokens
	if !isCount || mayHaveGroups.MatchString(c.text) {
		const problem = "%s must be a count of tokens up to %d, with no separator of thousands; got %.40q"
		return 0, fmt.Errorf(problem, c.name, mostTokens, c.text)
	}
	return int(c.number), nil
}

// yearFirst matches the day of a date that can be read in only one way, such as 2025-01-31T or 2025/01/31.
var yearFirst = regexp.MustCompile(`^(\d{4})[-/](\d\d)[-/](\d\d)[T ]`)

// timeIn returns a number as it is, and a date as the seconds since 1970.
func timeIn(c cell) (float64, error) {
	if c.isNumber || c.name == "" {
		return c.number, nil
	}
	text := yearFirst.ReplaceAllString(c.text, "$1-$2-$3 ")
	for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " -0700", " UTC"} {
		if date, err := time.Parse(time.DateTime+zone, text); err == nil {
			return float64(date.Unix()) + float64(date.Nanosecond())/1e9, nil
		}
	}
	return 0, fmt.Errorf("%s must be a number, or a date such as 2025-01-31 14:05:09.25; got %.40q", c.name, c.text)
}

// finishTimes puts the requests in order, and their times in seconds from the first.
func (b *traceBuilder) finishTimes(unit string) error {
	slices.SortStableFunc(b.Requests, func(a, b Request) int { return cmp.Compare(a.Time, b.Time) })
	unit = cmp.Or(unit, b.shownUnit())
	if b.areDates {
		unit = "s"
	}
	if unit == "" {
		const problem = "%s runs from %v to %v, in a unit that the file does not show; set time_unit to one of %s"
		known := strings.Join(slices.Sorted(maps.Keys(timeUnits())), ", ")
		return fmt.Errorf(problem, b.timeColumn, b.Requests[0].Time, b.seconds(), known)
	}
	first, seconds := b.Requests[0].Time, timeUnits()[unit]
	for i := range b.Requests {
		b.Requests[i].Time = (b.Requests[i].Time - first) * seconds
	}
	const century = 100 * 365 * 24 * 3600
	if b.seconds() > century {
		return fmt.Errorf("the times span %.3g seconds, over a century; check them, and time_unit", b.seconds())
	}
	return nil
}

// shownUnit is the unit that the name of the times ends in, or in which they are a Unix time of this century.
// Otherwise it is seconds, or empty where that is in doubt: published traces differ on a "timestamp" of whole numbers,
// and a spreadsheet may save dates as the days since 1900.
func (b *traceBuilder) shownUnit() string {
	name, unit := splitUnit(b.timeColumn)
	if unit != "" {
		return unit
	}
	const year2001, year2100 = 1e9, 4.1e9
	for unit, seconds := range timeUnits() {
		since1970 := b.Requests[0].Time * seconds
		if unit != "days" && since1970 > year2001 && since1970 < year2100 {
			return unit
		}
	}
	hasFraction := func(r Request) bool { return r.Time != math.Trunc(r.Time) }
	const day2001, day2100 = 36_892, 73_051
	first, last := b.Requests[0].Time, b.seconds()
	mayBeDays := first > day2001 && last < day2100
	mayBeMilliseconds := name == "timestamp" && !slices.ContainsFunc(b.Requests, hasFraction)
	if first < last && (mayBeDays || mayBeMilliseconds) {
		return ""
	}
	return "s"
}
