// Package tests holds the tests that cross packages. `go run ./cmd/tlua test tests` runs those in Lua too.
package tests

import (
	"testing"
	"time"

	"github.com/tlua/tlua/internal/testrun"
)

func TestSuites(t *testing.T) {
	targets, err := testrun.Find(t.Context(), []string{"."})
	if err != nil || len(targets) == 0 {
		t.Fatalf("found %d targets: %v", len(targets), err)
	}
	for _, target := range targets {
		t.Run(target.Name, func(t *testing.T) {
			t.Parallel()
			// The race detector on a slow machine must not fail a suite. Go's own limit stops one that hangs.
			target.LimitSeconds = time.Hour.Seconds()
			result := testrun.Run(t.Context(), []testrun.Target{target}, testrun.Options{})[0]
			switch result.Status {
			case testrun.Failed:
				t.Error(result)
			case testrun.Skipped:
				t.Skip(result)
			}
		})
	}
}
