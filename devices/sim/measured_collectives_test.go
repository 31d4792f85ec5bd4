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
	"testing"

	"gonum.org/v1/gonum/optimize"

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

// ratios divides the prediction by the measurement, for each point.
func (k constants) ratios(t *testing.T, s series) (ratios []float64) {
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
		predicted := c.Communicate(traffic(s.Kind, bytes, list.Range(0, s.Devices)))
		ratios = append(ratios, predicted.Seconds/seconds)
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
	fit, span := "Left out of the fit", "One node or slice"
	if s.Fit {
		fit = "In the fit"
	}
	if s.NetworkBandwidth > 0 {
		span = "Several nodes"
	}
	return []string{"All", fit, span, "`" + s.Chip + "`", "`" + s.Kind + "`"}
}

// smallMessage is the size below which latency is most of a collective's time.
const smallMessage = 1 << 20

// isFittedSize takes one size for all the small ones, which would otherwise outweigh those that training sends.
func isFittedSize(bytes float64) bool { return bytes >= smallMessage || bytes == 64<<10 }

func TestPredictionsMatchMeasuredCollectives(t *testing.T) {
	k, small, large := shipped(), percentErrors{}, percentErrors{}
	for _, s := range measured(t) {
		for i, ratio := range k.ratios(t, s) {
			errors := large
			if s.Points[i][0] < smallMessage {
				errors = small
			}
			for _, row := range s.tableRows() {
				errors[row] = append(errors[row], 100*math.Abs(ratio-1))
			}
		}
	}
	if len(large["Left out of the fit"]) < 100 {
		t.Fatalf("only %d points were left out of the fit", len(large["Left out of the fit"]))
	}
	for _, row := range slices.Sorted(maps.Keys(large)) {
		checkPublished(t, row, large.cells(row), small.cells(row))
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
			if !s.Fit {
				continue
			}
			for i, ratio := range k.ratios(t, s) {
				if isFittedSize(s.Points[i][0]) {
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
