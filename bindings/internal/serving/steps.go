package serving

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
)

// Shape is a step in which each of some sequences reads the same number of tokens.
type Shape struct {
	Sequences, Tokens int
	// Context counts the positions of a sequence after the step.
	Context int
}

// Tracer predicts steps of the model on the devices of one stage of a pipeline, as if that stage had all of it.
type Tracer interface {
	// Layers runs the embedding and all layers.
	Layers(Shape) Step
	// Head chooses the next token of some sequences.
	Head(sequences int) Step
}

// Traces remembers what a [Tracer] has said. The zero value is empty.
type Traces struct {
	layers    map[Shape]cost
	workBytes map[Shape]int64
	heads     map[int]cost
}

// longest is the last size that is traced. No length or batch may pass it.
const longest = 1 << 26

// sizes is the rising sizes that are traced along one axis of a step. Costs between two are interpolated.
type sizes []int

func geometric(first, factor int) (s sizes) {
	for size := first; size < longest; size *= factor {
		s = append(s, size)
	}
	return append(s, longest)
}

// at interpolates a cost that is known at the traced sizes. With sizes 1, 2, 4 and 8, that of 5 is 3/4 of the cost of 4
// and 1/4 of the cost of 8. Below the first size it is that of the first.
func (s sizes) at(size int, traced func(size int) cost) cost {
	above, isTraced := slices.BinarySearch(s, size)
	if isTraced || above == 0 {
		return traced(s[above])
	}
	low, high := s[above-1], s[above]
	share := float64(size-low) / float64(high-low)
	below := traced(low)
	return below.plus(share, traced(high).minus(below))
}

// steps prices a step of any size from a few traced ones, each of which is traced when it is first needed.
//
// A product's time bends as its rows grow, from the time to read the weights to that of the arithmetic, so tokens are
// traced at every power of two. Attention is linear in the context, but for a bend at each window.
type steps struct {
	tracer Tracer
	traces *Traces
	// launch is the seconds that the traces have for starting a kernel.
	launch float64

	tokens, chunks, contexts, pasts sizes
}

func newSteps(tracer Tracer, traces *Traces, launch float64, windows []Window) *steps {
	if traces.layers == nil {
		*traces = Traces{map[Shape]cost{}, map[Shape]int64{}, map[int]cost{}}
	}
	bends := list.Map(windows, func(w Window) int { return min(w.Tokens, longest) })
	withBends := func(s sizes) sizes { return slices.Compact(slices.Sorted(slices.Values(append(s, bends...)))) }
	return &steps{
		tracer:   tracer,
		traces:   traces,
		launch:   launch,
		tokens:   geometric(1, 2),
		chunks:   geometric(16, 8),
		contexts: withBends(geometric(16, 8)),
		pasts:    withBends(append(geometric(1024, 8), 0)),
	}
}

func (s *steps) traced(shape Shape) cost {
	layers, known := s.traces.layers[shape]
	if !known {
		step := s.tracer.Layers(shape)
		layers = costOf(step, s.launch)
		s.traces.layers[shape], s.traces.workBytes[shape] = layers, step.Memory.Temporaries+step.Memory.Results
	}
	return layers
}

// workBytes is the memory for the activations of a step of so many tokens.
func (s *steps) workBytes(tokens int) int64 {
	shape := Shape{Sequences: 1, Tokens: tokens, Context: tokens}
	s.traced(shape)
	return s.traces.workBytes[shape]
}

func (s *steps) head(sequences int) cost {
	if sequences == 0 {
		return cost{}
	}
	return s.tokens.at(sequences, func(sequences int) cost {
		head, known := s.traces.heads[sequences]
		if !known {
			head = costOf(s.tracer.Head(sequences), s.launch)
			s.traces.heads[sequences] = head
		}
		return head
	})
}

// decode is a step in which each sequence reads one token.
func (s *steps) decode(sequences, context int) cost {
	if sequences == 0 {
		return cost{}
	}
	return s.tokens.at(sequences, func(sequences int) cost {
		return s.contexts.at(context, func(context int) cost { return s.traced(Shape{sequences, 1, context}) })
	})
}

// prompt is a step that reads the first tokens of one sequence.
func (s *steps) prompt(tokens int) cost {
	return s.tokens.at(tokens, func(tokens int) cost { return s.traced(Shape{1, tokens, tokens}) })
}

// past is what a chunk of a prompt costs more for coming after some tokens.
func (s *steps) past(tokens, past int) cost {
	if past == 0 {
		return cost{}
	}
	return s.chunks.at(tokens, func(tokens int) cost {
		after := func(past int) cost { return s.traced(Shape{1, tokens, past + tokens}) }
		return s.pasts.at(past, after).minus(after(0))
	})
}

// mixed is a step with chunks of prompts, and perhaps sequences that decode. An engine lays all their tokens end to
// end, so the weights are read once, as for one long prompt. Each sequence then attends to its own context.
func (s *steps) mixed(chunks []chunk, decodes, context int) cost {
	// One kernel attends for all the chunks, so its fixed cost counts once.
	fixed := s.prompt(1).attention
	sum, tokens := cost{attention: fixed}, decodes
	for _, c := range chunks {
		tokens += c.tokens
		sum = sum.plus(1, s.past(c.tokens, c.past))
		sum.attention += s.prompt(c.tokens).attention - fixed
	}
	if decodes > 0 {
		readingCaches := s.decode(decodes, context).minus(s.prompt(decodes).withoutAttention())
		sum = sum.plus(1, readingCaches)
	}
	whole := s.prompt(tokens).withoutAttention()
	sum = sum.plus(1, whole)
	sum.kernels = whole.kernels
	return sum
}
