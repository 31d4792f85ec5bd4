package hardware

import "fmt"

// Stack describes the framework that drives the devices, such as XLA or PyTorch: what it fuses, what it overlaps,
// and what a launch costs it. The zero value fuses as a compiler does, and overlaps nothing.
type Stack struct {
	// Eager fuses only the ops of one call in the script, or of its gradient.
	Eager bool `json:"eager"`
	// Dispatch is the seconds that the host needs to launch a kernel. It runs ahead of the device.
	Dispatch float64 `json:"dispatch"`
	// ExposedDispatch is the share of that which a device waits for all the same, since the host stops to read results.
	ExposedDispatch float64 `json:"exposed_dispatch"`
	// LaunchEachExpert launches a grouped matmul once for each expert, as Transformer Engine does.
	LaunchEachExpert bool `json:"launch_each_expert"`
	// Handover is the seconds that the host delays a stage of a pipeline before each forward or backward pass.
	Handover float64 `json:"handover"`
	// Sustained runs the chips at the rate that they can keep up for hours.
	Sustained bool `json:"sustained"`
	// FusedRounding has the kernel that makes a factor round it to fp8 or fp4 too, at no cost.
	FusedRounding bool `json:"fused_rounding"`
	// IndexingCost is how many more passes over the rows that it moves a gather or a scatter costs.
	IndexingCost float64 `json:"indexing_cost"`
	// Flash is the generation of FlashAttention, from 1 to 3. Zero is the best that the chip has.
	Flash int `json:"flash"`
	// BalanceAttention splits a sequence in zigzag order, so that a causal mask leaves each device the same work.
	BalanceAttention bool `json:"balance_attention"`

	// OverlapGathers all-gathers weights a layer before they are needed.
	OverlapGathers bool `json:"overlap_gathers"`
	// OverlapGradients reduces a layer's gradients while the backward pass goes on.
	OverlapGradients bool `json:"overlap_gradients"`
	// OverlapActivations lets kernels that do not need the result of any other collective run beside it.
	OverlapActivations bool `json:"overlap_activations"`
	// OverlapProducts also runs such a collective piece by piece beside the matmul that feeds it or that it feeds.
	// The pieces go by copy engines, which take nothing from the kernels.
	OverlapProducts bool `json:"overlap_products"`
	// OverlapSends lets a stage of a pipeline go on while its result travels.
	OverlapSends bool `json:"overlap_sends"`
	// OverlapAllToAll runs the all-to-alls of one micro-batch beside the kernels of another, as DualPipe does.
	OverlapAllToAll bool `json:"overlap_all_to_all"`
	// OverlapHops runs all-to-alls on different links at once if no matmul lies between them, as DeepEP passes tokens
	// on within a node while more arrive from the network.
	OverlapHops bool `json:"overlap_hops"`
	// Copies is how often a layer's weights or gradients are copied or cast on their way through a collective.
	Copies float64 `json:"copies"`

	// NarrowActivations keeps in fp8 or fp4 the activations that only products in that format read again.
	NarrowActivations bool `json:"narrow_activations"`
	// Buckets holds all of a layer's gathered weights and unreduced gradients at once, with those of its neighbour.
	Buckets bool `json:"buckets"`
	// GradientBuckets keeps a second copy of a pipeline's gradients in the dtype of its weights, as PyTorch's DDP does.
	GradientBuckets bool `json:"gradient_buckets"`
	// CachingAllocator keeps the blocks that were freed, as PyTorch's does, and does not lay memory out in advance.
	CachingAllocator bool `json:"caching_allocator"`
	// Fragmentation is what the allocator holds and cannot use, as a share of the activations and temporaries.
	Fragmentation float64 `json:"fragmentation"`

	// These keep parts of a pipeline's training step in the host's memory. The weights take their gradients and the
	// optimiser's state with them.
	OffloadOptimizer   bool `json:"offload_optimizer"`
	OffloadWeights     bool `json:"offload_weights"`
	OffloadActivations bool `json:"offload_activations"`
}

// Compiled returns the stack of a compiler that hides what it can without cutting up kernels.
func Compiled() Stack {
	return Stack{OverlapGathers: true, OverlapGradients: true, OverlapActivations: true, OverlapSends: true}
}

// Check reports a setting that no software could have.
func (s Stack) Check() error {
	upTo := func(x, most float64) bool { return x >= 0 && x <= most } // NaN is not.
	switch {
	case !upTo(s.Dispatch, 1) || !upTo(s.Handover, 1):
		return fmt.Errorf("dispatch and handover must be from 0 to 1 second, got %v and %v", s.Dispatch, s.Handover)
	case !upTo(s.ExposedDispatch, 1):
		return fmt.Errorf("exposed_dispatch must be from 0 to 1, got %v", s.ExposedDispatch)
	case !upTo(s.Copies, 100):
		return fmt.Errorf("copies must be from 0 to 100, got %v", s.Copies)
	case !upTo(s.IndexingCost, 100):
		return fmt.Errorf("indexing_cost must be from 0 to 100, got %v", s.IndexingCost)
	case !upTo(s.Fragmentation, 10):
		return fmt.Errorf("fragmentation must be from 0 to 10, got %v", s.Fragmentation)
	case s.Flash < 0 || s.Flash > 3:
		return fmt.Errorf("flash must be from 0 to 3, got %d", s.Flash)
	}
	return nil
}
