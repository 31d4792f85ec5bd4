package exec

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
)

// String lists the steps, a line for each, with the slots that it reads, writes and frees. The text is for people, and
// may change.
func (p *Program) String() string {
	var text strings.Builder
	p.print(&text, "")
	return strings.TrimSuffix(text.String(), "\n")
}

func (p *Program) print(text *strings.Builder, indent string) {
	fmt.Fprintf(text, "%sprogram(%s)\n", indent, slotNames(list.Range(0, len(p.consumed))))
	for _, s := range p.steps {
		fmt.Fprintf(text, "%s  %s = %s(%s)", indent, slotNames(s.results), s.opNames(), slotNames(s.args))
		if len(s.programs) > 1 {
			fmt.Fprintf(text, " on %d blocks", len(s.programs))
		}
		if len(s.dead) > 0 {
			fmt.Fprintf(text, ", frees %s", slotNames(s.dead))
		}
		text.WriteString("\n")
		for _, region := range s.regions {
			region.print(text, indent+"    ")
		}
	}
	fmt.Fprintf(text, "%s  return %s\n%send\n", indent, slotNames(p.results), indent)
}

// opNames puts the ops of a segment in brackets.
func (s *step) opNames() string {
	names := strings.Join(list.Map(s.nodes, func(n *graph.Node) string { return n.Op.Name() }), " ")
	if s.programs != nil {
		return "[" + names + "]"
	}
	return names
}

func slotNames(slots []int) string {
	return strings.Join(list.Map(slots, func(slot int) string { return "%" + strconv.Itoa(slot) }), ", ")
}
