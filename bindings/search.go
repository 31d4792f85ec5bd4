package bindings

import (
	"cmp"
	"runtime"
	"sync"
	"sync/atomic"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/luavm"
)

// crew is the helper that lets stdlib use all cores, though a Lua state has one thread. It takes the name of
// a file of stdlib that returns a function, and a body. The body is given a function that maps a list of
// plain values by that one, each core with a Lua state of its own, and the number of cores.
func crew(c call) int {
	name, members := c.CheckString(1), make([]*Module, cmp.Or(c.options.Threads, runtime.GOMAXPROCS(0)))
	for i := range members {
		vm := luavm.New(luavm.Options{})
		defer vm.Close()
		m, err := Open(vm.State(), Options{Threads: 1})
		c.check(err)
		defer m.client.Close()
		members[i] = m
	}
	apply := c.function(c.name, func(c call) int {
		values, ctx := items(c.arg(1, "the list"), func(in input) any { return c.toGo(in.value) }), c.context()
		faults := make([]error, len(members))
		var taken atomic.Int64
		var all sync.WaitGroup
		for i, m := range members {
			all.Go(func() {
				faults[i] = m.protect(ctx, c.name, func(own call) {
					for k := int(taken.Add(1)) - 1; k < len(values); k = int(taken.Add(1)) - 1 {
						values[k] = own.toGo(own.invoke(own.library(name), own.toLua(values[k]))[0])
					}
				})
			})
		}
		all.Wait()
		return c.result(values, cmp.Or(ctx.Err(), cmp.Or(faults...)))
	})
	return pushAll(c, c.invoke(c.CheckFunction(2), apply, lua.LNumber(len(members))), nil)
}

// prices is the helper that gives a search the figures for its bounds. It takes a backend, a dtype and a
// generation of attention, and returns a device's capacity and functions for the seconds of its work.
func prices(c call) int {
	model, dtype, flash := c.arg(1, "backend").backend().Model, c.arg(2, "dtype").dtype(), c.CheckInt(3)
	price := func(seconds func(c call) float64) lua.LValue {
		return c.function(c.name, func(c call) int { return c.push(seconds(c)) })
	}
	kernel := func(cost hardware.Cost, bytes float64) float64 {
		return model.Compute(hardware.Kernel{Cost: cost, DType: dtype, Bytes: bytes, Flash: flash})
	}
	const many = 1e24
	return c.push(map[string]any{
		"capacity":       model.Memory(),
		"product_flop":   kernel(hardware.Cost{Class: hardware.Matrix, Flops: many}, 0) / many,
		"attention_flop": kernel(hardware.Cost{Class: hardware.Attention, Flops: many}, 0) / many,
		"byte":           kernel(hardware.Cost{}, many) / many,
		"product": price(func(c call) float64 { // Of its rows, depth and columns.
			p := hardware.Product{Batch: 1, Rows: c.CheckInt(1), Depth: c.CheckInt(2), Columns: c.CheckInt(3)}
			rows, depth, columns := float64(p.Rows), float64(p.Depth), float64(p.Columns)
			return kernel(p.Cost(), (rows*depth+depth*columns+rows*columns)*float64(dtype.Size()))
		}),
		"collective": price(func(c call) float64 { // Of its kind, its bytes, and the size and stride of its group.
			stride := c.CheckInt(4)
			group := list.Map(list.Range(0, c.CheckInt(3)), func(member int) int { return member * stride })
			return model.Communicate(hardware.Traffic{Kind: c.CheckString(1), Bytes: float64(c.CheckNumber(2)), Group: group}).Seconds
		}),
	})
}
