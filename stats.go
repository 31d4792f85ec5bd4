package tlua

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

// Stats is what a pool is doing, and what it has done since it was made. As JSON it suits expvar.
type Stats struct {
	Runtimes int64 `json:"runtimes"`
	// Busy counts the calls that have a runtime now, and Waiting those that queue for one.
	Busy    int64 `json:"busy"`
	Waiting int64 `json:"waiting"`
	// MemoryBytes is that of all runtimes' tensors and, under a memory limit, of all else that counts against it.
	// It includes what Go's collector has yet to find unused.
	MemoryBytes int64 `json:"memory_bytes"`

	// Calls counts those that have ended. One with an error is also among Cancellations, Timeouts or Failures.
	Calls         int64 `json:"calls"`
	Cancellations int64 `json:"cancellations"`
	Timeouts      int64 `json:"timeouts"`
	Failures      int64 `json:"failures"`
	// Abandoned counts the calls that ended in the queue.
	Abandoned int64 `json:"abandoned"`
	// WaitSeconds is the time that calls have spent in the queue, and BusySeconds that with a runtime.
	WaitSeconds float64 `json:"wait_seconds"`
	BusySeconds float64 `json:"busy_seconds"`
	// Traces counts those of jitted functions, the set-ups' included.
	Traces        int64 `json:"traces"`
	Reloads       int64 `json:"reloads"`
	FailedReloads int64 `json:"failed_reloads"`
}

// Stats waits for no call.
func (p *Pool) Stats() Stats {
	p.mutex.Lock()
	s, members := p.stats, *p.open.Load()
	for _, m := range members {
		s.Traces += m.client.Traces()
	}
	p.mutex.Unlock()
	s.Runtimes = int64(p.size)
	for _, m := range members {
		s.MemoryBytes += m.client.MemoryInUse()
	}
	return s
}

func (p *Pool) count(change func(*Stats)) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	change(&p.stats)
}

func (s *Stats) addCall(outcome error) {
	s.Calls++
	switch {
	case outcome == nil:
	case errors.Is(outcome, context.Canceled):
		s.Cancellations++
	case errors.Is(outcome, context.DeadlineExceeded):
		s.Timeouts++
	default:
		s.Failures++
	}
}

func (s *Stats) addReload(outcome error) {
	if outcome == nil {
		s.Reloads++
	} else {
		s.FailedReloads++
	}
}

var metricName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]*$`)

// WritePrometheus writes the figures in Prometheus's text format, with names such as PREFIX_calls_total.
func (s Stats) WritePrometheus(w io.Writer, prefix string) error {
	if !metricName.MatchString(prefix) {
		return fmt.Errorf("the prefix of a metric is letters, digits and underscores, got %q", prefix)
	}
	var text strings.Builder
	write := func(name, kind string, value float64, help string) {
		fmt.Fprintf(&text, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n%[1]s %[4]s\n",
			prefix+"_"+name, help, kind, strconv.FormatFloat(value, 'f', -1, 64))
	}
	gauge := func(name string, value int64, help string) { write(name, "gauge", float64(value), help) }
	counter := func(name string, value float64, help string) { write(name+"_total", "counter", value, help) }

	gauge("runtimes", s.Runtimes, "Runtimes in the pool.")
	gauge("busy", s.Busy, "Calls that have a runtime.")
	gauge("waiting", s.Waiting, "Calls that queue for a runtime.")
	gauge("memory_bytes", s.MemoryBytes, "Memory that the runtimes hold.")
	counter("calls", float64(s.Calls), "Calls that have ended.")
	counter("cancellations", float64(s.Cancellations), "Calls that were cancelled.")
	counter("timeouts", float64(s.Timeouts), "Calls that passed their deadline.")
	counter("failures", float64(s.Failures), "Calls that ended in another error.")
	counter("abandoned", float64(s.Abandoned), "Calls that ended in the queue.")
	counter("wait_seconds", s.WaitSeconds, "Time that calls spent in the queue.")
	counter("busy_seconds", s.BusySeconds, "Time that calls spent with a runtime.")
	counter("traces", float64(s.Traces), "Traces of jitted functions.")
	counter("reloads", float64(s.Reloads), "Reloads that succeeded.")
	counter("failed_reloads", float64(s.FailedReloads), "Reloads that left the old runtimes in place.")
	_, err := io.WriteString(w, text.String())
	return err
}
