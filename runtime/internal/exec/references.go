package exec

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// hold adds a reference to each block. It and release are called between steps only.
func (r *run) hold(values ...Blocks) { r.addReferences(values, 1) }

// release drops a reference to each block, and recycles the buffers that are left with none.
func (r *run) release(values ...Blocks) { r.addReferences(values, -1) }

func (r *run) addReferences(values []Blocks, change int) {
	r.account.addReferences(values, change)
	if r.references == nil {
		return
	}
	for _, blocks := range values {
		for _, x := range blocks {
			buffer := address(x)
			count, ours := r.references[buffer]
			if !ours {
				continue
			}
			r.references[buffer] = count + change
			if count+change == 0 {
				r.Free(x)
			}
		}
	}
}

// exclusive reports whether a value is the only one on its large buffers, and this run made them.
func (r *run) exclusive(blocks Blocks) bool {
	own := map[*byte]int{}
	for _, x := range blocks {
		if buffer := address(x); buffer != nil {
			own[buffer]++
		}
	}
	for buffer, count := range own {
		if r.references[buffer] != count {
			return false
		}
	}
	return true
}

// borrowed reports, for each argument, whether a result lies on one of its large buffers. It returns nil if this run
// made all the results.
func (r *run) borrowed(args, results []Blocks) []bool {
	var foreign map[*byte]bool // Most runs need none, and an eager op would feel the making of one.
	for _, blocks := range results {
		for _, x := range blocks {
			if buffer := address(x); buffer != nil && r.references[buffer] == 0 {
				if foreign == nil {
					foreign = map[*byte]bool{}
				}
				foreign[buffer] = true
			}
		}
	}
	if len(foreign) == 0 {
		return nil
	}
	return list.Map(args, func(blocks Blocks) bool {
		return slices.ContainsFunc(blocks, func(x *tensor.Tensor) bool { return foreign[address(x)] })
	})
}

// Discard takes back the buffers of an exclusive result that nothing will read again.
func (m *Machine) Discard(blocks Blocks) {
	seen := map[*byte]bool{}
	for _, x := range blocks {
		if buffer := address(x); !seen[buffer] {
			seen[buffer] = true
			m.Recycle(x)
		}
	}
}
