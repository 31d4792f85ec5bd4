package testrun

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"
)

// The attributes are those that the schema of Jenkins's xUnit plugin, junit-10.xsd, asks for or allows.

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	// Errors is always 0: whatever ends a case is a failure.
	Errors int `xml:"errors,attr"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	File string `xml:"file,attr"`
	Time string `xml:"time,attr"`
	junitCounts
	Skipped int         `xml:"skipped,attr"`
	Cases   []junitCase `xml:"testcase"`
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
	return junitCounts{Tests: t[Passed] + t[Failed] + t[Skipped], Failures: t[Failed]}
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
		suite.Skipped = Count(r)[Skipped]
		for _, c := range r.Cases {
			entry := junitCase{Name: c.Name, Class: r.Name, Time: seconds(c.Seconds), Output: c.Output}
			switch c.Status {
			case Failed:
				entry.Failure = &junitNote{Message: c.Message, Text: strings.TrimSpace(c.Message + "\n" + c.Traceback)}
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
