package predict

import (
	"context"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/report"
)

// kernelLog holds the time of each kernel of a device, so that a report can rank them. The body of a loop is in it
// once, with its number of iterations.
type kernelLog struct {
	kernels []loggedKernel
	bodies  []loggedBody
}

type loggedKernel struct {
	origin  graph.Origin
	seconds float64
}

type loggedBody struct {
	kernelLog
	runs int
}

// slowdown stands, in a ranking, for what kernels lose to the collectives that run beside them.
var slowdown = graph.Origin{Scope: "overlap", Op: "slowdown by the collectives beside kernels"}

// appendLines adds a line for each kernel in some runs of the log.
func (log kernelLog) appendLines(ctx context.Context, lines []report.Line, runs int) []report.Line {
	for _, k := range graph.Each(ctx, log.kernels) {
		o, seconds := k.origin, float64(runs)*k.seconds
		if seconds == 0 {
			continue
		}
		line := report.Line{Scope: o.Scope, Where: o.Where(), What: o.Op, Count: runs, Seconds: seconds}
		if o.Repeated {
			line.RecomputedSeconds = seconds
		} else if o.InGradient() {
			line.BackwardSeconds = seconds
		}
		lines = append(lines, line)
	}
	for _, body := range log.bodies {
		lines = body.appendLines(ctx, lines, runs*body.runs)
	}
	return lines
}

// explainTime adds to a report what the busiest device computes, and why it idles.
func (s *simulation) explainTime(r *report.Prediction, busiest *timeline) {
	r.Blocks, r.Lines = report.Rank(busiest.log.appendLines(s.ctx, nil, 1))
	r.LaunchSeconds = min(busiest.launching, r.IdleSeconds)
	if _, isStage := s.stagedPipeline(busiest.device); isStage {
		r.BubbleSeconds = r.IdleSeconds - r.LaunchSeconds
	}
}
