package eval

import (
	"context"
	"errors"
	"testing"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/tensor"
)

// kernel is a primitive that runs a function.
type kernel struct {
	graph.Op
	run func() error
}

func (k kernel) Eval(_, _ []*tensor.Tensor) error { return k.run() }

func runLong(ctx context.Context, run func() error) error {
	long := tensor.New(tensor.Type{DType: tensor.U8, Shape: tensor.Shape{longWork}})
	return NodeUntil(ctx, &graph.Node{Op: kernel{run: run}}, []*tensor.Tensor{long}, nil)
}

func TestLongKernelIsAbandoned(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	err := runLong(ctx, func() error {
		cancel()
		<-t.Context().Done()
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestLongKernelFailsOnTheCallersGoroutine(t *testing.T) {
	fault := errors.New("fault")
	if err := runLong(t.Context(), func() error { return fault }); !errors.Is(err, fault) {
		t.Errorf("got %v", err)
	}
	defer func() {
		if got := recover(); got != fault {
			t.Errorf("recovered %v", got)
		}
	}()
	_ = runLong(t.Context(), func() error { panic(fault) })
}
