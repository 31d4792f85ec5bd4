package hardware

import "fmt"

// Stack describes the framework that drives the devices, such as XLA or PyTorch: what it fuses, what it overlaps,
// and what a launch costs it. The zero value fuses as a compiler does, and overlaps nothing.
type Stack struct {
	// Eager fuses only the ops of one call in the script, or of its gradient.
	Eager bool `json:"eager"`
	// Dispatch is the seconds that the host needs to launch a kernel. It runs ahead of the device.
	Dispatch float64 `json:"dispatch"`
	// Handover is the seconds that the host delays a stage of a pipeline before each forward or backward pass.
	Handover float64 `json:"handover"`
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
	// Copies is how often a layer's weights or gradients are copied or cast on their way through a collective.
	Copies float64 `json:"copies"`

	// Fragmentation is what the allocator holds and cannot use, as a share of the tensors that a step makes and frees.
	Fragmentation float64 `json:"fragmentation"`
	// RuntimeBytes is what the driver, the kernels' code and the collectives' buffers take outside the allocator.
	RuntimeBytes float64 `json:"runtime_bytes"`
}

// Reserved is what the allocator takes from a device for a peak of live bytes. Those that last from one step to the
// next, such as the weights, leave no gaps.
func (s Stack) Reserved(peak, lasting int64) int64 {
	return peak + int64(s.Fragmentation*float64(peak-lasting))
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
	case !upTo(s.Copies, 100):
		return fmt.Errorf("copies must be from 0 to 100, got %v", s.Copies)
	case !upTo(s.Fragmentation, 10):
		return fmt.Errorf("fragmentation must be from 0 to 10, got %v", s.Fragmentation)
	case !upTo(s.RuntimeBytes, 1e12):
		return fmt.Errorf("runtime_bytes must be from 0 to 1e12, got %v", s.RuntimeBytes)
	case s.Flash < 0 || s.Flash > 3:
		return fmt.Errorf("flash must be from 0 to 3, got %d", s.Flash)
	}
	return nil
}
