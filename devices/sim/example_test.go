package sim_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"testing"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/devices/devicetest"
	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/runtime/device"
)

// photonic is an imaginary chip that multiplies with light. It must first write a block of the matrix into its mesh
// of interferometers, which is slow, and then takes a row on every tick. Its network is a switch of mirrors, which
// turn to join one pair of chips at a time.
type photonic struct{}

const (
	meshSide     = 512
	tickSeconds  = 1e-9
	writeSeconds = 2e-6
	peakFlops    = 2 * meshSide * meshSide / tickSeconds

	memoryBandwidth = 2e12
	fibreBandwidth  = 400e9
	mirrorSeconds   = 50e-6
)

func (photonic) Spec() sim.Spec {
	return sim.Spec{Memory: 64e9, Peaks: sim.Peaks{Flops: peakFlops}, MemoryBandwidth: memoryBandwidth}
}

func (photonic) Compute(k sim.Kernel) float64 {
	memory := k.Bytes / memoryBandwidth
	switch {
	case !k.Class.UsesMatrixUnits():
		return memory
	case k.Format() == sim.F64:
		return math.NaN() // Light is not that exact.
	}
	p := k.Product // It is zero for an attention, which then writes nothing.
	blocks := float64(p.Batch) * math.Ceil(float64(p.Depth)/meshSide) * math.Ceil(float64(p.Columns)/meshSide)
	return max(memory, blocks*writeSeconds+k.Flops/peakFlops)
}

func (photonic) Communicate(t sim.Traffic) sim.TrafficCost {
	turns := 1 // A ring needs only its neighbour.
	if t.Kind == "all_to_all" {
		turns = len(t.Group) - 1
	}
	return sim.TrafficCost{Seconds: float64(turns)*mirrorSeconds + t.Bytes/fibreBandwidth, Link: "fibre"}
}

// A model of a chip that is neither a GPU nor a TPU. It has no device, so this machine computes any real values.
func Example() {
	lightbox := device.Backend{Name: "lightbox", Kind: "opu", Count: 8, Model: photonic{}}
	rt, err := tlua.New(tlua.WithDevice(lightbox), tlua.WithBackend("lightbox"))
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close() //nolint:errcheck // It cannot fail.

	_, err = rt.Run(context.Background(), "layer.lua", `
		local mesh = tl.mesh("tp=8")
		local w = tl.abstract({ 8192, 8192 }, "bf16", mesh:spec("tp,-"))
		for _, tokens in ipairs { 16, 16384 } do
		  local r = tl.simulate(tl.matmul, tl.abstract({ tokens, 8192 }, "bf16", mesh:spec("-,tp")), w)
		  print(("%d tokens: %.0f us of matmul, %.0f us of %s"):format(
		    tokens, 1e6 * r.compute_seconds, 1e6 * r.comm_seconds, r.collectives[1].kind))
		end
		local _, why = pcall(tl.simulate, tl.matmul, tl.abstract({ 8, 8 }, "f64"), tl.abstract({ 8, 8 }, "f64"))
		print(why:match "the cost model.* f64")
	`)
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// 16 tokens: 65 us of matmul, 51 us of all_reduce
	// 16384 tokens: 588 us of matmul, 1224 us of all_reduce
	// the cost model of lightbox has no price for dot in f64
}

func TestThePhotonicModelIsSane(t *testing.T) { devicetest.RunModel(t, photonic{}, 8) }

// oversubscribed is a cluster of GPUs whose fat tree has a quarter of its bandwidth between pods of 256.
type oversubscribed struct{ *sim.Cluster }

func (c oversubscribed) Communicate(t sim.Traffic) sim.TrafficCost {
	const podSize = 256
	for _, id := range t.Group {
		if id/podSize != t.Group[0]/podSize {
			t.Bytes *= 4
			break
		}
	}
	return c.Cluster.Communicate(t)
}

// A built-in model with one method replaced.
func ExampleCluster() {
	cluster, err := sim.NewCluster(sim.Chips()["h100"], []int{512}, 1)
	if err != nil {
		log.Fatal(err)
	}
	var model sim.Model = oversubscribed{cluster}
	for _, receiver := range []int{8, 256} {
		send := sim.Traffic{Kind: "permute", Bytes: 45e9, Group: []int{0, receiver}}
		fmt.Printf("to gpu:%d in %.0f s\n", receiver, model.Communicate(send).Seconds)
	}
	// Output:
	// to gpu:8 in 1 s
	// to gpu:256 in 4 s
}
