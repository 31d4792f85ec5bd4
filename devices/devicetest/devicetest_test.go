package devicetest_test

import (
	"testing"

	"github.com/tlua/tlua/devices/devicetest"
	"github.com/tlua/tlua/internal/eval"
)

// The values are trivially right here, but the rules on memory and errors are not.
func TestReferenceEvaluator(t *testing.T) { devicetest.Run(t, eval.Device{}) }
