package bindings

import (
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/partition"
)

func (m *Module) openPartition() {
	layout := func(c call) []int { return c.arg(3, "options").option("layout").ints() }
	m.define(functions{
		"partition.assign": func(c call) int {
			return c.result(partition.Assign(c.arg(1, "shape").shape(), layout(c), c.arg(2, "target").int()))
		},
		"partition.iterator": func(c call) int {
			return c.result(partition.NewIterator(c.arg(1, "shape").shape(), layout(c), c.arg(2, "counts").shape()))
		},
	})
	defineClass(m, "partition iterator", methods[*partition.Iterator]{
		"count": func(c call, it *partition.Iterator) int { return c.push(it.Count()) },
		"get": func(c call, it *partition.Iterator) int {
			spans, err := it.Get(c.arg(2, "index").int())
			pair := func(s partition.Span) []int { return []int{s.Start, s.Size} }
			return c.result(list.Map(spans, pair), err)
		},
	})
}
