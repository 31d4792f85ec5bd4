package report

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestTrace(t *testing.T) {
	var got []string
	file := decoded[struct{ TraceEvents []map[string]any }](t, saved(t, sample(), "r.trace.json"))
	for _, e := range file.TraceEvents {
		place := fmt.Sprintf("%v %v/%v", e["ph"], e["pid"], e["tid"])
		got = append(got, fmt.Sprintf("%s %v %.0f %v %v", place, e["name"], e["ts"], e["dur"], e["args"]))
	}
	want := []string{
		"M 1/0 process_name 0 <nil> map[name:gpu:0 (predicted)]",
		"M 1/0 process_sort_index 0 <nil> map[sort_index:1]",
		"M 1/3 thread_name 0 <nil> map[name:compute]",
		"M 1/3 thread_sort_index 0 <nil> map[sort_index:3]",
		"X 1/3 scan 0 1e+06 map[where:train.lua:1]",
		"X 1/3 matmul 0 500000 map[where:train.lua:2]",
		"X 1/3 matmul (backward) 1800000 200000 map[where:train.lua:2]",
		"M 1/4 thread_name 0 <nil> map[name:nvlink]",
		"M 1/4 thread_sort_index 0 <nil> map[sort_index:4]",
		"X 1/4 all_reduce 1000000 300000 map[where:train.lua:6]",
		"C 1/0 memory 0 <nil> map[bytes:1e+10]",
		"C 1/0 memory 500000 <nil> map[bytes:9e+10]",
		"M 2/0 process_name 0 <nil> map[name:cpu:0 (predicted)]",
		"M 2/0 process_sort_index 0 <nil> map[sort_index:2]",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// Perfetto drops a slice that crosses the end of another on its track.
func TestTracksNestAndLoseNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		times := rapid.Float64Range(0, 30e-9)
		lane := Lane{Events: rapid.SliceOf(rapid.Custom(func(t *rapid.T) Event {
			stream := rapid.SampledFrom([]string{"a", "compute"}).Draw(t, "stream")
			return Event{Stream: stream, Start: times.Draw(t, "start"), Seconds: times.Draw(t, "seconds")}
		})).Draw(t, "events")}
		seen := map[*Event]bool{}
		for _, track := range lane.tracks() {
			for i, s := range track.spans {
				seen[s.Event] = true
				moved := max(s.start-nanoseconds(s.Start), nanoseconds(s.Start+s.Seconds)-s.end)
				if s.Stream != track.stream || s.end < s.start || moved > 2 {
					t.Fatalf("%+v became %+v on %s", *s.Event, s, track.stream)
				}
				for _, before := range track.spans[:i] {
					apart := before.end <= s.start
					inside := s.end <= before.end && s.depth > before.depth
					if before.start > s.start || !apart && !inside {
						t.Fatalf("%+v follows %+v", s, before)
					}
				}
			}
		}
		if len(seen) != len(lane.Events) {
			t.Fatalf("%d events of %d are left", len(seen), len(lane.Events))
		}
	})
}

func TestRoundingMakesNoTrack(t *testing.T) {
	lane := Lane{Events: []Event{
		{Seconds: 20.49e-9},
		{Seconds: 10.51e-9},
		{Start: 10.49e-9, Seconds: 10.02e-9},
		{Start: 20.49e-9, Seconds: 5e-9},
	}}
	var got [][3]int64
	tracks := lane.tracks()
	for _, s := range tracks[0].spans {
		got = append(got, [3]int64{s.start, s.end, int64(s.depth)})
	}
	want := [][3]int64{{0, 20, 0}, {0, 11, 1}, {11, 20, 1}, {20, 25, 0}}
	if diff := cmp.Diff(want, got); diff != "" || len(tracks) != 1 {
		t.Errorf("%d tracks: %s", len(tracks), diff)
	}
}
