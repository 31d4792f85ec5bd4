package simulate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/graph"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/internal/spmd"
	"github.com/tlua/tlua/runtime/op"
	"github.com/tlua/tlua/runtime/report"
)

func (s *simulation) collective(g *graph.Graph, n *graph.Node, o collective.Op, times int) {
	received := o.Received()
	if slices.Max(received) == 0 {
		return
	}
	from, to := o.Layouts()
	if len(received) == 1 && to.Mesh().Size() == slices.Max(to.Mesh().IDs())+1 {
		s.everyone[to.Blocks()] += float64(times) * received[0]
	} else {
		for position, id := range to.Mesh().IDs() {
			s.received[id] += float64(times) * received[position%len(received)]
		}
	}
	m, axes := from.Mesh(), o.Axes()
	group := list.Map(list.Range(0, m.Parts(axes)), func(index int) int { return m.IDs()[m.Move(0, axes, index)] })
	c := report.Collective{Axes: collective.AxisNames(o), From: from.Spec(), To: to.Spec()}
	if !m.Equal(to.Mesh()) {
		group = append(group, list.Without(to.Mesh().IDs(), group)...)
		c.From, c.To = from.String(), to.String()
	}
	c.Why = fmt.Sprintf("%v is %s and must become %s", n.Args[0].Type, c.From, c.To)
	if exchange, ok := o.(collective.Exchange); ok && exchange.Pieces != nil {
		c.Why = fmt.Sprintf("it reaches across the blocks of %v, which is %s", n.Args[0].Type, c.From)
	}
	if _, manual := n.Args[0].Producer().(op.FromBlocks); manual {
		c.Why = "inside shard_map, each device gives " + n.Args[0].Block(0).String()
	} else if g == s.top {
		c.Remedies = s.remedies(n)
	}
	s.record(n, device.Traffic{Kind: o.Name(), Bytes: slices.Max(received), Group: group}, c, times)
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

func (s *simulation) transfer(n *graph.Node, o op.Transfer, times int) {
	if o.From == o.To {
		return
	}
	t := device.Traffic{Kind: "copy", Bytes: float64(n.Results[0].Bytes())}
	from, fromDevice := s.backend.ID(o.From)
	to, toDevice := s.backend.ID(o.To)
	if !toDevice {
		to = host
	} else if fromDevice {
		t.Group = []int{from, to}
	}
	s.received[to] += float64(times) * t.Bytes
	why := fmt.Sprintf("%v goes from %s to %s", n.Results[0].Type, o.From, o.To)
	s.record(n, t, report.Collective{From: o.From, To: o.To, Why: why}, times)
}

func (s *simulation) record(n *graph.Node, t device.Traffic, c report.Collective, times int) {
	culprit := n.Origin.Op
	if n.Origin.Backward {
		culprit = "gradient of " + culprit
	}
	c.Kind, c.Where, c.Why = t.Kind, n.Origin.Where(), culprit+": "+c.Why
	key := strings.Join(append([]string{c.Kind, c.Where, c.Why}, c.Axes...), "\n")
	row := s.rows[key]
	switch {
	case row == nil:
		row = &c
		s.rows[key], s.collectives = row, append(s.collectives, row)
	case row.Remedies == nil || c.Remedies == nil: // Advice must remove the whole row.
		row.Remedies = nil
	default:
		row.Remedies = append(row.Remedies, list.Without(c.Remedies, row.Remedies)...)
	}
	row.Count += times
	row.Bytes += float64(times) * t.Bytes
	row.Seconds += float64(times) * s.backend.Model.Communicate(t).Seconds
}

// host stands for the host among the ids of devices.
const host = -1

// worst is the most that one device receives.
func (s *simulation) worst() (most float64) {
	for _, id := range append(slices.Collect(maps.Keys(s.received)), 0) {
		bytes := s.received[id]
		for _, count := range slices.Sorted(maps.Keys(s.everyone)) {
			if id != host && id < count {
				bytes += s.everyone[count]
			}
		}
		most = max(most, bytes)
	}
	return most
}
