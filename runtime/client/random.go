package client

import (
	"errors"
	"fmt"
	"sync"

	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// randomStream is the state from which all of a client's programs draw. Each run that draws replaces it.
type randomStream struct {
	sync.Mutex
	state  *tensor.Tensor
	seeded bool
}

func (s *randomStream) get() (state *tensor.Tensor, seeded bool) {
	s.Lock()
	defer s.Unlock()
	return s.state, s.seeded
}

func (s *randomStream) set(state *tensor.Tensor, seeded bool) {
	s.Lock()
	defer s.Unlock()
	s.state, s.seeded = state, seeded
}

var errStreamTraced = errors.New("the random stream cannot be read or set under tracing; do it before the call")

// Seed restarts the random stream.
func (c *Client) Seed(seed int64) error { return c.SetRandomState(op.Seed(seed)) }

// Seeded reports whether the random stream has ever been seeded, or had its state set.
func (c *Client) Seeded() bool {
	_, seeded := c.random.get()
	return seeded
}

// RandomState returns the state of the random stream, a 0-d U64.
func (c *Client) RandomState() (*tensor.Tensor, error) {
	if c.Tracing() {
		return nil, errStreamTraced
	}
	state, _ := c.random.get()
	return state, nil
}

// SetRandomState goes back to a state from [Client.RandomState].
func (c *Client) SetRandomState(state *tensor.Tensor) error {
	switch {
	case c.Tracing():
		return errStreamTraced
	case state == nil:
		return errors.New("the state of the random stream is nil")
	case !state.Type().Equal(tensor.Type{DType: tensor.U64}):
		return fmt.Errorf("a state of the random stream is u64[], got %v", state.Type())
	}
	c.random.set(state, true)
	return nil
}

// SaveRandomState returns a function that undoes all draws from now on. It may be called many times.
func (c *Client) SaveRandomState() (rewind func()) {
	state, seeded := c.random.get()
	return func() { c.random.set(state, seeded) }
}
