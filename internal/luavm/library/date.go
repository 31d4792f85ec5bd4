package library

import (
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/strftime"

	"github.com/tlua/tlua/internal/luavm/machine"
)

// epochSeconds is os.time.
func epochSeconds(L *lua.LState) int {
	if L.Get(1) == lua.LNil {
		return give(L, lua.LNumber(time.Now().Unix()))
	}
	const required = -1
	t := check[*lua.LTable](L, 1)
	field := func(name string, fallback int) int {
		if x, ok := machine.AsNumber(L.GetField(t, name)); ok {
			return int(x)
		}
		if fallback == required {
			machine.Errorf(L, "field '%s' missing in date table", name)
		}
		return fallback
	}
	day, month, year := field("day", required), field("month", required), field("year", required)
	hour, minute, second := field("hour", 12), field("min", 0), field("sec", 0)
	moment := time.Date(year, time.Month(month), day, hour, minute, second, 0, time.Local)
	if isDST := L.GetField(t, "isdst"); isDST != lua.LNil {
		zone := time.FixedZone("", zoneOffset(moment, lua.LVAsBool(isDST)))
		moment = time.Date(year, time.Month(month), day, hour, minute, second, 0, zone)
	}
	return give(L, lua.LNumber(moment.Unix()))
}

// zoneOffset returns the seconds that the clocks near a moment are ahead of UTC, in daylight saving time or out
// of it. That tells apart the two times at which they show 01:30 on the night that they go back.
func zoneOffset(moment time.Time, isDST bool) int {
	for _, months := range []int{0, -3, 3, 6} { // One of the four seasons has such clocks.
		near := moment.AddDate(0, months, 0)
		if near.IsDST() == isDST {
			_, offset := near.Zone()
			return offset
		}
	}
	// As in C, daylight saving is an hour in a zone that has none.
	_, offset := moment.Zone()
	if isDST {
		return offset + 3600
	}
	return offset - 3600
}

func (l *Library) date(L *lua.LState) int {
	format, universal := strings.CutPrefix(optional(L, 1, checkString, "%c"), "!")
	moment := time.Unix(int64(optional(L, 2, checkNumber, float64(time.Now().Unix()))), 0)
	if universal {
		moment = moment.In(time.FixedZone("GMT", 0))
	}
	if format == "*t" {
		return give(L, dateTable(L, moment))
	}
	out := l.newBuilder(L)
	for {
		plain, rest, _ := strings.Cut(format, "%")
		if rest == "" {
			out.add(format)
			return give(L, out.value())
		}
		const stepsPerField = 10
		l.machine.Spend(L, stepsPerField)
		out.add(plain)
		out.add(strftime.Field(moment, rest[0]))
		format = rest[1:]
	}
}

func dateTable(L *lua.LState, moment time.Time) *lua.LTable {
	names := []string{"year", "month", "day", "hour", "min", "sec", "wday", "yday"}
	values := []int{
		moment.Year(), int(moment.Month()), moment.Day(), moment.Hour(), moment.Minute(), moment.Second(),
		int(moment.Weekday()) + 1, moment.YearDay(),
	}
	t := L.CreateTable(0, len(names)+1)
	for i, name := range names {
		t.RawSetString(name, lua.LNumber(values[i]))
	}
	t.RawSetString("isdst", lua.LBool(moment.IsDST()))
	return t
}
