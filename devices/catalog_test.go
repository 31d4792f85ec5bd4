package devices

import (
	"strings"
	"testing"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

func open(t *testing.T, name string) *hardware.Backend {
	backend, err := NewCatalog(nil).Open(name)
	if err != nil {
		t.Fatal(err)
	}
	return backend
}

func TestDeviceCounts(t *testing.T) {
	for name, want := range map[string]int{
		"gpu": 1, "2gpus": 2, "tpu": 2, "tpu_v3_2x2": 8, "tpu_v4_2x2": 8, "tpu_v4_2x2_megacore": 4,
		"a100_40gb_16": 16, "h100_512": 512, "tpu_v5p_4x4x8": 128, "tpu_v6e_256": 256,
	} {
		got := open(t, name).Count
		if got != want {
			t.Errorf("%s has %d devices, want %d", name, got, want)
		}
	}
	half, whole := open(t, "tpu_v4_2x2").Model.Spec().Memory, open(t, "tpu_v4_2x2_megacore").Model.Spec().Memory
	if 2*half != whole {
		t.Errorf("a core has %d bytes of a chip's %d", half, whole)
	}
}

func TestEveryChipIsSoundAndSourced(t *testing.T) {
	for name, chip := range NewCatalog(nil).Chips() {
		if err := chip.Check(); err != nil || chip.Source == "" {
			t.Errorf("%s: %v, source %q", name, err, chip.Source)
		}
	}
}

func TestBadNames(t *testing.T) {
	for name, want := range map[string]string{
		"h10_64":           `"h100_64"`,
		"h100":             `"h100_8"`,
		"H100x256":         `"h100_256"`,
		"h100_0":           "1 to",
		"h100_2x4":         "at most 1 axes",
		"h100_99999999999": "1 to",
	} {
		if _, err := NewCatalog(nil).Open(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %s", name, err, want)
		}
	}
}

func within(got, want float64) bool { return got > 0.99*want && got < 1.01*want }

func TestKernelsFollowTheRoofline(t *testing.T) {
	model, chip := open(t, "h100_8").Model, sim.Chips()["h100"]
	aSecondOfFlops := sim.Cost{Class: sim.Matrix, Flops: 989e12}
	matmul := sim.Kernel{Cost: aSecondOfFlops, DType: tensor.BF16, Bytes: 1e9}
	got := model.Compute(matmul)
	if !within(got, 1/chip.MatmulEfficiency) {
		t.Errorf("a second of products at the peak takes %v s", got)
	}
	got = model.Compute(sim.Kernel{Bytes: 3.35e12})
	if !within(got, 1/chip.MemoryEfficiency) {
		t.Errorf("a second of memory traffic at the peak takes %v s", got)
	}
}

func TestClustersChooseTheirNetwork(t *testing.T) {
	catalog := NewCatalog(nil)
	seconds := func(spec Cluster, bytes float64) float64 {
		spec.Chip, spec.Devices = "h100", 16
		backend, err := catalog.OpenCluster(spec)
		if err != nil {
			t.Fatal(err)
		}
		gather := sim.Traffic{Kind: "all_gather", Bytes: bytes, Group: list.Range(0, 16)}
		return backend.Model.Communicate(gather).Seconds
	}
	slow, slower := seconds(Cluster{NetworkBandwidth: 2e9}, 1e12), seconds(Cluster{NetworkBandwidth: 1e9}, 1e12)
	if !within(slower, 2*slow) {
		t.Errorf("half the bandwidth takes %v s after %v s", slower, slow)
	}
	usual, cloud := seconds(Cluster{}, 1), seconds(Cluster{Network: "ethernet"}, 1)
	if cloud < 2*usual {
		t.Errorf("a byte takes %v s on InfiniBand and %v s on Ethernet", usual, cloud)
	}
	_, err := catalog.OpenCluster(Cluster{Chip: "h100", Devices: 16, Network: "ethernot"})
	if err == nil || !strings.Contains(err.Error(), `"ethernet"`) {
		t.Errorf("got %v, want a suggestion", err)
	}
}
