// Package spell helps a user who has mistyped a name.
package spell

import (
	"fmt"
	"slices"

	"github.com/agnivade/levenshtein"
)

// longest bounds the work that one hint takes.
const longest = 64

// Unknown returns an error like `unknown op "matmull"; did you mean "matmul"?`.
func Unknown(kind, name string, known []string) error {
	name = name[:min(len(name), longest)]
	if len(known) == 0 {
		return fmt.Errorf("unknown %s %q", kind, name)
	}
	nearest := slices.MinFunc(slices.Sorted(slices.Values(known)), func(a, b string) int {
		return levenshtein.ComputeDistance(name, a) - levenshtein.ComputeDistance(name, b)
	})
	return fmt.Errorf("unknown %s %q; did you mean %q?", kind, name, nearest)
}
