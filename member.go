package tlua

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/tensor"
)

// member is a runtime of a pool.
type member struct {
	*Runtime
	client *client.Client
	// rollBack takes it back to the end of its set-up. It is nil if calls keep their state.
	rollBack func()
	// These give each call after the first a seed that no earlier call has a say in.
	tensorSeeds, luaSeeds *rand.Rand
	// isReplaced says that the pool has been reloaded since. It belongs to the pool's mutex.
	isReplaced bool
}

// newMembers sets up all the runtimes of a pool, or else leaves none open.
func newMembers(ctx context.Context, count int, setup func(*Runtime) error, options []Option) ([]*member, error) {
	var members []*member
	tensorStreams, luaStreams := streams{}, streams{}
	for range count {
		rt, err := New(options...)
		if err != nil {
			return nil, errors.Join(err, closeAll(members))
		}
		m := &member{Runtime: rt, client: rt.module.Client()}
		members = append(members, m)
		if err := m.setUp(ctx, setup, tensorStreams, luaStreams); err != nil {
			return nil, errors.Join(err, closeAll(members))
		}
	}
	return members, nil
}

func closeAll(members []*member) (err error) {
	for _, m := range members {
		err = errors.Join(err, m.Close())
	}
	return err
}

func (m *member) setUp(ctx context.Context, setup func(*Runtime) error, tensorStreams, luaStreams streams) error {
	m.client.CountMemory()
	if setup != nil {
		if err := guarded(func() error { return setup(m.Runtime) }); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return m.use(ctx, func() error {
		if !m.keepsState {
			m.rollBack = m.vm.TakeSnapshot()
		}
		return m.separateStreams(tensorStreams, luaStreams)
	})
}

// reset undoes a call.
func (m *member) reset() {
	if m.rollBack == nil {
		return
	}
	_ = m.use(context.Background(), func() error { // It fails only if the call has closed the runtime.
		m.rollBack()
		m.vm.Random().Seed(m.luaSeeds.Int64())
		return m.client.Seed(m.tensorSeeds.Int64())
	})
}

// streams counts, for one of the two generators, the runtimes that setup has left in each state.
type streams map[uint64]uint64

// seedsFor returns the seeds of one more runtime that is in a state. It reports true if the runtime can go on as it is,
// because its seed was chosen and no other has come to the same state.
func (s streams) seedsFor(state uint64, seeded bool) (seeds *rand.Rand, isApart bool) {
	if !seeded {
		return rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), false
	}
	earlier := s[state]
	s[state]++
	return rand.New(rand.NewPCG(state, earlier)), earlier == 0
}

func (m *member) separateStreams(tensorStreams, luaStreams streams) error {
	var isApart bool
	m.luaSeeds, isApart = luaStreams.seedsFor(m.vm.Random().Peek())
	if !isApart {
		m.vm.Random().Seed(m.luaSeeds.Int64())
	}
	state, err := m.client.RandomState()
	if err != nil {
		return err
	}
	m.tensorSeeds, isApart = tensorStreams.seedsFor(tensor.Data[uint64](state)[0], m.client.Seeded())
	if !isApart {
		return m.client.Seed(m.tensorSeeds.Int64())
	}
	return nil
}
