package read

import (
	"fmt"
	"maps"
	"regexp"
	"strings"
	"sync"

	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
)

// customCalls returns the lowering of each target that we know. LAPACK's go by [lapackRoutine].
var customCalls = sync.OnceValue(func() lowerings {
	// A hint returns its operands. What its settings say is advice to a compiler.
	hint := lowering{variadic, 0, func(s statement) []*value {
		s.ignore("backend_config")
		return s.args
	}}
	table := lowerings{
		"TopK":                    {1, 0, topK},
		"stablehlo.dynamic_top_k": {2, 0, topK},
		"ApproxTopK":              {variadic, 0, approximateTopK},
		"cu_threefry2x32":         {4, 0, threefryCall},
		"cu_threefry2x32_ffi":     {4, 0, threefryCall},
		"hip_threefry2x32_ffi":    {4, 0, threefryCall},
		"AllocateBuffer":          single(0, func(s statement) *value { return op.Zeros(s.Builder, s.result()) }),
		"shape_assertion":         {variadic, 0, shapeAssertion},
		"ragged_all_to_all":       single(6, raggedAllToAll),
		"Sharding":                single(1, shardingCall),

		"xla.sdy.FuncResultSharding": hint,
		"xla.sdy.PropagationBarrier": hint,
		"LayoutConstraint":           hint,
		"InspectSharding":            hint,
	}
	for _, family := range []lowerings{lapackCalls(), memoryCalls(), kernelCalls(), cudnnCalls()} {
		maps.Copy(table, family)
	}
	return table
})

// observers are the custom calls that look at values for someone else: Python callbacks such as jax.debug.print,
// the checks of StableHLO's own tests, and Shardy's sharding groups.
var observers = regexp.MustCompile(`^xla_\w*python_[cg]pu_callback$|^check\.|^xla\.sdy\.ShardingGroup$`)

// olderManualComputation matches the custom calls that stand for a shard_map outside Shardy's dialect.
var olderManualComputation = regexp.MustCompile(`^SPMD|^xla\.sdy\.(GlobalToLocal|LocalToGlobal)Shape$`)

func customCall(s statement) []*value {
	target := s.text("call_target_name")
	s.Origin.Op = strings.Replace(s.Origin.Op, "custom_call", fmt.Sprintf("@%.80s", target), 1)
	// These say how XLA hands buffers to the code of the call. We run our own.
	s.ignore("api_version", "operand_layouts", "result_layouts", "output_operand_aliases")
	hasSideEffect := s.flag("has_side_effect")
	s.config()
	if row, ok := customCalls()[lapackRoutine(target)]; ok {
		return s.run(row)
	}
	if row, ok := s.table[target]; ok && strings.HasPrefix(target, "mhlo.") { // jax.export wraps such ops in calls.
		s.ignore("mhlo.version") // There is only one.
		s.attributes = s.within("mhlo.attributes")
		return s.run(row)
	}
	switch {
	case len(s.declared) == 0 && (!hasSideEffect || observers.MatchString(target)):
		s.ignore("backend_config", "mhlo.backend_config", "min_ulp_difference", "max_ulp_difference", "tolerance")
		return nil
	case olderManualComputation.MatchString(target):
		s.Fail("this is a shard_map for XLA's older partitioner, or one that has been through HLO; " +
			"lower the program with Shardy (jax_use_shardy_partitioner), and save its as_text()")
	}
	s.Fail("its code is not in the module; lower the program for a CPU, or without this kernel or callback")
	return nil
}

// config returns the settings of a custom call that has them in a dictionary, under either name.
func (s statement) config() attributes {
	switch given := s.dict.Peek("backend_config").(type) {
	case mlir.Dict:
		return s.within("backend_config")
	case string:
		if given == "" {
			s.ignore("backend_config")
		}
	}
	return s.within("mhlo.backend_config")
}

// shapeAssertion is what jax.export adds for symbolic sizes. With fixed sizes its condition is a constant.
func shapeAssertion(s statement) []*value {
	message := optional[string](s.attributes, "error_message", "a string")
	holds, known := integerOf(s.first())
	s.require(known, "its condition must be a constant")
	s.require(holds != 0, "it fails: %.300s", message)
	return nil
}
