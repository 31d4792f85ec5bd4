package cpu

import (
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/devices/devicetest"
)

func TestConformance(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) { devicetest.Run(c.T, Device{}) })
}
