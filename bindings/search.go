package bindings

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/graph"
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
	if c.pricesInLua { // They run in this state, which a worker may use only while it is the one to do so.
		workers = workers[:1]
	}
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

// prices is the helper that gives a search the figures for its bounds. It takes a backend, a dtype, a version of
// FlashAttention and whether the load is sustained. It returns a device's capacity, the seconds of one flop or byte,
// and two functions for seconds: product(rows, depth, columns) and collective(kind, bytes, devices, stride).
func prices(c call) int {
	backend := c.arg(1, "backend").backend()
	kernel := sim.Kernel{DType: c.arg(2, "dtype").dtype(), Flash: c.CheckInt(3), Sustained: c.CheckBool(4)}
	model, floor := backend.Model, hardware.Floor{Backend: backend, Kernel: kernel}
	defer c.raiseBadPrice()
	productSeconds := floor.Products()
	product := func(c call) int {
		p := sim.Product{Batch: 1, Rows: c.CheckInt(1), Depth: c.CheckInt(2), Columns: c.CheckInt(3)}
		return c.push(productSeconds(p))
	}
	collective := func(c call) int {
		defer c.raiseBadPrice()
		stride := c.CheckInt(4)
		group := list.Map(list.Range(0, c.CheckInt(3)), func(member int) int { return member * stride })
		traffic := sim.Traffic{Kind: c.CheckString(1), Bytes: float64(c.CheckNumber(2)), Group: group}
		return c.push(model.Communicate(traffic).Seconds)
	}
	return c.push(map[string]any{
		"capacity":       model.Spec().Usable(),
		"product_flop":   floor.PerProductFlop(),
		"attention_flop": floor.PerAttentionFlop(),
		"byte":           floor.PerByte(),
		"product":        c.function(c.name, product),
		"collective":     c.function(c.name, collective),
	})
}

// raiseBadPrice is deferred around a call of a cost model, which fails as a pass does, and makes that a Lua error.
func (c call) raiseBadPrice() {
	switch failure := recover().(type) {
	case nil:
	case *graph.Error:
		c.check(failure)
	default:
		panic(failure)
	}
}
