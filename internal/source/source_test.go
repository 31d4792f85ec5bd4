package source

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
)

func TestWithin(t *testing.T) {
	files := fstest.MapFS{
		"a.lua":     {Data: []byte("a")},
		"B.PY":      {Data: []byte("\xef\xbb\xbfb")},
		"wide.lua":  {Data: []byte("\xff\xfec\x00")},
		"key.pem":   {Data: []byte("secret")},
		"pipe.lua":  {Data: []byte("waits"), Mode: fs.ModeNamedPipe},
		"large.lua": {Data: []byte(strings.Repeat("x", maxBytes+1))},
	}
	for file, want := range map[string]string{
		"a.lua": "a", "./a.lua": "a", "B.PY": "b", "wide.lua": "c",
		"key.pem": "", "pipe.lua": "", "large.lua": "", "gone.lua": "", "../a.lua": "", "/a.lua": "",
	} {
		if got := Within(files, file); got != want {
			t.Errorf("%s: got %.20q, want %q", file, got, want)
		}
	}
	if got := Within(nil, "a.lua"); got != "" {
		t.Errorf("with no files: got %q", got)
	}
}
