package read

import (
	"slices"
	"strings"

	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
)

// harmless lists the attributes that may be anywhere, and cannot change a value. Those that are harmless
// on one op are ignored by its lowering.
var harmless = []string{
	// Names, and notes of JAX's calling convention, in which all of these are ordinary arguments.
	"sym_name", "sym_visibility", "jax.arg_info", "jax.result_info", "jax.const", "jax.token", "jax.global_constant",
	"tf.entry_function", "mhlo.original_value", "sdy.original_func_name",
	// A dynamic shape is refused by its type.
	"jax.uses_shape_polymorphism", "mhlo.is_dynamic",
	// Where a tensor is in memory, and in which order.
	"mhlo.memory_kind", "mhlo.layout_mode", "xla_shape", "result_layout", "mhlo.cross_program_prefetches",
	"mhlo.xla_entry_computation_parameter_layouts", "mhlo.xla_entry_computation_parameter_tiles",
	"mhlo.xla_entry_computation_result_layout", "mhlo.xla_entry_computation_result_tiles",
	// Donation, which counts only on the arguments of the entry function.
	"jax.buffer_donor", "tf.aliasing_output", "mhlo.input_output_alias",
	// There is one replica.
	"mhlo.is_same_data_across_replicas", "mhlo.parameter_replication",
	// Advice to a partitioner, a mesh said again, and advice to a compiler.
	"sdy.sharding_rule", "mhlo.use_auto_spmd_partitioning", "stablehlo.mesh", "no_inline", "execution_thread",
	// They let a compiler give up precision. We never do.
	"precision_config", "result_accuracy",
}

// harmlessFrontend lists the entries of mhlo.frontend_attributes that XLA acts on without changing a value:
// they say where and when an op runs, or advise the partitioner.
var harmlessFrontend = []string{
	"_xla_buffer_placement", "_xla_compute_type", "_xla_stream_annotation", "_scheduling_group_id",
	"_xla_collective_matmul", "_xla_loop_unroll_strategy", "_xla_disable_loop_instr_hoisting", "_xla_log_tag",
	"_xla_in_layouts", "_xla_out_layouts", "xla_allow_dce_side_effecting_op",
	"xla.sdy.sharding_rule", "xla.sdy.sharding_group_id", "xla.sdy.allowed_direction", "xla.sdy.use_tuple_args",
	"xla.sdy.import_mhlo_shardings",
}

const frontendAttributes = "mhlo.frontend_attributes"

// isLabel reports whether the name of a frontend attribute is outside those that XLA keeps for itself.
// Programs tag their ops with such names, through set_xla_metadata, for profiles and schedulers to find.
func isLabel(name string) bool {
	return !strings.HasPrefix(name, "_") && !strings.HasPrefix(name, "xla") && !strings.Contains(name, ".")
}

// refuseUnread is the rule that no attribute is passed over: once an op, a parameter, a result, a function or the
// module has been read, each of its attributes has been read too, or ignored by name, or is known to be harmless.
func (r *reader) refuseUnread(dict mlir.Dict) {
	r.attributes(dict).within(frontendAttributes) // Its entries are judged one by one.
	for _, path := range dict.Unread() {
		if !isHarmless(path) {
			slices.Reverse(path)
			r.Fail("the attribute %.200s is not supported, and passing over it could change the results",
				strings.Join(path, " of "))
		}
	}
}

func isHarmless(path []string) bool {
	if len(path) == 2 && path[0] == frontendAttributes {
		return isLabel(path[1]) || slices.Contains(harmlessFrontend, path[1])
	}
	return len(path) == 1 && slices.Contains(harmless, path[0])
}

// refuseUnreadOf applies the rule to a function, its parameters and its results.
func (r *reader) refuseUnreadOf(f *mlir.Func) {
	r.blaming(f.Op, func() {
		r.Origin.Op = "@" + f.Name
		for _, dict := range slices.Concat([]mlir.Dict{f.Attrs}, f.ParamAttrs, f.ResultAttrs) {
			r.refuseUnread(dict)
		}
	})
}
