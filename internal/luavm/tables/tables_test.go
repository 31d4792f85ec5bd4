package tables

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"
)

// checkedTable is a table beside a Go map of what it should hold.
type checkedTable struct {
	*testing.T
	table  *lua.LTable
	want   map[lua.LValue]lua.LValue
	random *rand.Rand
	keys   []lua.LValue // that it may be given
}

// keyKinds make the i-th key of each kind.
var keyKinds = []func(i int) lua.LValue{
	func(i int) lua.LValue { return lua.LNumber(i + 1) },
	func(i int) lua.LValue { return lua.LNumber(7*i + 300) },
	func(i int) lua.LValue { return lua.LNumber(20240304 + 1000*i) },
	func(i int) lua.LValue { return lua.LNumber(float64(-i) / 2) },
	func(i int) lua.LValue { return lua.LNumber(lua.MaxArrayIndex + i - 2) },
	func(i int) lua.LValue { return lua.LString(strconv.Itoa(i)) },
	func(i int) lua.LValue { return lua.LString(strings.Repeat("long", 100) + strconv.Itoa(i)) },
	func(int) lua.LValue { return &lua.LTable{Metatable: lua.LNil} },
}

func newCheckedTable(t *testing.T, seed uint64) *checkedTable {
	c := &checkedTable{
		T:      t,
		table:  &lua.LTable{Metatable: lua.LNil},
		want:   map[lua.LValue]lua.LValue{},
		random: rand.New(rand.NewPCG(seed, 0)),
	}
	for range 1 + c.random.IntN(3) {
		kind := keyKinds[c.random.IntN(len(keyKinds))]
		for i := range 1 << c.random.IntN(11) {
			c.keys = append(c.keys, kind(i))
		}
	}
	return c
}

func (c *checkedTable) set(key, value lua.LValue) {
	name, isString := key.(lua.LString)
	if isString && len(name) < 4 && c.random.IntN(4) == 0 {
		c.table.RawSetString(string(name), value) // as `t.name = value` does
	} else {
		Set(c.table, key, value)
	}
	c.want[key] = value
	if value == lua.LNil {
		delete(c.want, key)
	}
}

func (c *checkedTable) anyKey() lua.LValue { return c.keys[c.random.IntN(len(c.keys))] }

// setMany stores or removes a share of the keys, in order or not.
func (c *checkedTable) setMany(value lua.LValue) {
	keys, share := slices.Clone(c.keys), []float64{0.02, 0.5, 0.97, 1}[c.random.IntN(4)]
	if c.random.IntN(2) == 0 {
		c.random.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	}
	for _, key := range keys {
		if c.random.Float64() < share {
			c.set(key, value)
		}
	}
}

// traverse does whatever Lua allows during a traversal, which must still visit once each key that stays.
func (c *checkedTable) traverse(depth int) {
	visited, removals := map[lua.LValue]bool{}, c.random.IntN(4)
	lastIndex := 0
	for key, value := Next(c.table, lua.LNil); key != lua.LNil; key, value = Next(c.table, key) {
		if visited[key] || c.want[key] != value {
			c.Fatalf("got %v = %v, want %v; visited before: %v", key, value, c.want[key], visited[key])
		}
		if i, ok := asIndex(key); ok {
			if i <= lastIndex {
				c.Fatalf("got %d after %d", i, lastIndex)
			}
			lastIndex = i
		}
		visited[key] = true
		if c.random.IntN(3) < removals {
			c.set(key, lua.LNil)
		}
		for range removals / 2 {
			c.set(c.anyKey(), lua.LNil)
		}
		switch c.random.IntN(200) {
		case 0:
			Next(c.table, lua.LNil)
		case 1:
			Next(c.table, key)
		case 2:
			if depth > 0 {
				c.traverse(depth - 1)
			}
		}
	}
	for key := range c.want {
		if !visited[key] {
			c.Fatalf("%v was not visited", key)
		}
	}
}

func (c *checkedTable) check() {
	if got := maps.Collect(All(c.table)); !maps.Equal(got, c.want) {
		c.Fatalf("got %d entries, want %d", len(got), len(c.want))
	}
	for _, key := range c.keys {
		if want, ok := c.want[key]; Get(c.table, key) != want && (ok || Get(c.table, key) != lua.LNil) {
			c.Fatalf("got %v at %v, want %v", Get(c.table, key), key, want)
		}
	}
	n := Length(c.table)
	if n > 0 && At(c.table, n) == lua.LNil || At(c.table, n+1) != lua.LNil {
		c.Fatalf("the length %d is not a border", n)
	}
}

func TestRandomUseAgreesWithAMap(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			c := newCheckedTable(t, seed)
			for round := range 12 {
				switch c.random.IntN(4) {
				case 0:
					c.setMany(lua.LNil)
				case 1:
					c.traverse(1)
				default:
					c.setMany(lua.LNumber(round))
				}
				c.check()
			}
		})
	}
}

// TestTakingTheFirstKeyNeverRescans counts the removed entries that `set[next(set)] = nil` would pass over.
func TestTakingTheFirstKeyNeverRescans(t *testing.T) {
	for kind, makeKey := range keyKinds {
		set := &lua.LTable{Metatable: lua.LNil}
		for i := range 5000 {
			Set(set, makeKey(i), lua.LTrue)
		}
		for key, _ := Next(set, lua.LNil); key != lua.LNil; key, _ = Next(set, lua.LNil) {
			parts, extra := open(set), open(set).extend()
			passed := extra.cursor - extra.firstPosition
			if i, ok := asIndex(key); ok {
				passed = min(i, len(parts.Array)) - extra.leadingHoles
			}
			if passed > smallArray {
				t.Fatalf("keys of kind %d: passed over %d entries", kind, passed)
			}
			Set(set, key, lua.LNil)
		}
		if bytes := Measure(set, func(lua.LValue) {}); bytes > 8<<10 {
			t.Errorf("keys of kind %d: the empty table takes %d bytes", kind, bytes)
		}
	}
}
