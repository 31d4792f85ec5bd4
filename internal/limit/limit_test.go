package limit

import (
	"context"
	"errors"
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

func TestAContainerLowersTheMemoryOfTheMachine(t *testing.T) {
	machine := memlimit.Limit(64 << 30)
	noContainer := func() (uint64, error) { return 0, memlimit.ErrNoLimit }
	for want, container := range map[int64]memlimit.Provider{2 << 30: memlimit.Limit(2 << 30), 64 << 30: noContainer} {
		if got := least(machine, container); got != want {
			t.Errorf("got %d bytes, want %d", got, want)
		}
	}
}

// room is a [Memory] of so many free bytes.
type room int

func (r *room) Release(bytes int) { *r += room(bytes) }

func (r *room) Reserve(bytes int) error {
	if room(bytes) > *r {
		return ErrMemory
	}
	*r -= room(bytes)
	return nil
}

func TestAGuardRefusesMemoryAndGivesBackWhatItTook(t *testing.T) {
	free, made := room(3<<20), 0
	err := Run(t.Context(), &free, func(guard *Guard) error {
		for range 10 {
			Make[float64](guard, 1<<17)
			made++
		}
		return nil
	})
	if !errors.Is(err, ErrMemory) || made != 3 || free != 3<<20 {
		t.Errorf("got %v after %d slices, with %d bytes free", err, made, free)
	}
}

func TestAGuardStopsSoonAfterItsContextEnds(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	done := 0
	err := Run(ctx, nil, func(guard *Guard) error {
		for _, length := range guard.Chunks(1 << 30) {
			done += length
		}
		return nil
	})
	if !errors.Is(err, context.Canceled) || done > workBetweenChecks {
		t.Errorf("got %v after %d elements", err, done)
	}
}

func BenchmarkReadingTheContainersLimit(b *testing.B) {
	for b.Loop() {
		least(memlimit.FromSystem, memlimit.FromCgroup)
	}
}
