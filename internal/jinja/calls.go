package jinja

import "github.com/tlua/tlua/internal/list"

// arguments are those of a call as the template writes them.
type arguments struct {
	positional []expression
	keywords   []string
	values     []expression
	// spread are dictionaries of more keywords, as in f(**options).
	spread []expression
}

// arguments reads up to and including the closing parenthesis.
func (p *parser) arguments() (a arguments) {
	p.commaSeparated(")", func() {
		switch name := p.peek(); {
		case p.accept("**"):
			a.spread = append(a.spread, p.expression())
		case name.kind == word && p.accept(name.text, "="):
			a.keywords, a.values = append(a.keywords, name.text), append(a.values, p.expression())
		default:
			a.positional = append(a.positional, p.expression())
		}
	})
	return a
}

func (a arguments) eval(s *scope) call {
	c := call{s.rendering, s.evalAll(a.positional), &Dict{}}
	for i, value := range s.evalAll(a.values) {
		c.keywords.Set(a.keywords[i], value)
	}
	for _, value := range s.evalAll(a.spread) {
		dict := s.dict(value)
		s.allocate(itemBytes * len(dict.keys))
		for _, key := range dict.keys {
			c.keywords.Set(s.string(key), dict.values[key])
		}
	}
	return c
}

// call is the values of the arguments to a function, a method, a filter or a test.
type call struct {
	*rendering
	positional []any
	keywords   *Dict
}

// builtin is a macro, a method with its object, or a function of the language.
type builtin func(call) any

func (c call) invoke(callee any) any {
	switch f := callee.(type) {
	case builtin:
		return f(c)
	case Function:
		result, err := f(c.text(c.argument(0, "", "")))
		c.guard.Check(err)
		c.allocate(len(result))
		return result
	default:
		return c.cannot("call", callee)
	}
}

// find returns the argument at a position, or else with a name.
func (c call) find(position int, name string) (any, bool) {
	if position < len(c.positional) {
		return c.positional[position], true
	}
	return c.keywords.get(name)
}

func (c call) argument(position int, name string, otherwise any) any {
	if value, ok := c.find(position, name); ok {
		return value
	}
	return otherwise
}

func (c call) flag(position int, name string) bool { return isTrue(c.argument(position, name, false)) }

// from returns the call without its first arguments.
func (c call) from(position int) call {
	c.positional = c.positional[min(position, len(c.positional)):]
	return c
}

func globals() map[string]any {
	return map[string]any{
		"range": builtin(rangeOf),
		"dict":  builtin(func(c call) any { return c.dictionary() }),
		"namespace": builtin(func(c call) any {
			object := &namespace{map[string]any{}}
			for key, value := range c.dictionary().values {
				object.fields[c.text(key)] = value
			}
			return object
		}),
	}
}

// dictionary is Python's dict(), which takes a dictionary or a list of pairs, and then keywords.
func (c call) dictionary() *Dict {
	pairs := c.argument(0, "", tuple{})
	if dict, ok := pairs.(*Dict); ok {
		pairs = c.pairs(dict)
	}
	dict := &Dict{}
	for _, pair := range append(c.mapItems(pairs, identity), c.pairs(c.keywords)...) {
		dict.Set(c.key(c.item(pair, 0)), c.item(pair, 1))
	}
	return dict
}

func identity(value any) any { return value }

func rangeOf(c call) any {
	const maxItems = 100_000 // As in Jinja's sandbox.
	bounds := list.Map(c.positional, c.integer)
	if len(bounds) == 1 {
		bounds = []int{0, bounds[0]}
	}
	if len(bounds) == 2 {
		bounds = append(bounds, 1)
	}
	if len(bounds) != 3 || bounds[2] == 0 {
		c.fail("range takes a stop, or a start, a stop and a step that is not 0")
	}
	start, stop, step := bounds[0], bounds[1], bounds[2]
	items := []any{}
	for i := start; step > 0 && i < stop || step < 0 && i > stop; i += step {
		if len(items) == maxItems {
			c.fail("a range has more than %d items", maxItems)
		}
		c.allocate(itemBytes)
		items = append(items, i)
	}
	return items
}
