package client

import (
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/predict"
	"github.com/tlua/tlua/runtime/report"
	"github.com/tlua/tlua/runtime/tensor"
)

// What programs count for against the limits.
const (
	opBytes     = 2 << 10 // an op, as traced and as compiled
	deviceBytes = 1 << 10 // compiling an op for one device of a mesh
	deviceSteps = 100     // compiling an op for one device
)

// budget enforces [Options.MemoryLimit]. Like the ledger, it learns from the collector what has
// died. It is safe for concurrent use.
type budget struct {
	mutex    sync.Mutex
	tensors  []weak.Pointer[tensor.Tensor]
	programs []*tab
	// held bounds the bytes of those two, and is exact after a collection and a sweep.
	held int64
	// running is set aside for the runs in progress.
	running int64
	sweepAt int
}

// tab is what one program takes. Each of its values keeps the builder alive.
type tab struct {
	builder weak.Pointer[graph.Builder]
	bytes   int64
}

func (c *Client) limited() bool { return c.options.MemoryLimit > 0 }

// charge counts tensors for as long as they live.
func (b *budget) charge(blocks ...*tensor.Tensor) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.tidy()
	for i, x := range blocks {
		if i == 0 || x != blocks[i-1] {
			b.tensors, b.held = append(b.tensors, weak.Make(x)), b.held+int64(x.Type().Bytes())
		}
	}
}

func (b *budget) tidy() {
	if len(b.tensors)+len(b.programs) >= b.sweepAt {
		b.sweep()
	}
}

// sweep forgets the dead, counts once the tensors that are the same memory, and returns the rest.
func (b *budget) sweep() (live []*tensor.Tensor) {
	seen, counted := map[*tensor.Tensor]bool{}, map[*byte]int{}
	b.held = 0
	b.tensors = slices.DeleteFunc(b.tensors, func(pointer weak.Pointer[tensor.Tensor]) bool {
		x := pointer.Value()
		if x == nil || seen[x] || x.Type().Bytes() == 0 {
			return true
		}
		seen[x] = true
		if data := tensor.Data[byte](x); len(data) > counted[&data[0]] {
			b.held += int64(len(data) - counted[&data[0]])
			counted[&data[0]], live = len(data), append(live, x)
		}
		return false
	})
	b.programs = slices.DeleteFunc(b.programs, func(t *tab) bool { return t.builder.Value() == nil })
	for _, t := range b.programs {
		b.held += t.bytes
	}
	b.sweepAt = 2*(len(b.tensors)+len(b.programs)) + 1024
	return live
}

// take sets some bytes aside if they fit in the room. It returns the total that they would make.
func (b *budget) take(bytes, room int64) (total int64, fits bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if total = b.held + b.running + min(bytes, 1<<62); total <= room {
		b.running += bytes
	}
	return total, total <= room
}

func (b *budget) release(bytes int64) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.running -= bytes
}

// caller says which goroutine is asking. Only the client's own may touch its caches and its script.
type caller bool

const owner, anyone caller = true, false

// setAside takes bytes from the budget until they are released. If they do not fit at first, it
// frees what it can. Peak, unless nil, is the run that they are for.
func (c *Client) setAside(bytes int64, by caller, peak *predict.HighWater) error {
	b, most := &c.budget, c.options.MemoryLimit
	if _, fits := b.take(bytes, most-c.besides(false)); fits {
		return nil
	}
	if by == owner {
		clear(c.eager)
	}
	besides := c.besides(by == owner)
	if bytes <= most-besides {
		runtime.GC()
	}
	b.mutex.Lock()
	live, programs := b.sweep(), int64(0)
	for _, t := range b.programs {
		programs += t.bytes
	}
	b.mutex.Unlock()
	total, fits := b.take(bytes, most-besides)
	if fits {
		return nil
	}
	values := []report.Value{{What: "the script's strings and tables", Bytes: besides}, {What: "traced programs", Bytes: programs}}
	if peak != nil {
		values = append(values, peak.Owners(false)...)
	}
	for _, x := range live {
		values = append(values, report.Value{What: "a live tensor, " + x.Type().String(), Bytes: int64(x.Type().Bytes())})
	}
	return outOfMemory(size(total+besides)+" would be in use, and the limit is "+size(most), values)
}

func (c *Client) besides(recount bool) int64 {
	if c.options.Besides == nil {
		return 0
	}
	return c.options.Besides(recount)
}

// Reserve reports whether the memory limit leaves room for something else of a size, such as a string.
func (c *Client) Reserve(bytes int64) error { return c.check(max(bytes, 0), owner) }

func (c *Client) check(bytes int64, by caller) error {
	if !c.limited() {
		return nil
	}
	err := c.setAside(bytes, by, nil)
	if err == nil {
		c.budget.release(bytes)
	}
	return err
}

// supervise has each op that is added to a builder count against the limits.
func (c *Client) supervise(builder *graph.Builder) {
	if !c.limited() && c.options.MaxOps == 0 {
		return
	}
	b, own, ops := &c.budget, &tab{builder: weak.Make(builder)}, 0
	builder.Admit = func(n *graph.Node) error {
		added := 1 + foreignOps(n, builder)
		if ops += added; c.options.MaxOps > 0 && ops > c.options.MaxOps {
			return limit.Errorf(limit.ErrExceeded, "the program has more than the limit of %d ops; use tl.scan for long loops", c.options.MaxOps)
		}
		if !c.limited() {
			return nil
		}
		if constant, ok := n.Op.(op.Constant); ok {
			b.charge(constant.Value)
		}
		b.mutex.Lock()
		if b.tidy(); own.bytes == 0 {
			b.programs = append(b.programs, own)
		}
		own.bytes += int64(added) * opBytes
		b.held += int64(added) * opBytes
		b.mutex.Unlock()
		return c.check(0, owner)
	}
}

// foreignOps counts the ops in those graphs of a node that another builder traced. Nodes may share
// such a graph, but compiling copies it for each.
func foreignOps(n *graph.Node, builder *graph.Builder) (ops int) {
	nested, ok := n.Op.(graph.Nested)
	if !ok {
		return 0
	}
	for _, g := range nested.Regions() {
		if len(g.Results) == 0 || g.Results[0].Builder() == builder {
			continue
		}
		for _, inner := range g.Nodes {
			ops += 1 + foreignOps(inner, nil)
		}
	}
	return ops
}

// compileCost estimates what it takes to compile a partitioned graph for each device of its meshes.
func compileCost(g *graph.Graph) (bytes, steps int64) {
	for _, n := range g.Nodes {
		if nested, ok := n.Op.(graph.Nested); ok {
			for _, region := range nested.Regions() {
				inner, work := compileCost(region)
				bytes, steps = max(bytes, inner), steps+work
			}
			continue
		}
		devices := int64(n.Results[0].Attr.Blocks())
		bytes, steps = max(bytes, (devices-1)*deviceBytes), steps+devices*deviceSteps
	}
	return bytes, steps
}
