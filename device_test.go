package tlua_test

import (
	"context"
	"testing"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/devices/devicetest"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

func TestExampleDevice(t *testing.T) {
	chip := &multiplier{}
	devicetest.Run(t, chip)
	if chip.launches.Load() == 0 {
		t.Error("the device's own kernel never ran")
	}
}

type brokenDevice struct{}

func (d brokenDevice) Compile(device.Graph) (device.Program, error) { return d, nil }

func (brokenDevice) Run(context.Context, device.Env, []*tensor.Tensor) ([]*tensor.Tensor, error) {
	panic("smoke")
}

func TestPanicOfADeviceIsAnError(t *testing.T) {
	backend := device.Backend{Name: "broken", Kind: "npu", Count: 1, Device: brokenDevice{}}
	rt := open(t, tlua.WithDevice(backend), tlua.WithBackend("broken"))
	wantError(t, failure(t, rt, "function f(x) return -x end f(tl.ones { 2 })"), "smoke")
	e, err := rt.Compile(t.Context(), "f", vector(1))
	must(t, err)
	_, err = e.Call(t.Context(), vector(1))
	wantError(t, err, "smoke")
}
