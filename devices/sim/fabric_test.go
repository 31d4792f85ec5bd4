package sim

import "testing"

// vast is a buffer so large that it hides every latency.
const vast = 1e12

func TestAJobTakesAsManyChipsFromEachRack(t *testing.T) {
	for chips, want := range map[int]int{8: 72, 72: 72, 128: 64, 144: 72, 256: 64, 576: 72, 79: 72} {
		got := newCluster(t, Chips()["gb200"], 1, chips).Spec().NodeSize
		if got != want {
			t.Errorf("%d chips have domains of %d, want %d", chips, got, want)
		}
	}
}

func TestARackKeepsALargeGroupOffTheNetwork(t *testing.T) {
	dispatch := traffic("all_to_all", vast, every(1, 64))
	rack := newCluster(t, Chips()["gb200"], 1, 256).Communicate(dispatch)
	nodes := newCluster(t, Chips()["b200"], 1, 256).Communicate(dispatch)
	if rack.Link != "nvlink" || nodes.Link != "network" || nodes.Seconds < 10*rack.Seconds {
		t.Errorf("an all-to-all among 64 costs %+v in a rack, and %+v in nodes of 8", rack, nodes)
	}
}

func TestAGroupInAMeshHasOnlyItsOwnLinks(t *testing.T) {
	chip := Chips()["mi300x"]
	c, link := newCluster(t, chip, 1, 8), 64e9*chip.LinkEfficiency
	for _, members := range []float64{2, 4, 8} {
		got := c.Communicate(traffic("all_gather", vast, every(1, int(members))))
		want := vast * (members - 1 + c.nccl.OwnBlock) / members / ((members - 1) * link)
		if !near(got.Seconds, want, 0.005) || got.Link != "mesh" {
			t.Errorf("a gather among %v costs %+v, want %g s", members, got, want)
		}
	}
	send := c.Communicate(traffic("permute", vast, every(1, 8)))
	if !near(send.Seconds, vast/link, 0.005) {
		t.Errorf("a send costs %+v, want the %g s of one link", send, vast/link)
	}
}

func TestACardSharesItsSlotWithTheHost(t *testing.T) {
	chip := Chips()["l40s"]
	c := newCluster(t, chip, 1, 8)
	send, upload := c.Communicate(traffic("permute", vast, every(1, 2))), c.Communicate(traffic("copy", vast, nil))
	if send.Link != "pcie" || upload.Link != "pcie" || !near(send.Seconds, vast/32e9/chip.LinkEfficiency, 0.005) {
		t.Errorf("a send costs %+v, and an upload %+v", send, upload)
	}
}

func TestACubeOfV7UsesAllSixLinks(t *testing.T) {
	gather := traffic("all_gather", vast, every(1, 64))
	got := newCluster(t, ideal("tpu_v7"), 1, 4, 4, 4).Communicate(gather).Seconds
	if !near(got, gather.Bytes/600e9, 1e-6) {
		t.Errorf("a gather takes %g s, want %g", got, gather.Bytes/600e9)
	}
}

// The figures are those of nvidia-smi, and of XLA's messages when it runs out of memory.
func TestCapacitiesAreWhatDevicesOffer(t *testing.T) {
	for name, mebibytes := range map[string]float64{
		"h100": 81559, "h200": 143771, "b200": 183359, "tpu_v4": 30.75 * 1024, "tpu_v5e": 15.75 * 1024,
	} {
		got := newCluster(t, Chips()[name], 1, 1).Spec().Memory
		if got != int64(mebibytes)<<20 {
			t.Errorf("%s offers %d bytes, want %v MiB", name, got, mebibytes)
		}
	}
}
