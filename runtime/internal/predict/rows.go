package predict

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/report"
)

// priced is one run of one collective.
type priced struct {
	report.Collective
	passage hardware.Passage
	// order is its place in the program.
	order int
}

func (s *simulation) price(origin graph.Origin, kind string, bytes float64, why string, passage hardware.Passage) *priced {
	culprit := origin.Op
	if origin.Backward {
		culprit = "gradient of " + culprit
	}
	s.priced++
	return &priced{report.Collective{Kind: kind, Bytes: bytes, Where: origin.Where(), Why: culprit + ": " + why}, passage, s.priced}
}

func (w *walk) explain(n *graph.Node, o collective.Op, r route) *priced {
	from, to := o.Layouts()
	before, after := from.Spec(), to.Spec()
	if !r.from.Equal(r.to) {
		before, after = from.String(), to.String()
	}
	why := fmt.Sprintf("%v is %s and must become %s", n.Args[0].Type, before, after)
	if exchange, ok := o.(collective.Exchange); ok && exchange.Pieces != nil {
		why = fmt.Sprintf("it reaches across the blocks of %v, which is %s", n.Args[0].Type, before)
	}
	_, manual := n.Args[0].Producer().(op.FromBlocks)
	if manual {
		why = "inside shard_map, each device gives " + n.Args[0].Block(0).String()
	}
	c := w.price(n.Origin, r.kind, r.bytes, why, w.passage(r))
	c.Axes, c.From, c.To = collective.AxisNames(o), before, after
	if !manual && w.graph == w.top && w.Advise {
		c.Remedies = w.remedies(n)
	}
	return c
}

func (s *simulation) remedies(n *graph.Node) (remedies []report.Remedy) {
	if s.adviser == nil {
		s.adviser = spmd.NewAdviser(s.top)
	}
	hidden := len(s.top.Params) - len(graph.Visible(s.top, s.top.Params))
	for _, r := range s.adviser.Remedies(n) {
		tensor := r.Param - hidden
		remedies = append(remedies, report.Remedy{Tensor: tensor, Name: fmt.Sprint("tensor ", tensor), Spec: strings.Trim(r.Attr.Spec(), "[]")})
	}
	return remedies
}

// rows sums up the like collectives of each line, on the lane that has most of them.
func rows(lanes []*lane) (all []report.Collective) {
	counts := map[*priced]int{}
	for _, l := range lanes {
		for c, count := range l.counts {
			counts[c] = max(counts[c], count)
		}
	}
	places := map[string]int{}
	for _, c := range slices.SortedFunc(maps.Keys(counts), func(a, b *priced) int { return a.order - b.order }) {
		key := strings.Join(append([]string{c.Kind, c.Where, c.Why}, c.Axes...), "\n")
		if _, ok := places[key]; !ok {
			places[key], all = len(all), append(all, c.Collective)
			all[places[key]].Bytes = 0
		}
		row := &all[places[key]]
		if row.Remedies == nil || c.Remedies == nil { // Advice must remove the whole row.
			row.Remedies = nil
		} else {
			row.Remedies = append(row.Remedies, list.Without(c.Remedies, row.Remedies)...)
		}
		row.Count += counts[c]
		row.Bytes += float64(counts[c]) * c.Bytes
		row.Seconds += float64(counts[c]) * c.passage.Seconds
	}
	slices.SortStableFunc(all, func(a, b report.Collective) int { return cmp.Compare(b.Seconds, a.Seconds) })
	return all
}
