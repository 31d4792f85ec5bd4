package jinja

import "slices"

// statement reads a statement, after the word that starts it.
func (p *parser) statement(keyword string) statement {
	switch keyword {
	case "if":
		return p.ifStatement()
	case "for":
		return p.forStatement()
	case "set":
		return p.setStatement()
	case "macro":
		return p.macroStatement()
	case "break":
		p.endTag()
		return func(*scope) flow { return broke }
	case "continue":
		p.endTag()
		return func(*scope) flow { return continued }
	case "filter":
		var body block
		filtered := p.filters(p.filter(func(s *scope) any { return s.inner().capture(body) }))
		body = p.body("endfilter")
		return output(filtered)
	case "generation": // With this, transformers marks the model's own words for training.
		body := p.body("endgeneration")
		return func(s *scope) flow { return s.inner().run(body) }
	case "include", "import", "from", "extends":
		p.fail("{%% %s %%} is not allowed: a template reads no files", keyword)
	}
	p.fail("the tag {%% %s %%} is out of place or not supported", keyword)
	return nil
}

func output(e expression) statement {
	return func(s *scope) flow {
		text := s.text(s.eval(e))
		s.write(s.output, text)
		return finished
	}
}

func (p *parser) ifStatement() statement {
	var conditions []expression
	var branches []block
	ending := "elif"
	for ending == "elif" {
		conditions = append(conditions, p.expression())
		p.endTag()
		var branch block
		branch, ending = p.block("elif", "else", "endif")
		branches = append(branches, branch)
	}
	otherwise := p.elseBlock(ending, "endif")
	return func(s *scope) flow {
		for i, condition := range conditions {
			if isTrue(s.eval(condition)) {
				return s.run(branches[i])
			}
		}
		return s.run(otherwise)
	}
}

// elseBlock reads the rest of a statement whose block has ended with either "else" or its last word.
func (p *parser) elseBlock(ending, lastWord string) block {
	if ending == "else" {
		return p.body(lastWord)
	}
	p.endTag()
	return nil
}

// target is what an assignment or a loop stores a value in.
type target func(s *scope, value any)

// target reads a name, a field of a namespace, or several of those to unpack a list into.
func (p *parser) target() target {
	p.enter()
	defer p.leave()
	parts := []target{p.singleTarget()}
	for p.accept(",") {
		parts = append(parts, p.singleTarget())
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return func(s *scope, value any) {
		values := s.items(value)
		if len(values) != len(parts) {
			s.fail("cannot unpack %d values into %d names", len(values), len(parts))
		}
		for i, assign := range parts {
			assign(s, values[i])
		}
	}
}

func (p *parser) singleTarget() target {
	if p.accept("(") {
		inner := p.target()
		p.expect(")")
		return inner
	}
	name := p.name()
	if !p.accept(".") {
		return func(s *scope, value any) { s.variables[name] = value }
	}
	field := p.name()
	return func(s *scope, value any) {
		object, ok := s.lookUp(name).(*namespace)
		if !ok {
			s.fail("cannot set %s.%s, as %[1]s is not a namespace", name, field)
		}
		object.fields[field] = value
	}
}

func (p *parser) setStatement() statement {
	assign := p.target()
	var value expression
	if p.accept("=") {
		value = p.tupleOf(p.expression)
		p.endTag()
	} else {
		var body block
		value = p.filters(func(s *scope) any { return s.inner().capture(body) })
		body = p.body("endset")
	}
	return func(s *scope) flow {
		assign(s, s.eval(value))
		return finished
	}
}

func (p *parser) forStatement() statement {
	assign := p.target()
	p.expect("in")
	sequence := p.tupleOf(p.or)
	condition := constant(true)
	if p.accept("if") {
		condition = p.expression()
	}
	p.endTag()
	body, ending := p.block("else", "endfor")
	otherwise := p.elseBlock(ending, "endfor")
	return func(s *scope) flow {
		trial := s.inner()
		items := s.filterItems(s.eval(sequence), func(item any) bool {
			assign(trial, item)
			return isTrue(trial.eval(condition))
		})
		if len(items) == 0 {
			return s.inner().run(otherwise)
		}
		for i, item := range items {
			iteration := s.inner()
			iteration.variables["loop"] = &loop{items, i}
			assign(iteration, item)
			if iteration.run(body) == broke {
				break
			}
		}
		return finished
	}
}

// loop is the variable of that name in a for loop.
type loop struct {
	items []any
	index int
}

func (l *loop) field(name string) any {
	last := len(l.items) - 1
	switch {
	case name == "index":
		return l.index + 1
	case name == "index0":
		return l.index
	case name == "revindex":
		return last - l.index + 1
	case name == "revindex0":
		return last - l.index
	case name == "first":
		return l.index == 0
	case name == "last":
		return l.index == last
	case name == "length":
		return len(l.items)
	case name == "previtem" && l.index > 0:
		return l.items[l.index-1]
	case name == "nextitem" && l.index < last:
		return l.items[l.index+1]
	default:
		return undefined{"loop." + name}
	}
}

func (p *parser) macroStatement() statement {
	name := p.name()
	var parameters []string
	var defaults []expression
	p.expect("(")
	p.commaSeparated(")", func() {
		parameter := p.name()
		fallback := constant(undefined{parameter})
		if p.accept("=") {
			fallback = p.expression()
		}
		parameters, defaults = append(parameters, parameter), append(defaults, fallback)
	})
	body := p.body("endmacro")
	return func(definer *scope) flow {
		definer.variables[name] = builtin(func(c call) any {
			if len(c.positional) > len(parameters) {
				c.fail("the macro %s takes at most %d arguments", name, len(parameters))
			}
			for _, keyword := range c.keywords.keys {
				if !slices.Contains(parameters, keyword.(string)) {
					c.fail("the macro %s has no argument %s", name, keyword)
				}
			}
			s := definer.inner()
			for i, parameter := range parameters {
				value, given := c.find(i, parameter)
				if !given {
					value = s.eval(defaults[i])
				}
				s.variables[parameter] = value
			}
			line := c.line
			text := s.capture(body)
			c.line = line
			return text
		})
		return finished
	}
}
