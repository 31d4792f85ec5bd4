package predict

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/report"
)

// communication is a collective, or a copy between devices, at one place in the program.
type communication struct {
	// Collective describes one run of it.
	report.Collective
	origin graph.Origin
	time   hardware.TrafficCost
	// index numbers it in the order of the program.
	index int
}

// gradientTransforms are the calls that reduce gradients to the layouts of their parameters.
var gradientTransforms = []string{"grad", "value_and_grad"}

func (s *simulation) newCommunication(
	origin graph.Origin, kind string, bytes float64, why string, time hardware.TrafficCost,
) *communication {
	culprit := origin.Op
	if origin.Backward {
		culprit = "gradient of " + culprit
	} else if origin.Transposed {
		culprit += " in the gradient"
	}
	if origin.Scope == "" && slices.Contains(gradientTransforms, origin.Op) {
		origin.Scope = "gradients"
	}
	row := report.Collective{
		Kind: kind, Bytes: bytes, Scope: origin.Scope, Where: origin.Where(), Why: culprit + ": " + why,
	}
	s.communications++
	return &communication{row, origin, time, s.communications - 1}
}

// describeCollective says why the program has a collective and, if asked, how to be rid of it.
func (e *execution) describeCollective(n *graph.Node, o collective.Op, key collectiveKey) *communication {
	arg := n.Args[0]
	from, to := o.Layouts()
	before, after := from.Spec(), to.Spec()
	if !key.from.Equal(key.to) {
		before, after = from.String(), to.String()
	}
	exchange, _ := o.(collective.Exchange)
	isManual := graph.LeavesManual(arg.Producer())
	var why string
	switch {
	case isManual:
		why = "inside shard_map, each device gives " + arg.Block(0).String()
	case exchange.Pieces != nil:
		why = fmt.Sprintf("it reaches across the blocks of %v, which is %s", arg.Type, before)
	default:
		why = fmt.Sprintf("%v is %s and must become %s", arg.Type, before, after)
	}
	c := e.newCommunication(n.Origin, key.kind, key.bytes, why, e.linkTime(key))
	c.Axes, c.From, c.To = collective.AxisNames(o), before, after
	if e.Advise && e.isProgram() && !isManual {
		c.Remedies = e.suggestions(n)
	}
	return c
}

// suggestions returns layouts of the arguments that would remove a collective of the outermost graph.
func (s *simulation) suggestions(n *graph.Node) (suggestions []report.Remedy) {
	if s.advisor == nil {
		s.advisor = spmd.NewAdvisor(s.ctx, s.program)
	}
	firstArgument := len(s.program.Params) - len(graph.Visible(s.program, s.program.Params))
	for _, suggestion := range s.advisor.Suggest(n) {
		tensor := suggestion.Param - firstArgument
		suggestions = append(suggestions, report.Remedy{
			Tensor: tensor,
			Name:   fmt.Sprint("tensor ", tensor),
			Spec:   strings.Trim(suggestion.Attr.Spec(), "[]"),
		})
	}
	return suggestions
}

// collectiveRows sums up the like collectives of each script line, the slowest first. Each is counted on the device
// that takes part in it most often.
func collectiveRows(ctx context.Context, timelines []*timeline) (rows []report.Collective) {
	counts := map[*communication]int{}
	var all []*communication
	for _, t := range timelines {
		for c, count := range t.counts {
			graph.CheckContext(ctx)
			if _, known := counts[c]; !known {
				all = append(all, c)
			}
			counts[c] = max(counts[c], count)
		}
	}
	slices.SortFunc(all, func(a, b *communication) int { return cmp.Compare(a.index, b.index) })

	rowOf := map[string]int{}
	for _, c := range graph.Each(ctx, all) {
		key := strings.Join(append([]string{c.Kind, c.Scope, c.Where, c.Why}, c.Axes...), "\n")
		if _, known := rowOf[key]; !known {
			rowOf[key] = len(rows)
			first := c.Collective
			first.Bytes = 0
			rows = append(rows, first)
		}
		row := &rows[rowOf[key]]
		row.Count += counts[c]
		row.Bytes += float64(counts[c]) * c.Bytes
		row.Seconds += float64(counts[c]) * c.time.Seconds
		if row.Remedies == nil || c.Remedies == nil { // Advice must remove the whole row.
			row.Remedies = nil
		} else {
			row.Remedies = append(row.Remedies, list.Without(c.Remedies, row.Remedies)...)
		}
	}
	slices.SortStableFunc(rows, func(a, b report.Collective) int { return cmp.Compare(b.Seconds, a.Seconds) })
	return rows
}
