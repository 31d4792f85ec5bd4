package serving

import (
	"math"
	"slices"
	"strings"
	"testing"
)

// sameTraces are three requests, as engines, published traces and spreadsheets save them.
var sameTraces = map[string]string{
	"clean.csv":    "arrival_time,prompt_tokens,output_tokens\n0,1000,20\n0.5,300,7\n2,50,1\n",
	"unsorted.csv": "output_tokens,prompt_tokens,time\n1,50,12\n20,1000,10\n7,300,10.5\n",
	"azure.csv": "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:15:59.0000000,1000,20\n" +
		"2023-11-16 18:15:59.5000000,300,7\n2023-11-16 18:16:01.0000000,50,1\n",
	"zones.csv": "created_at,isl,osl\n2025-01-31T12:00:00Z,1000,20\n2025-01-31T13:00:00.5+01:00,300,7\n" +
		"2025-01-31 12:00:02 UTC,50,1\n",
	"sheet.csv": "\ufeffRequests\r\n\r\nTime (s);Input tokens;Output tokens\r\n" +
		"0;1000;20\r\n0,5;300;7\r\n;;\r\n2;50;1\r\n",
	"floats.tsv": "time_ms\tprompt_len\toutput_len\n0\t1000.0\t20.0\n500\t300.0\t7.0\n2000\t50.0\t1.0\n",
	"array.json": `[{"t": 0, "isl": 1000, "osl": 20},
		{"t": 0.5, "isl": 300, "osl": 7}, {"t": 2, "isl": 50, "osl": 1}]`,
	"slashes.csv": "time,isl,osl\r2025/01/31 12:00:00,1000,20\r2025/01/31 12:00:00.5,300,7\r2025/01/31 12:00:02,50,1\r",
	"failed.csv":  "t,prompt,output\n0,1000,20\n0.2,99,0\n0.5,300,7\n2,50,1\n",
	"clean.jsonl": `{"timestamp_ms": 0, "input_length": 1000, "output_length": 20, "hash_ids": [1]}
{"timestamp_ms": 500, "input_length": 300, "output_length": 7}

{"output_length": "1", "input_length": "50", "timestamp_ms": 2000}`,
	"answers.jsonl": `{"created": 1700000000000, "usage": {"prompt_tokens": 1000, "completion_tokens": 20}}
{"created": 1700000000500, "prompt": "hi", "usage": {"prompt_tokens": 300, "completion_tokens": 7}}
{"created": 1700000002000, "prompt": "hi", "usage": {"prompt_tokens": 50, "completion_tokens": 1}}`,
}

func TestTracesReadAlike(t *testing.T) {
	want := []Request{{0, 1000, 20}, {0.5, 300, 7}, {2, 50, 1}}
	for name, text := range sameTraces {
		trace, err := ReadTrace(t.Context(), strings.NewReader(text), name, "")
		if err != nil || !trace.HasTimes || !slices.Equal(trace.Requests, want) {
			t.Errorf("%s gives %v, %v", name, trace, err)
		}
	}
}

func TestTraceInAGivenUnit(t *testing.T) {
	trace, err := ReadTrace(t.Context(), strings.NewReader("timestamp,isl,osl\n0,1,1\n250,1,1\n"), "t.csv", "ms")
	if err != nil || trace.seconds() != 0.25 || trace.rate() != 4 {
		t.Errorf("got %v, %v", trace, err)
	}
}

func TestBadTracesSayWhy(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"t.csv", "", "under names such as prompt_tokens"},
		{"t.csv", "isl,osl\n", "it has no request"},
		{"t.csv", "isl,osl\n5,5\nmany,5\n", `t.csv: line 3: isl must be a count of tokens`},
		{"t.csv", "isl,osl\n5,-1\n", `got "-1"`},
		{"t.csv", "isl,osl\n5,1e9\n", "up to 16777216"},
		{"t.csv", "isl;osl\n2.000;5\n", "no separator of thousands"},
		{"t.csv", "time,isl,osl\n01/02/2025 10:00,5,5\n", "time must be a number, or a date such as"},
		{"t.csv", "time,isl,osl\n1,5,5\n2025-01-31 10:00:00,5,5\n", "written as the first one has"},
		{"t.csv", "timestamp,isl,osl\n0,5,5\n250,5,5\n", "set time_unit"},
		{"t.csv", "time,isl,osl\n45246.76,5,5\n45246.77,5,5\n", "set time_unit to one of days, ms"},
		{"t.json", `[{"isl": 5, "osl": 5}] {"isl": 5, "osl": 5}`, "more follows the array"},
		{"t.csv", "time,isl,osl\n0,5,5\n1e300,5,5\n", "over a century"},
		{"t.jsonl", `{"isl": 5, "osl": 5}` + "\n{", "request 2: it must be a whole JSON object"},
		{"t.jsonl", `{"isl": 5, "osl": null}`, `osl must be a count of tokens`},
		{"t.jsonl", `{"prompt": "hi"}`, "under names such as prompt_tokens"},
	} {
		_, err := ReadTrace(t.Context(), strings.NewReader(c.text), c.name, "")
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gives %v, want %q", c.text, err, c.want)
		}
	}
}

// FuzzTrace checks that whatever is read can be served.
func FuzzTrace(f *testing.F) {
	for name, text := range sameTraces {
		f.Add(name, text)
	}
	f.Fuzz(func(t *testing.T, name, text string) {
		trace, err := ReadTrace(t.Context(), strings.NewReader(text), name, "")
		if err != nil {
			return
		}
		last := 0.0
		for _, r := range trace.Requests {
			isInOrder := r.Time >= last && !math.IsInf(r.Time, 0) // NaN is not.
			if !isInOrder || min(r.Prompt, r.Output) < 1 || max(r.Prompt, r.Output) > mostTokens {
				t.Fatalf("%v follows the time %v", r, last)
			}
			last = r.Time
		}
	})
}
