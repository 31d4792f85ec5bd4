package predict

import (
	"slices"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
)

// narrowResiduals gives the format, by their numbers, of those residuals of a phase that are kept rounded.
//
// The input of an MLP's last matmul is needed only for the gradient of that matmul's weights, which rounds it anyway.
// So it is kept in fp8. The inputs of the SwiGLU before it are not.
func (s *simulation) narrowResiduals(o pipeline.Op, part int, phase pipeline.Phase) map[int]sim.Format {
	if !s.Stack.NarrowActivations || phase != pipeline.Forward {
		return nil
	}
	backward := o.Routine(part, pipeline.Backward)
	if formats, known := s.narrowFormats[backward.Graph]; known {
		return formats
	}
	formats, rounded := map[int]sim.Format{}, s.onlyReadRounded(backward.Graph)
	count := len(o.Routine(part, phase).Residuals())
	for i, v := range backward.Params[backward.Takes:][:count] {
		if format := rounded[v]; format.IsScaled() && v.DType.IsFloat() {
			formats[i] = format
		}
	}
	s.narrowFormats[backward.Graph] = formats
	return formats
}

// onlyReadRounded gives the format of each value of a graph that all its readers round to the same one.
func (s *simulation) onlyReadRounded(g *graph.Graph) map[*graph.Value]sim.Format {
	kernels, peaks := s.kernelsOf(g), s.backend.Model.Spec().Peaks
	formats, readWhole := map[*graph.Value]sim.Format{}, slices.Clone(g.Results)
	for _, n := range graph.Each(s.ctx, g.Nodes) {
		if !kernels.Stores(n.Results[0]) {
			continue
		}
		reads, precision := kernels.reads(n.Args), n.Cost().Precision
		if !precision.IsScaled() {
			readWhole = append(readWhole, reads...)
			continue
		}
		for _, v := range reads {
			formats[v] = peaks.Nearest(precision)
		}
	}
	for _, v := range readWhole {
		delete(formats, v)
	}
	return formats
}
