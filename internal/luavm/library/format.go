package library

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
	"github.com/tlua/tlua/internal/luavm/number"
)

// directive is one conversion of C's printf.
type directive struct {
	flags            string
	width, precision int // precision is -1 if not given
	verb             string
}

func (l *Library) format(L *lua.LState) int {
	template, out := checkString(L, 1), l.newBuilder(L)
	for argument := 1; ; {
		plain, rest, found := strings.Cut(template, "%")
		out.add(plain)
		if !found {
			return give(L, out.value())
		}
		l.machine.Spend(L, 1)
		if strings.HasPrefix(rest, "%") {
			out.add("%")
			template = rest[1:]
			continue
		}
		argument++
		if argument > L.GetTop() {
			badArgument(L, argument, "no value")
		}
		var d directive
		template = d.parse(L, rest)
		d.write(L, argument, out)
	}
}

// cutWhile splits text after its longest prefix that is made of some characters.
func cutWhile(text, characters string) (prefix, rest string) {
	rest = strings.TrimLeft(text, characters)
	return text[:len(text)-len(rest)], rest
}

// parse reads what follows a %: "-8.3f kg" has the flag "-", the width 8, the precision 3 and the verb "f".
func (d *directive) parse(L *lua.LState, text string) (rest string) {
	d.flags, text = cutWhile(text, "-+ #0")
	if len(d.flags) > 5 {
		machine.Errorf(L, "invalid format (repeated flags)")
	}
	count := func() int {
		var digits string
		digits, text = cutWhile(text, "0123456789")
		if len(digits) > 2 {
			machine.Errorf(L, "invalid format (width or precision too long)")
		}
		n, _ := strconv.Atoi(digits) // no digits means 0
		return n
	}
	d.width, d.precision = count(), -1
	if strings.HasPrefix(text, ".") {
		text = text[1:]
		d.precision = count()
	}
	d.verb = text[:min(len(text), 1)]
	return text[len(d.verb):]
}

func (d *directive) has(flag string) bool { return strings.Contains(d.flags, flag) }

func (d *directive) write(L *lua.LState, argument int, out *builder) {
	switch d.verb {
	case "c":
		out.add(d.pad("", string([]byte{byte(checkInt(L, argument))}), false))
	case "d", "i", "u", "o", "x", "X":
		out.add(d.integer(checkNumber(L, argument)))
	case "e", "E", "f", "g", "G":
		out.add(d.float(checkNumber(L, argument)))
	case "q":
		quote(checkString(L, argument), out)
	case "s":
		text := machine.ToString(L, L.Get(argument))
		if d.precision >= 0 {
			text = text[:min(len(text), d.precision)]
		}
		out.add(d.pad("", text, false))
	default:
		machine.Errorf(L, "invalid option '%%%s' to 'format'", d.verb)
	}
}

// pad fills the width. Zeros go between a prefix such as "-" or "0x" and the body.
func (d *directive) pad(prefix, body string, zerosAllowed bool) string {
	missing := max(d.width-len(prefix)-len(body), 0)
	switch {
	case d.has("-"):
		return prefix + body + strings.Repeat(" ", missing)
	case d.has("0") && zerosAllowed:
		return prefix + strings.Repeat("0", missing) + body
	}
	return strings.Repeat(" ", missing) + prefix + body
}

func (d *directive) sign(negative bool) string {
	switch {
	case negative:
		return "-"
	case d.has("+"):
		return "+"
	case d.has(" "):
		return " "
	}
	return ""
}

// asCInteger casts x to a 64-bit integer as C does on x86, even where it is out of range.
func asCInteger(x float64, signed bool) uint64 {
	switch {
	case math.Abs(x) < 1<<63:
		return uint64(int64(x))
	case !signed && x >= 1<<64:
		return 0
	case !signed && x > 0:
		return uint64(x)
	}
	return 1 << 63
}

// integer writes %d, %i, %u, %o, %x or %X. The precision is the fewest digits: "%#6.3x" of 10 is " 0x00a".
func (d *directive) integer(x float64) string {
	bits := asCInteger(x, d.verb == "d" || d.verb == "i")
	prefix, base := "", 10
	switch d.verb {
	case "d", "i":
		negative := int64(bits) < 0
		prefix = d.sign(negative)
		if negative {
			bits = -bits
		}
	case "o":
		base = 8
	case "x", "X":
		base = 16
		if d.has("#") && bits != 0 {
			prefix = "0x"
		}
	}
	digits := strconv.FormatUint(bits, base)
	if d.precision == 0 && bits == 0 {
		digits = ""
	}
	digits = strings.Repeat("0", max(d.precision-len(digits), 0)) + digits
	if base == 8 && d.has("#") && !strings.HasPrefix(digits, "0") {
		digits = "0" + digits
	}
	return d.matchCase(d.pad(prefix, digits, d.precision < 0))
}

func (d *directive) float(x float64) string {
	precision, size := d.precision, math.Abs(x)
	if precision < 0 {
		precision = 6
	}
	finite := size <= math.MaxFloat64
	var digits string
	switch verb := strings.ToLower(d.verb); {
	case !finite:
		digits = number.Format(size)
	case d.has("#"):
		digits = keepPoint(size, verb, precision)
	default:
		digits = strconv.FormatFloat(size, verb[0], precision, 64)
	}
	return d.matchCase(d.pad(d.sign(math.Signbit(x)), digits, finite))
}

// keepPoint formats under the flag #. Go's %#g miscounts digits, so it is made from %e or %f.
func keepPoint(x float64, verb string, precision int) string {
	if verb == "g" {
		verb, precision = "e", max(precision-1, 0)
		_, suffix, _ := strings.Cut(strconv.FormatFloat(x, 'e', precision, 64), "e")
		if exponent, _ := strconv.Atoi(suffix); -4 <= exponent && exponent <= precision {
			verb, precision = "f", precision-exponent
		}
	}
	return fmt.Sprintf("%#.*"+verb, precision, x)
}

// matchCase gives capitals for %X, %E and %G.
func (d *directive) matchCase(text string) string {
	if d.verb == strings.ToUpper(d.verb) {
		return strings.ToUpper(text)
	}
	return text
}

// quote is %q: a literal that Lua reads back as text.
func quote(text string, out *builder) {
	out.add(`"`)
	for i := range len(text) {
		switch c := text[i : i+1]; c {
		case `"`, `\`, "\n":
			out.add(`\` + c)
		case "\r":
			out.add(`\r`)
		case "\x00":
			out.add(`\000`)
		default:
			out.add(c)
		}
	}
	out.add(`"`)
	out.machine.Spend(out.state, len(text))
}
