package testrun

import (
	"fmt"
	"strings"
)

// Status is how a case or a target ended.
type Status string

// A target has failed if any case has, and is skipped if all are.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Result is the outcome of a target.
type Result struct {
	Name    string `json:"name"`
	File    string `json:"file"`
	Backend string `json:"backend"`
	Status  Status `json:"status"`
	// Seconds is the sum over the cases, whichever shards ran them.
	Seconds float64 `json:"seconds"`
	Cases   []Case  `json:"cases"`
}

// Case is the outcome of a case, or of what a file does outside its cases.
type Case struct {
	Name    string  `json:"name"`
	Status  Status  `json:"status"`
	Seconds float64 `json:"seconds"`
	// Message is the error, which starts with its file and line, or the reason for a skip.
	Message   string `json:"message,omitempty"`
	Traceback string `json:"traceback,omitempty"`
	Output    string `json:"output,omitempty"`

	position int // among the cases of the file, which itself has -1
}

// wholeFile is the name of the Case for all that is outside a case.
const wholeFile = "(file)"

// Tally counts cases by how they ended.
type Tally map[Status]int

// Count tallies the cases of some results.
func Count(results ...Result) Tally {
	tally := Tally{}
	for _, r := range results {
		for _, c := range r.Cases {
			tally[c.Status]++
		}
	}
	return tally
}

func (t Tally) String() string {
	return fmt.Sprintf("%d passed, %d failed, %d skipped", t[Passed], t[Failed], t[Skipped])
}

// String is a line for the target, and then each failure with what its case wrote.
func (r Result) String() string {
	if r.Status == Skipped {
		return fmt.Sprintf("skip  %s  %s", r.Name, r.Cases[0].Message)
	}
	label := map[Status]string{Passed: "ok  ", Failed: "FAIL"}[r.Status]
	lines := []string{fmt.Sprintf("%s  %s  %v in %.2f s", label, r.Name, Count(r), r.Seconds)}
	for _, c := range r.Cases {
		if c.Status == Failed {
			lines = append(lines, "  --- "+c.Name, "      "+strings.ReplaceAll(c.Details(), "\n", "\n      "))
		}
	}
	return strings.Join(lines, "\n")
}

// Details is the message, the script's calls that led to it, and what the case wrote.
func (c Case) Details() string {
	lines := []string{c.Message}
	for frame := range strings.Lines(c.Traceback) {
		where, _, isFrame := strings.Cut(strings.TrimSpace(frame), ": in ")
		isBuiltIn := strings.HasPrefix(where, "[") // such as [C] and [tl]/test.lua
		isInMessage := strings.HasPrefix(c.Message, where+":")
		if isFrame && !isBuiltIn && !isInMessage {
			lines = append(lines, "from "+where)
		}
	}
	if c.Output != "" {
		lines = append(lines, "output:", strings.TrimSuffix(c.Output, "\n"))
	}
	return strings.Join(lines, "\n")
}
