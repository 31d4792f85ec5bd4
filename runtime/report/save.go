package report

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// formatVersion is that of the JSON that Save writes.
const formatVersion = 1

// Save writes the report to a .json file.
func (r *Report) Save(path string) error {
	if !strings.EqualFold(filepath.Ext(path), ".json") {
		return fmt.Errorf("a report is saved as .json, got %q", path)
	}
	text, err := json.MarshalIndent(struct {
		Version int    `json:"version"`
		Kind    string `json:"kind"`
		*Report
	}{formatVersion, "prediction", r}, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o666)
}
