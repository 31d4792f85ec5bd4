package bindings

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/luavm"
)

// parallel is the helper that lets stdlib use all cores, though a Lua state has one thread. It takes the name of
// a file of stdlib that returns a function, and a body. The body is given a function that maps a list of
// plain values by that one, each core with a Lua state of its own, and the number of cores.
func parallel(c call) int {
	file, body := c.CheckString(1), c.CheckFunction(2)
	workers := make([]*Module, cmp.Or(c.options.Threads, runtime.GOMAXPROCS(0)))
	for i := range workers {
		vm := luavm.New(luavm.Options{})
		defer vm.Close()
		worker, err := Open(vm.State(), Options{Threads: 1})
		c.check(err)
		defer worker.client.Close()
		workers[i] = worker
	}
	mapAll := c.function(c.name, func(c call) int {
		values := list.Map(items(c.arg(1, "the list"), input.anything), c.toGo)
		c.check(mapInParallel(c.context(), workers, c.name, file, values))
		return c.push(values)
	})
	return pushAll(c, c.invoke(body, mapAll, lua.LNumber(len(workers))), nil)
}

// mapInParallel replaces each value by what the function of a file makes of it. A free worker takes the next.
func mapInParallel(ctx context.Context, workers []*Module, name, file string, values []any) error {
	var taken atomic.Int64
	work := func(c call) {
		for {
			i := int(taken.Add(1)) - 1
			if i >= len(values) {
				return
			}
			values[i] = c.toGo(nth(c.invoke(c.library(file), c.toLua(values[i])), 0))
		}
	}
	var all sync.WaitGroup
	failures := make([]error, len(workers))
	for i, worker := range workers {
		all.Go(func() { failures[i] = worker.protect(ctx, name, work) })
	}
	all.Wait()
	return cmp.Or(ctx.Err(), cmp.Or(failures...))
}

// prices is the helper that gives a search the figures for its bounds. It takes a backend, a dtype and a version of
// FlashAttention. It returns a device's capacity, the seconds of one flop or byte, and two functions for seconds:
// product(rows, depth, columns) and collective(kind, bytes, devices, stride).
func prices(c call) int {
	model, dtype, flash := c.arg(1, "backend").backend().Model, c.arg(2, "dtype").dtype(), c.CheckInt(3)
	seconds := func(cost hardware.Cost, bytes float64) float64 {
		return model.Compute(hardware.Kernel{Cost: cost, DType: dtype, Bytes: bytes, Flash: flash})
	}
	product := func(c call) int {
		p := hardware.Product{Batch: 1, Rows: c.CheckInt(1), Depth: c.CheckInt(2), Columns: c.CheckInt(3)}
		rows, depth, columns := float64(p.Rows), float64(p.Depth), float64(p.Columns)
		elements := rows*depth + depth*columns + rows*columns
		return c.push(seconds(p.Cost(), elements*float64(dtype.Size())))
	}
	collective := func(c call) int {
		stride := c.CheckInt(4)
		group := list.Map(list.Range(0, c.CheckInt(3)), func(member int) int { return member * stride })
		traffic := hardware.Traffic{Kind: c.CheckString(1), Bytes: float64(c.CheckNumber(2)), Group: group}
		return c.push(model.Communicate(traffic).Seconds)
	}
	const many = 1e24 // So that the cost of starting a kernel vanishes.
	return c.push(map[string]any{
		"capacity":       model.Spec().Usable(),
		"product_flop":   seconds(hardware.Cost{Class: hardware.Matrix, Flops: many}, 0) / many,
		"attention_flop": seconds(hardware.Cost{Class: hardware.Attention, Flops: many}, 0) / many,
		"byte":           seconds(hardware.Cost{}, many) / many,
		"product":        c.function(c.name, product),
		"collective":     c.function(c.name, collective),
	})
}
