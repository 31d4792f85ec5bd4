package sim

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"
)

// percentErrors holds the errors of some predictions, by what they are of.
type percentErrors map[string][]float64

// cells is like "7%, 19% (214)": the median, the 90th percentile and the count.
func (e percentErrors) cells(key string) string {
	sorted := slices.Sorted(slices.Values(e[key]))
	quantile := func(share float64) float64 { return stat.Quantile(share, stat.Empirical, sorted, nil) }
	return fmt.Sprintf("%.0f%%, %.0f%% (%d)", quantile(0.5), quantile(0.9), len(sorted))
}

// checkPublished holds a row of a table in the manual to what has just been measured.
func checkPublished(t *testing.T, cells ...string) {
	t.Helper()
	page, err := os.ReadFile("../../docs/hardware.md")
	if err != nil {
		t.Fatal(err)
	}
	row := "| " + strings.Join(cells, " | ") + " |"
	if !strings.Contains(string(page), row) {
		t.Errorf("docs/hardware.md lacks the row\n%s", row)
	}
}
