package sim

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"testing"

	"gonum.org/v1/gonum/optimize"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// timing is the measured time of some kernels in a row.
type timing struct {
	chip, op string
	kernels  []Kernel
	seconds  float64
}

func measuredKernels(t *testing.T) (all []timing) {
	text, err := os.ReadFile("testdata/kernels.json")
	if err != nil {
		t.Fatal(err)
	}
	var file struct {
		Series []struct {
			Chip, Op, DType string
			Points          [][]float64
		}
	}
	if err := json.Unmarshal(text, &file); err != nil {
		t.Fatal(err)
	}
	for _, s := range file.Series {
		for _, point := range s.Points {
			sizes := list.Map(point[:len(point)-1], func(size float64) int { return int(size) })
			all = append(all, timing{s.Chip, s.Op, kernelsOf(s.Op, s.DType, sizes), point[len(point)-1]})
		}
	}
	return all
}

func kernelsOf(op, dtype string, sizes []int) []Kernel {
	switch {
	case op == "attention":
		return []Kernel{causalAttention(sizes[0], sizes[1], sizes[2], sizes[3], sizes[3], sizes[4])}
	case op == "decode_attention":
		return []Kernel{causalAttention(sizes[0], sizes[1], sizes[2], 1, sizes[3], sizes[4])}
	case dtype == "fp8":
		rounding := Kernel{Cost: Cost{Class: Elementwise}, DType: tensor.F8E4M3, Bytes: 3 * float64(sizes[0]*sizes[1])}
		return []Kernel{rounding, matmul(tensor.F8E4M3, sizes[0], sizes[1], sizes[2])}
	}
	return []Kernel{matmul(tensor.BF16, sizes[0], sizes[1], sizes[2])}
}

// matmul has a result of 16 bits.
func matmul(d tensor.DType, rows, depth, columns int) Kernel {
	bytes := (rows*depth+depth*columns)*d.Size() + 2*rows*columns
	return Kernel{Cost: Product{1, rows, depth, columns}.Cost(), DType: d, Bytes: float64(bytes)}
}

func causalAttention(batch, heads, kvHeads, queries, keys, width int) Kernel {
	meanKeys := float64(keys) - float64(queries-1)/2
	cost := Cost{
		Class: Attention,
		Flops: 4 * float64(batch*heads*queries*width) * meanKeys,
		Scores: Scores{
			Batch: batch, Heads: heads, KVHeads: kvHeads, Queries: queries, MostKeys: keys, MeanKeys: meanKeys,
		},
	}
	return Kernel{Cost: cost, DType: tensor.BF16, Bytes: float64(4 * batch * width * (heads*queries + kvHeads*keys))}
}

// clusters has one of each measured chip.
type clusters map[string]*Cluster

func shippedClusters(t *testing.T) clusters {
	all := clusters{}
	for _, name := range chipFile().Measured.Kernels {
		all[name] = newCluster(t, builtInChip(name), 1, 1)
	}
	return all
}

func (c clusters) ratio(m timing) (predictedOverMeasured float64) {
	seconds := 0.0
	for _, k := range m.kernels {
		seconds += c[m.chip].Compute(k)
	}
	return seconds / m.seconds
}

func (e percentErrors) add(c clusters, timings []timing) {
	for _, m := range timings {
		e[m.op] = append(e[m.op], 100*math.Abs(c.ratio(m)-1))
	}
}

// checkKernelRow compares the errors with a row of the manual's table, which has a column for each op.
func checkKernelRow(t *testing.T, row string, e percentErrors) {
	t.Helper()
	checkPublished(t, row, e.cells("matmul"), e.cells("attention"), e.cells("decode_attention"))
}

func TestPredictionsMatchMeasuredKernels(t *testing.T) {
	errors := percentErrors{}
	errors.add(shippedClusters(t), measuredKernels(t))
	checkKernelRow(t, "The kernels that were fitted", errors)
}

// designs names the chips that differ only in their memory, and so share an efficiency.
var designs = map[string]string{"a100": "ampere", "h100": "hopper", "h200": "hopper", "b200": "blackwell"}

// bestProducts is the share of the peak that ml-engineering's best matmul reaches. It is where the fit of each
// design's efficiency starts, and all that is known of a chip without measured kernels.
var bestProducts = map[string]float64{"ampere": 0.87, "hopper": 0.80, "blackwell": 0.78}

// kernelPriors are round guesses at the constants that all GPUs share.
var kernelPriors = map[string]float64{
	"kernel_latency": 3e-6, "stream_efficiency": 0.9, "narrow_efficiency": 0.9, "unhidden": 0.2, "attention_share": 0.7,
	"tile_bandwidth": 200e9, "tile_depth": 128, "rounding_efficiency": 0.4,
	"prefill_latencies": 3, "decode_latencies": 2, "imbalance": 1, "decode_keys": 256,
}

func (c clusters) set(values map[string]float64) {
	for name, cluster := range c {
		chip := &cluster.chip
		chip.KernelLatency, chip.Unhidden = values["kernel_latency"], values["unhidden"]
		chip.StreamEfficiency, chip.NarrowEfficiency = values["stream_efficiency"], values["narrow_efficiency"]
		chip.MatmulEfficiency = values[designs[name]]
		chip.AttentionEfficiency[2] = values["attention_share"] * chip.MatmulEfficiency
		cluster.kernels = kernelLibrary{
			TileBandwidth: values["tile_bandwidth"], TileDepth: values["tile_depth"],
			RoundingEfficiency: values["rounding_efficiency"],
			PrefillLatencies:   values["prefill_latencies"], DecodeLatencies: values["decode_latencies"],
			Imbalance: values["imbalance"], DecodeKeys: values["decode_keys"],
		}
	}
}

// fit minimises the log errors, and leaves the clusters with the result. Kernels of over 200 µs are most of a training
// step, and count three times.
func (c clusters) fit(t *testing.T, timings []timing) map[string]float64 {
	priors := maps.Clone(kernelPriors)
	maps.Copy(priors, bestProducts)
	names, values := slices.Sorted(maps.Keys(priors)), map[string]float64{}
	loss := func(logs []float64) (sum float64) {
		for i, name := range names {
			values[name] = priors[name] * math.Exp(logs[i])
			sum += logs[i] * logs[i]
		}
		c.set(values)
		for _, m := range timings {
			weight := 1.0
			if m.seconds > 200e-6 {
				weight = 3
			}
			sum += weight * math.Hypot(math.Log(c.ratio(m)), 0.05) // An absolute error, rounded off at zero.
		}
		return sum
	}
	budget, search := &optimize.Settings{FuncEvaluations: 3000}, &optimize.NelderMead{SimplexSize: 0.2}
	logs := make([]float64, len(names))
	for range 2 { // A fresh simplex gets out of where the first one stalls.
		result, err := optimize.Minimize(optimize.Problem{Func: loss}, logs, budget, search)
		if err != nil {
			t.Fatal(err)
		}
		logs = result.X
	}
	loss(logs)
	return values
}

// Each fifth of the shapes is predicted by constants that were fitted to the rest.
func TestErrorOnUnseenShapes(t *testing.T) {
	if !*refit {
		t.Skip("run with -fit")
	}
	const folds = 5
	c, all, unseen := shippedClusters(t), measuredKernels(t), percentErrors{}
	for fold := range folds {
		var fitted, leftOut []timing
		for i, m := range all {
			if i%folds == fold {
				leftOut = append(leftOut, m)
			} else {
				fitted = append(fitted, m)
			}
		}
		c.fit(t, fitted)
		unseen.add(c, leftOut)
	}
	checkKernelRow(t, "A shape left out of the fit", unseen)
}

// A design that is left out keeps the efficiency of its best product, as a chip without measured kernels does.
func TestErrorOnUnseenChips(t *testing.T) {
	if !*refit {
		t.Skip("run with -fit")
	}
	c, all, unseen := shippedClusters(t), measuredKernels(t), percentErrors{}
	for design := range bestProducts {
		c.fit(t, list.Filter(all, func(m timing) bool { return designs[m.chip] != design }))
		unseen.add(c, list.Filter(all, func(m timing) bool { return designs[m.chip] == design }))
	}
	checkKernelRow(t, "A design of chip left out of the fit", unseen)
}

// TestFitKernels prints the constants.
func TestFitKernels(t *testing.T) {
	if !*refit {
		t.Skip("run with -fit -v")
	}
	c, all, refitted := shippedClusters(t), measuredKernels(t), percentErrors{}
	values := c.fit(t, all)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		fmt.Printf("%s: %.3g\n", name, values[name])
	}
	refitted.add(c, all)
	checkKernelRow(t, "The kernels that were fitted", refitted)
}
