package session

import (
	"context"
	"io"
	"sync/atomic"
)

// input is a reader whose reads can be interrupted. The system's read goes on, and the next Read
// gets its bytes.
type input struct {
	source    io.Reader
	interrupt atomic.Pointer[<-chan struct{}] // nil, or a channel whose closing ends a Read

	// pending, unless nil, is closed when the system's read has set data and err.
	pending chan struct{}
	buffer  [32 << 10]byte
	data    []byte
	err     error
}

func (in *input) Read(p []byte) (int, error) {
	if in.pending == nil && len(in.data) == 0 {
		done := make(chan struct{})
		in.pending = done
		go func() {
			defer close(done)
			n, err := in.source.Read(in.buffer[:])
			in.data, in.err = in.buffer[:n], err
		}()
	}
	if in.pending != nil {
		var interrupt <-chan struct{}
		if current := in.interrupt.Load(); current != nil {
			interrupt = *current
		}
		select {
		case <-in.pending:
			in.pending = nil
		case <-interrupt:
			return 0, context.Canceled
		}
	}
	n := copy(p, in.data)
	in.data = in.data[n:]
	if len(in.data) > 0 {
		return n, nil
	}
	return n, in.err
}
