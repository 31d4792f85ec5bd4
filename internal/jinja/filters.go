package jinja

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

func (c call) applyFilter(name string, value any) any {
	c.enter()
	defer c.leave()
	switch name {
	case "default", "d":
		if is[undefined](value) || c.flag(1, "boolean") && !isTrue(value) {
			return c.argument(0, "default_value", "")
		}
		return value
	case "tojson":
		return c.toJSON(value)
	case "length", "count":
		return c.length(value)

	case "string", "safe": // Nothing is escaped for HTML.
		return c.text(value)
	case "trim":
		return c.strip(c.text(value), true, true)
	case "upper", "lower", "capitalize", "title":
		return c.changeCase(c.text(value), name)
	case "replace":
		return c.replace(c.text(value))
	case "format":
		return c.percentFormat(c.text(value), tuple(c.positional))
	case "indent":
		return c.indent(c.string(value))

	case "int":
		if x, ok := toNumber(value); ok && math.Abs(x) < math.MaxInt64 {
			return int(x)
		}
		return c.argument(0, "default", 0)
	case "float":
		if x, ok := toNumber(value); ok {
			return x
		}
		return c.argument(0, "default", 0.0)
	case "abs":
		if c.compare(value, 0) < 0 {
			return c.arithmetic("-", 0, value)
		}
		return value
	default:
		return c.applyListFilter(name, value)
	}
}

func (c call) applyListFilter(name string, value any) any {
	switch name {
	case "list":
		return c.mapItems(value, identity)
	case "first":
		return itemAt(c.items(value), 0)
	case "last":
		return itemAt(c.items(value), -1)
	case "reverse":
		if is[string](value) {
			return c.slice(value, nil, nil, -1)
		}
		return generator(sliceOf(c.rendering, c.items(value), nil, nil, -1))
	case "join":
		return c.join(c.mapItems(value, c.getter(c.argument(1, "attribute", nil))), c.text(c.argument(0, "d", "")))
	case "sum":
		total := c.argument(1, "start", 0)
		for _, item := range c.mapItems(value, c.getter(c.argument(0, "attribute", nil))) {
			total = c.arithmetic("+", total, item)
		}
		return total
	case "items":
		if is[undefined](value) {
			return generator{}
		}
		return generator(c.pairs(c.dict(value)))
	case "map":
		return c.mapFilter(value)
	case "select", "reject":
		return c.selectItems(value, identity, name == "select")
	case "selectattr", "rejectattr":
		return c.from(1).selectItems(value, c.getter(c.argument(0, "", nil)), name == "selectattr")
	case "sort":
		return c.sorted(value, c.from(1).sortKey(), c.flag(0, "reverse"))
	case "dictsort":
		position := 0
		if c.argument(1, "by", "key") == "value" {
			position = 1
		}
		key := c.ignoringCase(c.getter(position), !c.flag(0, "case_sensitive"))
		return c.sorted(c.pairs(c.dict(value)), key, c.flag(2, "reverse"))
	case "min", "max":
		return itemAt(c.sorted(value, c.sortKey(), name == "max"), 0)
	case "unique":
		return c.unique(value)
	default:
		return c.fail("the filter %q is not supported", name)
	}
}

func (r *rendering) dict(value any) *Dict {
	dict, ok := value.(*Dict)
	if !ok {
		r.cannot("list the keys and values of", value)
	}
	return dict
}

func toNumber(value any) (float64, bool) {
	if text, ok := value.(string); ok {
		x, err := strconv.ParseFloat(strings.TrimFunc(text, isSpace), 64)
		return x, err == nil
	}
	return asFloat(value)
}

// indent leaves the first line and blank lines as they are, unless it is told otherwise.
func (c call) indent(text string) string {
	indentation := c.indentation(c.argument(0, "width", 4))
	var out strings.Builder
	for i, line := range c.list(lines(text + "\n")) {
		indents := c.flag(1, "first")
		if i > 0 {
			c.write(&out, "\n")
			indents = line != "" || c.flag(2, "blank")
		}
		if indents {
			c.write(&out, indentation)
		}
		c.write(&out, line.(string))
	}
	return out.String()
}

// getter follows a path such as "function.name" into an item. A nil path gives the item itself.
func (r *rendering) getter(path any) func(any) any {
	if path == nil {
		return identity
	}
	return func(item any) any {
		for key := range strings.SplitSeq(r.read(r.text(path)), ".") {
			if index, err := strconv.Atoi(key); err == nil {
				item = r.item(item, index)
			} else {
				item = r.item(item, key)
			}
		}
		return item
	}
}

// mapFilter takes either an attribute, or the name of a filter and its arguments.
func (c call) mapFilter(value any) generator {
	if !isTrue(value) {
		return nil
	}
	if len(c.positional) > 0 {
		name := c.string(c.positional[0])
		return c.mapItems(value, func(item any) any { return c.from(1).applyFilter(name, item) })
	}
	get, fallback := c.getter(c.argument(0, "attribute", nil)), c.argument(0, "default", nil)
	return c.mapItems(value, func(item any) any {
		found := get(item)
		if is[undefined](found) && fallback != nil {
			return fallback
		}
		return found
	})
}

// selectItems takes the name of a test and its arguments. Without one, it tests for truth.
func (c call) selectItems(value any, get func(any) any, wanted bool) generator {
	if !isTrue(value) {
		return nil
	}
	return c.filterItems(value, func(item any) bool {
		if len(c.positional) == 0 {
			return isTrue(get(item)) == wanted
		}
		return c.from(1).applyTest(c.string(c.positional[0]), get(item)) == wanted
	})
}

// sortKey reads the arguments case_sensitive and attribute.
func (c call) sortKey() func(any) any {
	return c.ignoringCase(c.getter(c.argument(1, "attribute", nil)), !c.flag(0, "case_sensitive"))
}

func (r *rendering) ignoringCase(get func(any) any, ignores bool) func(any) any {
	return func(item any) any {
		key := get(item)
		if text, ok := key.(string); ok && ignores {
			return r.changeCase(text, "lower")
		}
		return key
	}
}

func (r *rendering) sorted(value any, key func(any) any, descending bool) []any {
	keyed := r.mapItems(value, func(item any) any { return tuple{key(item), item} })
	slices.SortStableFunc(keyed, func(a, b any) int {
		if descending {
			a, b = b, a
		}
		return r.compare(a.(tuple)[0], b.(tuple)[0])
	})
	return r.mapItems(keyed, func(pair any) any { return pair.(tuple)[1] })
}

func (c call) unique(value any) generator {
	keyOf, seen := c.sortKey(), map[any]bool{}
	return c.filterItems(value, func(item any) bool {
		key := c.key(keyOf(item))
		isNew := !seen[key]
		seen[key] = true
		return isNew
	})
}
