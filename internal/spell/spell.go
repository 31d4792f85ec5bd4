// Package spell helps a user who has mistyped a name.
package spell

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	// maxLength bounds the work that one hint takes.
	maxLength = 64
	// maxListed is the most names that a hint lists.
	maxListed = 16
)

// Unknown returns an error like `unknown op "matmull"; did you mean "matmul"?`. If no name is near, a guess
// would mislead, so it lists the names if they are few.
func Unknown(kind, name string, known []string) error {
	name = name[:min(len(name), maxLength)]
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	if nearest, ok := Near(name, known); ok {
		return fmt.Errorf("unknown %s %q; did you mean %q?", kind, name, nearest)
	}
	if len(known) == 0 || len(known) > maxListed {
		return fmt.Errorf("unknown %s %q", kind, name)
	}
	return fmt.Errorf("unknown %s %q; choose from %s", kind, name, strings.Join(known, ", "))
}

// Near returns the first of the names that are closest to one, whatever their case, and whether it is close
// enough to be what was meant: about a third of its letters differ at most, or one name is part of the other.
// So "forwrad" is near "forward", and "gradient" is near "grad". To leave off all from a hyphen on counts as one
// letter, so "qwen3-235b" is nearer to "qwen3-235b-a22b" than to "qwen3-32b".
func Near(name string, known []string) (nearest string, ok bool) {
	name = strings.ToLower(name[:min(len(name), maxLength)])
	least := 0
	for _, candidate := range known {
		folded := strings.ToLower(candidate)
		distance := levenshtein.ComputeDistance(name, folded)
		shorter, longer := min(len(name), len(folded)), max(len(name), len(folded))
		isPart := shorter >= 4 && (strings.Contains(name, folded) || strings.Contains(folded, name))
		isMisspelt := 3*distance <= longer+1
		if strings.HasPrefix(folded, name+"-") {
			distance = 1
		}
		isClosestYet := !ok || distance < least
		if (isPart || isMisspelt) && isClosestYet {
			nearest, least, ok = candidate, distance, true
		}
	}
	return nearest, ok
}
