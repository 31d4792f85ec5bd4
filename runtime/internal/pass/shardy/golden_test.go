package shardy_test

import (
	"testing"

	"github.com/tlua/tlua/internal/golden"
)

func TestGolden(t *testing.T) { golden.Run(t) }
