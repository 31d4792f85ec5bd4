package jinja

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// A model was trained on the very bytes that Python prints, so these are Python's str, repr and json.dumps.

// text is Python's str.
func (r *rendering) text(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case undefined:
		return ""
	default:
		return (&printer{rendering: r, itemSeparator: ", ", keySeparator: ": "}).print(value)
	}
}

// toJSON is the filter tojson, with the arguments that transformers gives it.
func (c call) toJSON(value any) string {
	p := &printer{rendering: c.rendering, isJSON: true, itemSeparator: ", ", keySeparator: ": "}
	p.onlyASCII, p.sortsKeys = c.flag(0, "ensure_ascii"), c.flag(3, "sort_keys")
	if indent := c.argument(1, "indent", nil); indent != nil {
		p.indent, p.itemSeparator = new(c.indentation(indent)), ","
	}
	if separators := c.argument(2, "separators", nil); separators != nil {
		p.itemSeparator, p.keySeparator = c.string(c.item(separators, 0)), c.string(c.item(separators, 1))
	}
	return p.print(value)
}

// indentation takes a text, or a number of spaces.
func (r *rendering) indentation(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	return r.repeat(" ", r.integer(value)).(string)
}

type printer struct {
	*rendering
	isJSON, onlyASCII, sortsKeys bool
	itemSeparator, keySeparator  string
	// indent, unless nil, puts each item on a line of its own.
	indent *string
	level  int
	out    strings.Builder
}

func (p *printer) print(value any) string {
	p.value(value)
	return p.out.String()
}

func (p *printer) put(text string) { p.write(&p.out, text) }

// either writes the spelling of Python or of JSON.
func (p *printer) either(python, json string) {
	if p.isJSON {
		p.put(json)
	} else {
		p.put(python)
	}
}

func (p *printer) value(value any) {
	p.enter()
	defer p.leave()
	switch value := value.(type) {
	case nil:
		p.either("None", "null")
	case bool:
		if value {
			p.either("True", "true")
		} else {
			p.either("False", "false")
		}
	case int:
		p.put(strconv.Itoa(value))
	case float64:
		p.float(value)
	case string:
		p.quoted(value)
	case []any:
		p.bracketed("[", value, p.value, "]")
	case tuple:
		p.tuple(value)
	case *Dict:
		p.dictionary(value)
	default:
		if p.isJSON || !is[undefined](value) {
			p.cannot("print", value)
		}
		p.put("Undefined")
	}
}

func (p *printer) float(x float64) {
	switch size := math.Abs(x); {
	case math.IsNaN(x):
		p.either("nan", "NaN")
	case math.IsInf(x, 1):
		p.either("inf", "Infinity")
	case math.IsInf(x, -1):
		p.either("-inf", "-Infinity")
	case size >= 1e16 || size < 1e-4 && size != 0:
		p.put(strconv.FormatFloat(x, 'e', -1, 64))
	case x == math.Trunc(x):
		p.put(strconv.FormatFloat(x, 'f', 1, 64))
	default:
		p.put(strconv.FormatFloat(x, 'f', -1, 64))
	}
}

func (p *printer) tuple(items tuple) {
	switch {
	case p.isJSON:
		p.bracketed("[", items, p.value, "]")
	case len(items) == 1:
		p.bracketed("(", items, p.value, ",)")
	default:
		p.bracketed("(", items, p.value, ")")
	}
}

func (p *printer) dictionary(dict *Dict) {
	keys := dict.keys
	if p.sortsKeys {
		keys = slices.SortedFunc(slices.Values(keys), p.compare)
	}
	p.bracketed("{", keys, func(key any) {
		if p.isJSON && !is[string](key) {
			p.put(`"`)
			p.value(key)
			p.put(`"`)
		} else {
			p.value(key)
		}
		p.put(p.keySeparator)
		p.value(dict.values[key])
	}, "}")
}

func (p *printer) bracketed(opening string, items []any, printItem func(any), closing string) {
	p.put(opening)
	p.level++
	for i, item := range items {
		if i > 0 {
			p.put(p.itemSeparator)
		}
		p.newLine()
		printItem(item)
	}
	p.level--
	if len(items) > 0 {
		p.newLine()
	}
	p.put(closing)
}

func (p *printer) newLine() {
	if p.indent != nil {
		p.put("\n")
		p.put(p.repeat(*p.indent, p.level).(string))
	}
}

func (p *printer) quoted(text string) {
	quote := '\''
	if p.isJSON || strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		quote = '"'
	}
	p.put(string(quote))
	for _, character := range text {
		switch {
		case character == quote || character == '\\':
			p.put(`\` + string(character))
		case p.isJSON:
			p.put(jsonSpelling(character, p.onlyASCII))
		default:
			p.put(pythonSpelling(character))
		}
	}
	p.put(string(quote))
}

func jsonSpelling(character rune, onlyASCII bool) string {
	if i := strings.IndexRune("\b\f\n\r\t", character); i >= 0 {
		return `\` + "bfnrt"[i:i+1]
	}
	if character >= ' ' && (character <= '~' || !onlyASCII) {
		return string(character)
	}
	escaped := ""
	for _, unit := range utf16.AppendRune(nil, character) {
		escaped += fmt.Sprintf(`\u%04x`, unit)
	}
	return escaped
}

func pythonSpelling(character rune) string {
	switch i := strings.IndexRune("\n\r\t", character); {
	case i >= 0:
		return `\` + "nrt"[i:i+1]
	case unicode.IsPrint(character):
		return string(character)
	case character <= unicode.MaxLatin1:
		return fmt.Sprintf(`\x%02x`, character)
	case utf8.RuneLen(character) < utf8.UTFMax:
		return fmt.Sprintf(`\u%04x`, character)
	default:
		return fmt.Sprintf(`\U%08x`, character)
	}
}
