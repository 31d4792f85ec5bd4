package report

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tlua/tlua/internal/atomicfile"
	"github.com/tlua/tlua/runtime/report/internal/page"
)

// Save writes the report in the form that the path ends in: .html for a page, or .json. A failure leaves the old file.
func (r *Serving) Save(path string) error {
	if err := CheckServingPath(path); err != nil {
		return err
	}
	encode := func() ([]byte, error) { return json.MarshalIndent(r, "", "  ") }
	if strings.HasSuffix(strings.ToLower(path), ".html") {
		encode = r.page
	}
	contents, err := encode()
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return atomicfile.Write(path, append(contents, '\n'))
}

// CheckServingPath returns the error that [Serving.Save] has for a path that names no form of its report.
func CheckServingPath(path string) error {
	hasNoTimeline := strings.HasSuffix(strings.ToLower(path), ".trace.json")
	if hasNoTimeline || CheckPath(path) != nil {
		return fmt.Errorf("a report of serving is saved as .html or .json, and has no trace; got %q", path)
	}
	return nil
}

func (r *Serving) page() ([]byte, error) {
	return page.Render(page.Page{
		Title:   r.headline(),
		Summary: r.String(),
		Header: page.Header{
			Heading:  r.headline(),
			Caveat:   caveat,
			Settings: describeSettings("", r.Settings),
			Notes:    r.Notes,
		},
		Body:    []string{"serving.html"},
		Scripts: []string{"serving_curve.js", "serving.js"},
		Data:    map[string]any{"report": r, "time": r.Time.shares(), "memory": r.Memory.shares()},
	})
}
