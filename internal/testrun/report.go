package testrun

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"
)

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
		// The innermost call is in the message already, and frames that start with a bracket are not the script's.
		frame = strings.TrimSpace(frame)
		where, _, isFrame := strings.Cut(frame, ": in ")
		if isFrame && !strings.HasPrefix(where, "[") && !strings.HasPrefix(c.Message, where+":") {
			lines = append(lines, "from "+where)
		}
	}
	if c.Output != "" {
		lines = append(lines, "output:", strings.TrimSuffix(c.Output, "\n"))
	}
	return strings.Join(lines, "\n")
}

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Skipped  int `xml:"skipped,attr"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	File string `xml:"file,attr"`
	Time string `xml:"time,attr"`
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string     `xml:"name,attr"`
	Class   string     `xml:"classname,attr"`
	Time    string     `xml:"time,attr"`
	Failure *junitNote `xml:"failure"`
	Skipped *junitNote `xml:"skipped"`
	Output  string     `xml:"system-out,omitempty"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func (t Tally) junit() junitCounts {
	return junitCounts{t[Passed] + t[Failed] + t[Skipped], t[Failed], t[Skipped]}
}

// WriteJUnit writes results as JUnit XML, with a test suite for each target.
func WriteJUnit(w io.Writer, results []Result) error {
	seconds := func(s float64) string { return fmt.Sprintf("%.3f", s) }
	all := struct {
		XMLName xml.Name `xml:"testsuites"`
		junitCounts
		Suites []junitSuite `xml:"testsuite"`
	}{junitCounts: Count(results...).junit()}
	for _, r := range results {
		suite := junitSuite{Name: r.Name, File: r.File, Time: seconds(r.Seconds), junitCounts: Count(r).junit()}
		for _, c := range r.Cases {
			entry := junitCase{Name: c.Name, Class: r.Name, Time: seconds(c.Seconds), Output: c.Output}
			switch c.Status {
			case Failed:
				entry.Failure = &junitNote{c.Message, strings.TrimSpace(c.Message + "\n" + c.Traceback)}
			case Skipped:
				entry.Skipped = &junitNote{Message: c.Message}
			}
			suite.Cases = append(suite.Cases, entry)
		}
		all.Suites = append(all.Suites, suite)
	}
	text, err := xml.MarshalIndent(all, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}
