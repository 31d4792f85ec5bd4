package op

// Schedule names the order in which the stages of a [Pipeline] run their passes.
type Schedule string

// The schedules.
const (
	// OneForwardOneBackward alternates the two after a warm-up. With several rounds it is Megatron's interleaved one.
	OneForwardOneBackward Schedule = "1f1b"
	// GPipe runs all forward passes before any backward one.
	GPipe Schedule = "gpipe"
	// ZeroBubble is 1F1B that puts off the gradients of the weights, which no other stage waits for.
	ZeroBubble Schedule = "zero_bubble"
	// DualPipe has two rounds, the second back from the last stage to the first. It puts off the gradients of the
	// weights too, and runs one micro-batch forward beside another's backward pass.
	DualPipe Schedule = "dualpipe"
)

// Schedules lists them all.
func Schedules() []Schedule { return []Schedule{OneForwardOneBackward, GPipe, ZeroBubble, DualPipe} }

// DefersWeightGradients reports whether the backward pass is split, into the gradients of the activations and those
// of the weights.
func (s Schedule) DefersWeightGradients() bool { return s == ZeroBubble || s == DualPipe }

// Reverses reports whether a round goes from the last stage to the first.
func (s Schedule) Reverses(round int) bool { return s == DualPipe && round == 1 }

// StageOf returns where a chunk runs. On 3 stages, chunks 0 to 5 are on 0 1 2 0 1 2, and under DualPipe on 0 1 2 2 1 0.
func (s Schedule) StageOf(chunk, stages int) int {
	if s.Reverses(chunk / stages) {
		return stages - 1 - chunk%stages
	}
	return chunk % stages
}
