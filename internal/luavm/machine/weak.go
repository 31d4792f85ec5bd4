package machine

import (
	"weak"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/tables"
)

// weakTables knows a state's weak tables, which only a collection of our own clears.
type weakTables struct {
	tables map[weak.Pointer[lua.LTable]]bool
	// collectAt is the size of the live heap at which the next collection is due.
	collectAt int64
}

// SetMetatable gives t a metatable, or none for LNil.
func (m *Machine) SetMetatable(t *lua.LTable, metatable lua.LValue) {
	m.BeforeChange(t)
	t.Metatable = metatable
	if !tables.IsWeak(t) {
		return
	}
	if len(m.weak.tables) == 0 {
		m.weak.tables = map[weak.Pointer[lua.LTable]]bool{}
		m.weak.schedule()
	}
	m.weak.tables[weak.Make(t)] = true
	m.CollectWeakIfDue()
}

// CollectGarbage is collectgarbage(). A collection costs the whole process, so a script with a limit on
// its steps gets one only for the sake of weak tables.
func (m *Machine) CollectGarbage(L *lua.LState) {
	if len(m.weak.tables) > 0 || m.limits.Steps == 0 {
		m.ForceCollection(L)
	}
}

// ForceCollection runs Go's collector and clears the weak tables. The script pays for it in steps.
func (m *Machine) ForceCollection(L *lua.LState) {
	m.spendBytes(L, int(liveHeapBytes()))
	m.collectWeak()
}

// BeforeStore is [Machine.BeforeChange] for a table that may grow, which a weak one must not without being cleared.
func (m *Machine) BeforeStore(t *lua.LTable) {
	m.BeforeChange(t)
	if len(m.weak.tables) > 0 && tables.IsWeak(t) {
		m.CollectWeakIfDue()
	}
}

// CollectWeakIfDue clears the weak tables if the heap has grown much since they were last cleared.
func (m *Machine) CollectWeakIfDue() {
	if len(m.weak.tables) > 0 && liveHeapBytes() >= m.weak.collectAt {
		m.collectWeak()
	}
}

// collectWeak removes from weak tables the objects that nothing else uses.
func (m *Machine) collectWeak() {
	var alive []*lua.LTable
	for pointer := range m.weak.tables {
		if t := pointer.Value(); t != nil && tables.IsWeak(t) {
			alive = append(alive, t)
		} else {
			delete(m.weak.tables, pointer)
		}
	}
	tables.CollectWeak(alive)
	m.weak.schedule()
}

// schedule waits for the heap to grow by half, so that these collections are no more frequent than Go's own.
func (w *weakTables) schedule() {
	const leastGrowth = 4 << 20
	live := liveHeapBytes()
	w.collectAt = live + max(live/2, leastGrowth)
}

// liveHeapBytes returns what Go's last collection found in use.
func liveHeapBytes() int64 { return readMetric("/gc/heap/live:bytes") }
