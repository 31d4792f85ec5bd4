package read

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// Pallas compiles a kernel with Mosaic or with Triton, and the module holds it only as their bytecode. So it is priced
// by what the call says of it, and cannot run.
func kernelCalls() lowerings {
	row := lowering{variadic, 0, kernelCall}
	return lowerings{
		"tpu_custom_call":        row,
		"mosaic_gpu":             row,
		"mosaic_gpu_v2":          row,
		"__gpu$xla.gpu.triton":   row,
		"triton_kernel_call":     row,
		"triton_kernel_call_ffi": row,
	}
}

func kernelCall(s statement) []*value {
	name := cmp.Or(
		optional[string](s.attributes, "kernel_name", "a string"),
		optional[string](s.config(), "name", "a string"),
		s.text("call_target_name"))
	name = fmt.Sprintf("%.80s", name)
	s.ignore("backend_config", "mhlo.backend_config") // They hold its code, which never runs here.
	if len(s.declared) == 0 {
		return nil
	}
	s.Origin.Op = name
	o, isAttention := s.attentionKernel(name)
	if !isAttention {
		o = s.estimatedKernel(name)
	}
	o.Label, o.Results = name, s.declared
	args := s.factorFirst()
	if len(args) > 0 && args[0].DType == tensor.F32 {
		o.Work.Precision = sim.FastF32
	}
	return s.Apply(o, args...)
}

// factorFirst returns the operands with the largest of the narrowest floats in front. That is taken for a factor of the
// kernel's products, where the others may be indices, scales and statistics.
func (s statement) factorFirst() []*value {
	width := func(x *value) int {
		if x.DType.IsFloat() && x.Rank() >= 2 {
			return x.DType.Size()
		}
		return tensor.F64.Size() + 1
	}
	return slices.SortedStableFunc(slices.Values(s.args), func(x, y *value) int {
		return cmp.Or(cmp.Compare(width(x), width(y)), cmp.Compare(y.Shape.Size(), x.Shape.Size()))
	})
}

// estimatedKernel prices a kernel by the cost_estimate of its pallas_call.
func (s statement) estimatedKernel(name string) op.ForeignKernel {
	var config struct {
		Call struct {
			Estimate *struct {
				Flops float64 `json:"flops"`
				Bytes float64 `json:"bytes_accessed"`
			} `json:"cost_estimate"`
		} `json:"custom_call_config"`
	}
	if s.text("call_target_name") == "tpu_custom_call" { // Those for GPUs drop the estimate.
		s.decode("backend_config", &config)
	}
	estimate := config.Call.Estimate
	if estimate == nil {
		const note = "the module has no cost estimate for the kernel %s, so it is priced as one pass over memory"
		return op.ForeignKernel{Assumes: fmt.Sprintf(note, name)}
	}
	s.require(estimate.Flops >= 0 && estimate.Bytes >= 0, "its cost_estimate is negative")
	work := sim.Cost{Flops: estimate.Flops}
	if estimate.Flops > 0 {
		work.Class = sim.Matrix
	}
	if estimate.Bytes > 0 { // This is negative for a kernel that reads its blocks many times.
		work.UnreadBytes = -estimate.Bytes
		for _, t := range slices.Concat(graph.Types(s.args), s.declared) {
			work.UnreadBytes += float64(t.Bytes())
		}
	}
	return op.ForeignKernel{Work: work}
}

// decode reads an attribute that is JSON in a string. One that is left out changes nothing.
func (a attributes) decode(name string, into any) {
	text := cmp.Or(optional[string](a, name, "a string"), "{}")
	if err := json.Unmarshal([]byte(text), into); err != nil {
		a.Fail("its %s is not the JSON that was expected: %w", name, err)
	}
}
