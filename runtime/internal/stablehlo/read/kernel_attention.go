package read

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// attentionPhase is the part of attention that one kernel does, in products of the size of q·kᵀ. Counted leaves out
// those that only compute again what another kernel has.
type attentionPhase struct{ counted, done float64 }

var attentionPhases = map[string]attentionPhase{
	"fwd":      {2, 2},
	"dkv":      {3, 4},
	"dq":       {1, 3},
	"backward": {4, 5},
}

// flashKernels are the attentions that come with Pallas, other than Splash. Their masks are compiled into them.
var flashKernels = map[string]struct {
	phase string
	// sequenceAxis counts from the end.
	sequenceAxis int
}{
	"_flash_attention_kernel":     {"fwd", 2},
	"_flash_attention_dkv_kernel": {"dkv", 2},
	"_flash_attention_dq_kernel":  {"dq", 2},
	"mha_forward":                 {"fwd", 3},
	"mha_backward":                {"backward", 3},
}

var splashName = regexp.MustCompile(`^splash_m[hq]a_(fwd|dkv|dq)`)

const unknownMask = "the module does not show the mask of %s, so all its scores are counted; a causal one has half"

// attentionKernel prices a kernel that is known by its name. Its first floating operands are q, k and v.
func (s statement) attentionKernel(name string) (o op.ForeignKernel, ok bool) {
	floats := list.Filter(s.args, func(x *value) bool { return x.DType.IsFloat() })
	kernel, ok := flashKernels[name]
	splash := splashName.FindStringSubmatch(name)
	if splash != nil {
		kernel.phase, kernel.sequenceAxis, ok = splash[1], 2, true
	}
	isUnfit := func(x *value) bool { return x.Rank() < kernel.sequenceAxis || x.Shape.Size() == 0 }
	if !ok || len(floats) < 3 || slices.ContainsFunc(floats[:3], isUnfit) {
		return o, false
	}
	settings := s.splashSettings()
	sizes := func(x *value, layout string) (heads, length, depth int) {
		length, depth = x.Shape[x.Rank()-kernel.sequenceAxis], x.Shape[x.Rank()-1]
		if settings[layout] == sequenceMinor {
			length, depth = depth, length
		}
		return x.Shape.Size() / (length * depth), length, depth
	}
	heads, queries, depth := sizes(floats[0], "q_layout")
	kvHeads, keys, _ := sizes(floats[1], "k_layout")
	_, _, valueDepth := sizes(floats[2], "v_layout")

	scores, isKnown := 0.0, false
	if splash != nil {
		scores, isKnown = s.splashScores(kernel.phase, settings, queries, keys)
	}
	if !isKnown {
		scores, o.Assumes = float64(queries)*float64(keys), fmt.Sprintf(unknownMask, name)
	}
	phase := attentionPhases[kernel.phase]
	const resultsWithoutDQ = 4 // Those of Splash: dk and dv, and a scratch buffer for each.
	if kernel.phase == "dkv" && len(s.declared) > resultsWithoutDQ {
		phase = attentionPhases["backward"]
	}
	o.Overhead = phase.done/phase.counted - 1
	o.Work = sim.Cost{
		Class: sim.Attention,
		Flops: phase.counted * float64(heads) * scores * float64(depth+valueDepth),
		Scores: sim.Scores{
			Batch: 1, Heads: heads, KVHeads: kvHeads, Queries: queries,
			MostKeys: keys, MeanKeys: scores / float64(queries),
		},
	}
	return o, true
}

// sequenceMinor is Splash's number for the layout [..., depth, sequence].
const sequenceMinor = 2

// splashSettings returns the sizes of blocks and the layouts that Splash leaves for the profiler, if it has.
func (s statement) splashSettings() map[string]float64 {
	var metadata struct {
		Settings string `json:"xprof_metadata"`
	}
	s.within(frontendAttributes).decode("kernel_metadata", &metadata)
	var entries map[string]any
	if json.Unmarshal([]byte(metadata.Settings), &entries) != nil {
		return nil
	}
	settings := map[string]float64{}
	for name, entry := range entries {
		settings[name], _ = entry.(float64)
	}
	return settings
}

// splashScores returns the scores of one head that are visible, if Splash's mask of blocks is a constant. That is its
// second operand, [heads or 1, query blocks, key blocks], with 0 for a hidden block, 1 for a partly visible one and 2
// for a whole one. Where the kernel walks the keys, each row may be cut short of hidden blocks; otherwise each column.
func (s statement) splashScores(phase string, settings map[string]float64, queries, keys int) (float64, bool) {
	mask := constantBehind(s.args[1])
	if mask == nil || mask.Type().Rank() != 3 || mask.Shape().Size() == 0 || !mask.DType().IsInteger() {
		return 0, false
	}
	var blocks float64
	for _, kind := range mask.Ints() {
		blocks += float64(min(max(kind, 0), 2)) / 2
	}
	shape := list.Map(mask.Shape(), func(size int) float64 { return float64(size) })
	blocks /= shape[0]
	if phase == "dkv" {
		height := cmp.Or(settings["block_q_dkv"], float64(queries)/shape[1])
		return float64(keys) * min(blocks/shape[2]*height, float64(queries)), true
	}
	setting := map[string]string{"fwd": "block_kv", "dq": "block_kv_dq"}[phase]
	width := cmp.Or(settings[setting], float64(keys)/shape[2])
	return float64(queries) * min(blocks/shape[1]*width, float64(keys)), true
}

// constantBehind returns the constant that x is, or is each device's block of, or else nil.
func constantBehind(x *value) *tensor.Tensor {
	switch o := x.Producer().(type) {
	case op.Constant:
		return o.Value
	case op.ToBlocks, op.FromBlocks, op.Shard, op.Constrain, op.Reshape, op.Broadcast:
		return constantBehind(x.Node.Args[0])
	case op.Barrier:
		return constantBehind(x.Node.Args[x.Index])
	}
	return nil
}
