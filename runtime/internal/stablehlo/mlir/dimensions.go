package mlir

// DimensionNames are what a gather or a scatter calls each part of its dimension numbers. They mean the same in both.
type DimensionNames struct {
	// Window lists the axes of the result, or of the updates, that run along a window of the operand.
	Window string
	// Collapsed lists the axes of the operand on which a window has one element, and no axis.
	Collapsed string
	// OperandBatch and IndexBatch list the axes that the operand and the indices share.
	OperandBatch, IndexBatch string
	// IndexMap gives the axis of the operand that each entry of an index vector is the start on.
	IndexMap string
}

// The names of the two ops.
var (
	GatherNames = DimensionNames{
		Window:       "offset_dims",
		Collapsed:    "collapsed_slice_dims",
		OperandBatch: "operand_batching_dims",
		IndexBatch:   "start_indices_batching_dims",
		IndexMap:     "start_index_map",
	}
	ScatterNames = DimensionNames{
		Window:       "update_window_dims",
		Collapsed:    "inserted_window_dims",
		OperandBatch: "input_batching_dims",
		IndexBatch:   "scatter_indices_batching_dims",
		IndexMap:     "scatter_dims_to_operand_dims",
	}
)
