package sim

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tlua/tlua/internal/list"
)

func newCluster(t testing.TB, chip Chip, slices int, topology ...int) *Cluster {
	c, err := NewCluster(chip, topology, slices)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// every returns count ids, a stride apart.
func every(stride, count int) []int {
	return list.Map(list.Range(0, count), func(i int) int { return i * stride })
}

func near(got, want, tolerance float64) bool { return math.Abs(got-want) <= tolerance*want }

func TestGPUGroupsPayForTheLinksTheyCross(t *testing.T) {
	const whole = 1e12 // Large enough to hide every latency.
	chip := Chips()["a100"]
	c := newCluster(t, chip, 1, 64)
	link, port, own := 300e9*chip.LinkEfficiency, 25e9*chip.NetworkEfficiency, c.nccl.OwnBlock
	for name, want := range map[string]struct {
		kind    string
		group   []int
		seconds float64
		link    string
	}{
		"a node":                 {"all_gather", every(1, 8), whole * (7 + own) / 8 / link, "nvlink"},
		"a node, twice round":    {"all_reduce", every(1, 8), whole * (14 + own) / 8 / link, "nvlink"},
		"one port a node":        {"all_gather", every(8, 8), whole * 7 / 8 / port, "network"},
		"two ports a node":       {"reduce_scatter", every(4, 16), whole * 15 / 16 / (2 * port), "network"},
		"all ports":              {"all_gather", every(1, 64), whole * 63 / 64 / (8 * port), "network"},
		"in another order":       {"all_gather", []int{0, 8, 1, 9}, whole * 3 / 4 / (2 * port), "network"},
		"the emptier node":       {"all_gather", every(1, 10), whole * 9 / 10 / (2 * port), "network"},
		"a tree of two nodes":    {"all_reduce", every(4, 4), whole / (2 * port) / c.nccl.TreeShare, "network"},
		"all-to-all never pools": {"all_to_all", every(1, 64), whole * 7 / 8 / port, "network"},
		"a send in a node":       {"permute", []int{2, 3}, whole / link, "nvlink"},
		"a send between nodes":   {"permute", []int{7, 8}, whole / port, "network"},
		"a copy between nodes":   {"copy", []int{63, 0}, whole / port, "network"},
		"the host":               {"copy", nil, whole / 32e9, "host"},
	} {
		got := c.Communicate(traffic(want.kind, whole, want.group))
		drag := map[string]float64{"nvlink": chip.LinkDrag, "network": chip.NetworkDrag}[want.link]
		if !near(got.Seconds, want.seconds, 0.005) || got.Link != want.link || got.Drag != drag {
			t.Errorf("%s: got %+v, want %g s on %s", name, got, want.seconds, want.link)
		}
	}
}

func TestLatencyGrowsWithTheGroup(t *testing.T) {
	c := newCluster(t, Chips()["h100"], 1, 8192)
	growth := func(kind string) float64 {
		seconds := func(members int) float64 { return c.Communicate(traffic(kind, 1024, every(1, members))).Seconds }
		return seconds(8192) / seconds(512)
	}
	ring, tree := growth("all_gather"), growth("all_reduce")
	if !near(ring, 16, 0.05) || tree < 1.3 || tree > 10.0/6 {
		t.Errorf("16 times the GPUs make a ring %.1f times as slow, and a tree %.1f times", ring, tree)
	}
}

func TestLargerGroupsNeedLargerMessages(t *testing.T) {
	c := newCluster(t, Chips()["h100"], 1, 4096)
	for _, kind := range []string{"all_gather", "all_reduce"} {
		rate := func(whole float64, members int) float64 {
			t := traffic(kind, whole, every(1, members))
			return t.Bytes / c.Communicate(t).Seconds
		}
		middling, huge := rate(256<<20, 4096)/rate(256<<20, 64), rate(1e13, 4096)/rate(1e13, 64)
		if middling > 0.9 || huge < 0.99 {
			t.Errorf("%s on 4096 GPUs has %.2f of the rate of 64 at 256 MiB, and %.2f at 10 TB", kind, middling, huge)
		}
	}
}

func TestSwitchesSpeedUpOnlyTheAllReduce(t *testing.T) {
	chip := Chips()["h200"]
	with := newCluster(t, chip, 1, 8)
	chip.SwitchEfficiency = 0
	without := newCluster(t, chip, 1, 8)
	// The bus bandwidths that ml-engineering measured on 16 GiB.
	reduction, gather := traffic("all_reduce", 16<<30, every(1, 8)), traffic("all_gather", 16<<30, every(1, 8))
	for c, want := range map[*Cluster]float64{with: 482e9, without: 367e9} {
		got := reduction.Bytes / c.Communicate(reduction).Seconds
		if !near(got, want, 0.06) {
			t.Errorf("got %g bytes a second, want %g", got, want)
		}
	}
	if with.Communicate(gather) != without.Communicate(gather) {
		t.Error("the switch changes a gather")
	}
}

func TestMoreBytesNeverTakeLess(t *testing.T) {
	groups := [][]int{{5}, {5, 5}, {70, 3}, every(1, 6), every(3, 40), every(8, 16), every(1, 128)}
	for name, chip := range Chips() {
		c := newCluster(t, chip, 2, 64)
		for _, kind := range []string{"all_reduce", "all_gather", "all_to_all", "permute", "copy"} {
			for _, group := range groups {
				before := 0.0
				for bytes := 0.0; bytes < 1e11; bytes = 8*bytes + 1 {
					seconds := c.Communicate(Traffic{Kind: kind, Bytes: bytes, Group: group}).Seconds
					if !(seconds >= before && seconds > 0) || math.IsInf(seconds, 0) {
						t.Fatalf("%s: %s of %g bytes over %v takes %g s, after %g",
							name, kind, bytes, group, seconds, before)
					}
					before = seconds
				}
			}
		}
	}
}

// ideal has the links of the scaling book's formulas, which know no overheads.
func ideal(name string) Chip {
	chip := Chips()[name]
	chip.CollectiveLatency, chip.NetworkLatency, chip.NetworkRamp = 0, 0, 0
	chip.LinkEfficiency, chip.NetworkEfficiency = 1, 1
	return chip
}

// The formulas are those of jax-ml/scaling-book, with the (n-1)/n that it rounds to 1 on rings.
func TestTorusRules(t *testing.T) {
	const s, hop, v5e, v5p = 1e9, 1e-6, 45e9, 90e9
	const inSlice, acrossSlices = s * 255 / 256 / (4 * v5e), s * 3 / 4 / 256 / 3.125e9
	pod, small := newCluster(t, ideal("tpu_v5e"), 4, 16, 16), newCluster(t, ideal("tpu_v5e"), 1, 8, 4)
	cubes, flat := newCluster(t, ideal("tpu_v5p"), 1, 4, 4, 8), newCluster(t, ideal("tpu_v5p"), 1, 2, 4, 4)
	cores := newCluster(t, ideal("tpu_v3"), 1, 2, 2)
	for name, want := range map[string]struct {
		on      *Cluster
		kind    string
		bytes   float64
		group   []int
		seconds float64
		link    string
	}{
		"a ring":               {pod, "all_gather", s, every(1, 16), s * 15 / 16 / (2 * v5e), "ici y"},
		"the other ring":       {pod, "reduce_scatter", s, every(16, 16), s * 15 / 16 / (2 * v5e), "ici x"},
		"twice round":          {pod, "all_reduce", s, every(1, 16), 2 * s * 15 / 16 / (2 * v5e), "ici y"},
		"a ring's hops":        {pod, "all_gather", 16, every(1, 16), 8 * hop, "ici y"},
		"two rings":            {pod, "all_gather", s, every(1, 256), s * 255 / 256 / (4 * v5e), "ici x,y"},
		"three rings":          {cubes, "all_gather", s, every(1, 128), s * 127 / 128 / (6 * v5p), "ici x,y,z"},
		"three rings' hops":    {cubes, "all_gather", 128, every(1, 128), (2 + 2 + 4) * hop, "ici x,y,z"},
		"a line":               {small, "all_gather", s, every(1, 4), 3 * s / (4 * v5e), "ici y"},
		"a line's hops":        {small, "all_gather", 4, every(1, 4), 3 * hop, "ici y"},
		"no whole cube":        {flat, "all_gather", s, every(1, 4), 3 * s / (4 * v5p), "ici z"},
		"part of a ring":       {pod, "all_gather", s, every(1, 4), 3 * s / (4 * v5e), "ici y"},
		"a ring shared by 4":   {pod, "all_gather", s, every(4, 4), s * 3 / 4 / (2 * v5e / 4), "ici y"},
		"a line shared by 2":   {small, "all_gather", s, every(8, 4), s * 3 / 4 / (v5e / 2), "ici x"},
		"all-to-all":           {pod, "all_to_all", s / 16, every(1, 16), s / (2 * v5e) / 4, "ici y"},
		"all-to-all on a line": {small, "all_to_all", s / 4, every(1, 4), s / v5e / 4, "ici y"},
		"a neighbour":          {pod, "permute", s, []int{0, 16}, s / v5e, "ici x"},
		"round the back":       {pod, "permute", s, []int{0, 15}, s / v5e, "ici y"},
		"a shift":              {pod, "permute", s, every(1, 16), s / v5e, "ici y"},
		"four hops, shared":    {pod, "permute", s, []int{0, 64}, 4 * s / v5e, "ici x"},
		"one chip":             {cores, "all_gather", s, []int{0, 1}, s / 2 / (0.825e12 / 2), "cores"},
		"a core of each chip":  {cores, "all_gather", s, []int{0, 2}, s / 2 / (100e9 / 2), "ici y"},
		"both cores":           {cores, "all_gather", s, every(1, 4), s / 2 / 100e9, "ici y"},
		"a chip of each slice": {pod, "all_reduce", s, every(256, 4), 2 * s * 3 / 4 / 3.125e9, "dcn"},
		"whole slices":         {pod, "all_reduce", s, every(1, 1024), 2 * (inSlice + acrossSlices), "dcn"},
		"to the next slice":    {pod, "permute", s, []int{256, 512}, s / 3.125e9, "dcn"},
	} {
		got := want.on.Communicate(traffic(want.kind, want.bytes, want.group))
		if !near(got.Seconds, want.seconds, 1e-9) || got.Link != want.link {
			t.Errorf("%s: got %+v, want %g s on %s", name, got, want.seconds, want.link)
		}
	}
}

func TestCountsBecomeRealSlices(t *testing.T) {
	for name, shapes := range map[string][][]int{
		"tpu_v5p": {
			{2, 2, 2}, {2, 4, 4}, {4, 4, 4}, {4, 4, 8}, {4, 4, 12}, {4, 8, 8},
			{8, 8, 8}, {8, 8, 16}, {8, 16, 16}, {16, 16, 24}, {16, 20, 28},
		},
		"tpu_v6e": {{2, 2}, {2, 4}, {4, 4}, {4, 8}, {8, 8}, {8, 16}, {16, 16}},
	} {
		for _, want := range shapes {
			chips := 1
			for _, size := range want {
				chips *= size
			}
			got := newCluster(t, Chips()[name], 1, chips).torus
			if !slices.Equal(got, want) {
				t.Errorf("%d of %s are %v, want %v", chips, name, got, want)
			}
		}
	}
}

func TestCheckNamesTheFigure(t *testing.T) {
	for want, spoil := range map[string]func(*Chip){
		"kind":               func(c *Chip) { c.Kind = "npu" },
		"flops":              func(c *Chip) { c.Flops = math.NaN() },
		"link_bandwidth":     func(c *Chip) { c.LinkBandwidth = math.Inf(1) },
		"link_efficiency":    func(c *Chip) { c.LinkEfficiency = 80 },
		"network_efficiency": func(c *Chip) { c.NetworkEfficiency = 0 },
		"network_latency":    func(c *Chip) { c.NetworkLatency = 50 },
		"link_drag":          func(c *Chip) { c.LinkDrag = -0.1 },
		"either a node_size": func(c *Chip) { c.TorusAxes = 2 },
		"cores":              func(c *Chip) { c.Cores = 9 },
	} {
		chip := Chips()["h100"]
		spoil(&chip)
		if err := chip.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}

func BenchmarkCommunicate(b *testing.B) {
	for _, name := range []string{"h100", "tpu_v5p"} {
		c, t := newCluster(b, Chips()[name], 1, 1<<17), traffic("all_reduce", 1e9, every(1, 1<<17))
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				c.Communicate(t)
			}
		})
	}
}

// A misspelt key would silently leave a figure at its default.
func TestChipsHaveOnlyKnownFigures(t *testing.T) {
	for name, row := range chipFile().Chips {
		var known struct {
			Chip
			Like string
		}
		decoder := json.NewDecoder(bytes.NewReader(row))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&known); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
