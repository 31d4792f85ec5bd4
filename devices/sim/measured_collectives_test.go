package sim

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/optimize"
	"gonum.org/v1/gonum/stat"

	"github.com/tlua/tlua/internal/list"
)

var (
	measuredPath = flag.String("measured", "testdata/collectives.json", "the measured collectives")
	refit        = flag.Bool("fit", false, "fit the constants again, and print them")
)

// series is one collective on one cluster, measured at several sizes.
type series struct {
	Chip, Kind string
	Devices    int
	Topology   []int
	// NetworkBandwidth is given for several nodes, all of which were in a cloud, on Ethernet.
	NetworkBandwidth float64 `json:"network_bandwidth"`
	// Fit says that the constants were fitted on it.
	Fit bool
	// Points pair the bytes of the whole buffer with seconds.
	Points [][2]float64
}

func measured(t *testing.T) (all []series) {
	text, err := os.ReadFile(*measuredPath)
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(text, &all); err != nil {
		t.Fatal(err)
	}
	return all
}

// constants are what a prediction depends on.
type constants struct {
	chips    map[string]Chip
	ethernet Network
	nccl     nccl
}

func shipped() constants { return constants{Chips(), Networks()["ethernet"], networkFile().Library} }

// ratios divides the prediction by the measurement, for each point of at least some size.
func (k constants) ratios(t *testing.T, s series, from float64) (ratios []float64) {
	chip, topology := k.chips[s.Chip], s.Topology
	if s.NetworkBandwidth > 0 {
		chip.Network, chip.NetworkBandwidth = k.ethernet, s.NetworkBandwidth
	}
	if topology == nil {
		topology = []int{s.Devices}
	}
	c := newCluster(t, chip, 1, topology...)
	c.nccl = k.nccl
	for _, point := range s.Points {
		bytes, seconds := point[0], point[1]
		if bytes >= from {
			predicted := c.Communicate(traffic(s.Kind, bytes, list.Range(0, s.Devices)))
			ratios = append(ratios, predicted.Seconds/seconds)
		}
	}
	return ratios
}

// traffic is a collective on a whole buffer of some bytes.
func traffic(kind string, whole float64, group []int) Traffic {
	t := Traffic{Kind: kind, Bytes: whole, Group: group}
	p := patternOf(t)
	if p != pointToPoint {
		t.Bytes *= p.passes() * remoteShare(float64(len(group)))
	}
	return t
}

// tableRows names the rows of the table of errors that a series counts in.
func (s series) tableRows() []string {
	rows := []string{"all", "chip " + s.Chip, "kind " + s.Kind}
	switch severalNodes := s.NetworkBandwidth > 0; {
	case severalNodes && s.Fit:
		return append(rows, "several nodes", "in the fit")
	case severalNodes:
		return append(rows, "several nodes", "left out of the fit", "several nodes, left out")
	case s.Fit:
		return append(rows, "one node or slice", "in the fit")
	}
	return append(rows, "one node or slice", "left out of the fit")
}

// With -v, this prints the table of docs/clusters.md.
func TestPredictionsMatchMeasuredCollectives(t *testing.T) {
	k, errors := shipped(), map[string][]float64{}
	for _, s := range measured(t) {
		for _, ratio := range k.ratios(t, s, 1<<20) {
			for _, group := range s.tableRows() {
				errors[group] = append(errors[group], math.Abs(ratio-1))
			}
		}
	}
	if len(errors["left out of the fit"]) < 100 {
		t.Fatalf("only %d points were left out of the fit", len(errors["left out of the fit"]))
	}
	for _, group := range slices.Sorted(maps.Keys(errors)) {
		sorted := slices.Sorted(slices.Values(errors[group]))
		median := stat.Quantile(0.5, stat.Empirical, sorted, nil)
		tail := stat.Quantile(0.9, stat.Empirical, sorted, nil)
		t.Logf("%-24s %3d points, median %4.1f%%, 90th percentile %4.1f%%", group, len(sorted), 100*median, 100*tail)
		limit := 0.10
		if strings.HasPrefix(group, "several nodes") { // One profile stands for four clouds' networks.
			limit = 0.15
		}
		if median > limit {
			t.Errorf("%s: the median error is %.1f%%, want at most %.0f%%", group, 100*median, 100*limit)
		}
	}
}

// fitted lists the GPU constants that come from the fit. The function stores the changed chips.
func (k *constants) fitted() (figures map[string]*float64, store func()) {
	figures = map[string]*float64{
		"own_block":                &k.nccl.OwnBlock,
		"ethernet network_latency": &k.ethernet.NetworkLatency,
		"ethernet network_ramp":    &k.ethernet.NetworkRamp,
	}
	chips := map[string]*Chip{}
	for _, name := range []string{"a100", "h100", "b200"} {
		chip := k.chips[name]
		chips[name] = &chip
		figures[name+" collective_latency"] = &chip.CollectiveLatency
		figures[name+" link_ramp"] = &chip.LinkRamp
	}
	figures["b200 link_efficiency"] = &chips["b200"].LinkEfficiency
	return figures, func() {
		for name, chip := range chips {
			k.chips[name] = *chip
		}
	}
}

// TestFitCollectives minimises the log errors of the series that are marked for it, from the shipped values.
func TestFitCollectives(t *testing.T) {
	if !*refit {
		t.Skip("run with -fit -v")
	}
	k, all := shipped(), measured(t)
	figures, store := k.fitted()
	names := slices.Sorted(maps.Keys(figures))
	start := list.Map(names, func(name string) float64 { return math.Log(*figures[name]) })
	loss := func(x []float64) (sum float64) {
		for i, name := range names {
			*figures[name] = min(math.Exp(x[i]), 1)
			// These penalties keep the search off plateaus, where a figure has no effect.
			aboveOne, moved := max(x[i], 0), x[i]-start[i]
			sum += 100*aboveOne + 0.1*moved*moved
		}
		store()
		for _, s := range all {
			if s.Fit {
				for _, ratio := range k.ratios(t, s, 0) {
					sum += math.Hypot(math.Log(ratio), 0.02) // An absolute error, rounded off at zero.
				}
			}
		}
		return sum
	}
	search := &optimize.CmaEsChol{InitStepSize: 0.05, Population: 60, Src: rand.NewPCG(1, 1)}
	budget := &optimize.Settings{FuncEvaluations: 8000}
	result, err := optimize.Minimize(optimize.Problem{Func: loss}, start, budget, search)
	if err != nil {
		t.Fatal(err)
	}
	before := loss(start)
	if result.F < 0.98*before {
		t.Errorf("the shipped constants have a loss of %.2f, and these %.2f", before, result.F)
	}
	loss(result.X)
	for _, name := range names {
		fmt.Printf("%s: %.3g\n", name, *figures[name])
	}
}
