package mlir

import "strings"

// scope holds the named values of the open regions.
type scope struct {
	values map[string]binding
	// shadowed holds, for each open region, what the names that it defines meant outside it.
	shadowed [][]shadowedName
}

// binding is what one name stands for. The results of an op may share one, as in "%0:2".
type binding struct {
	values []*Value
	// depth counts the regions that were open when it was defined.
	depth int
}

type shadowedName struct {
	name    string
	outside binding
}

func (s *scope) open() { s.shadowed = append(s.shadowed, nil) }

func (s *scope) close() {
	last := len(s.shadowed) - 1
	for _, each := range s.shadowed[last] {
		if each.outside.values == nil {
			delete(s.values, each.name)
		} else {
			s.values[each.name] = each.outside
		}
	}
	s.shadowed = s.shadowed[:last]
}

func (p *parser) define(name string, at int, values []*Value) {
	s := &p.scope
	depth, outside := len(s.shadowed), s.values[name]
	if outside.depth == depth {
		p.failAt(at, "%%%.80s is defined twice", name)
	}
	s.values[name] = binding{values, depth}
	s.shadowed[depth-1] = append(s.shadowed[depth-1], shadowedName{name, outside})
}

// operand reads "%name" or "%name#index".
func (p *parser) operand() *Value {
	start := p.here()
	values := p.scope.values[p.named("%")].values
	index := 0
	if strings.HasPrefix(p.text[p.at:], "#") {
		p.at++
		index = p.integer()
	}
	if index < 0 || index >= len(values) {
		p.failAt(start, "%.80s is not defined", p.text[start:p.at])
	}
	return values[index]
}
