package op

import "github.com/tlua/tlua/internal/graph"

// A pass finds a trait by a type assertion, which would silently fail if a method's signature drifted.
var (
	_ graph.Conditional    = Cond{}
	_ graph.Looping        = While{}
	_ graph.Looping        = Scan{}
	_ graph.Constraint     = Shard{}
	_ graph.OpenConstraint = Constrain{}
	_ graph.LayoutHint     = ShardLike{}
	_ graph.ManualBoundary = ToBlocks{}
	_ graph.ManualBoundary = FromBlocks{}
	_ graph.DeviceCopy     = Transfer{}
	_ graph.Barrier        = Barrier{}
	_ graph.Staged         = Pipeline{}
	_ graph.UserDefined    = Custom{}
	_ graph.Literal        = Constant{}
	_ graph.Conversion     = Convert{}
	_ graph.Batcher        = Pointwise("")
	_ graph.Batcher        = Select{}
	_ graph.Batcher        = Conv{}
	_ graph.Batcher        = Barrier{}
	_ graph.Checking       = CheckIndex{}
	_ graph.Checking       = Assertion{}
	_ graph.Batchable      = FFT{}
	_ graph.Batchable      = Extend{}
	_ graph.Batchable      = GroupNorm{}
	_ graph.Lookup         = Gather{}
)
