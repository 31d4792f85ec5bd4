package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// statusTerminated is what a shell reports for SIGTERM.
const statusTerminated = 143

var errTerminated = errors.New("terminated")

// cancelOnTerminate returns a context that SIGTERM cancels with errTerminated, so that a save in progress removes its
// temporary file. A script that waits for the system does not notice, so the process ends a moment later regardless.
func cancelOnTerminate() context.Context {
	const grace = 500 * time.Millisecond
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	go func() {
		<-signals
		cancel(errTerminated)
		time.Sleep(grace)
		os.Exit(statusTerminated)
	}()
	return ctx
}
