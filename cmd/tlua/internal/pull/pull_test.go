package pull

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tlua/tlua/internal/hubcache"
)

var model = hubcache.Model{Repository: "org/name", Revision: "main"}

// setUp returns a mock, and a client of it that has an empty cache.
func setUp(t *testing.T) (*mockHub, *Hub) {
	mock := newMockHub(t)
	for _, name := range []string{"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN_PATH"} {
		t.Setenv(name, "")
	}
	t.Setenv("HF_HOME", t.TempDir())
	t.Setenv("HF_ENDPOINT", mock.api.URL+"/")
	t.Setenv("HF_TOKEN", "secret\n")
	hub, err := FromEnvironment()
	must(t, err)
	hub.RetryPause = 0
	return mock, hub
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error with %q", err, want)
	}
}

// expectPulled pulls, and checks that the library then finds exactly some files.
func expectPulled(t *testing.T, mock *mockHub, hub *Hub, names ...string) string {
	t.Helper()
	snapshot, err := hub.Pull(t.Context(), model, true)
	must(t, err)
	found, err := model.Snapshot()
	must(t, errors.Join(err, hubcache.Check(found, true)))
	var got []string
	must(t, fs.WalkDir(os.DirFS(found), ".", func(name string, entry fs.DirEntry, err error) error {
		if text, _ := os.ReadFile(filepath.Join(found, name)); !entry.IsDir() && string(text) == mock.files[name] {
			got = append(got, name)
		}
		return err
	}))
	if found != snapshot || !slices.Equal(got, names) {
		t.Fatalf("%s has %v, want %v in %s", found, got, names, snapshot)
	}
	return snapshot
}

var needed = []string{"1_Pooling/config.json", "config.json", "model.safetensors", "tokenizer.json"}

func blobOfWeights(hub *Hub) string {
	return filepath.Join(hub.Cache, "models--org--name", "blobs", lfsHash(weights))
}

func TestFillsTheStandardCache(t *testing.T) {
	mock, hub := setUp(t)
	var last [2]int64
	hub.Progress = func(_ string, done, size int64) { last = [2]int64{done, size} }
	snapshot := expectPulled(t, mock, hub, needed...)
	if want := filepath.Join(os.Getenv("HF_HOME"), "hub/models--org--name/snapshots", firstCommit); snapshot != want {
		t.Errorf("the snapshot is %s, want %s", snapshot, want)
	}
	for name, hash := range map[string]string{"model.safetensors": lfsHash(weights), "tokenizer.json": gitHash("{}")} {
		if target, err := os.Readlink(filepath.Join(snapshot, name)); target != filepath.Join("../../blobs", hash) {
			t.Errorf("%s links to %q, %v", name, target, err)
		}
	}
	if last != [2]int64{100_000, 100_000} {
		t.Errorf("the last progress was %v", last)
	}
	expectPulled(t, mock, hub, needed...)
	if got := len(mock.weightRanges()); got != 1 {
		t.Errorf("two pulls fetched the weights %d times", got)
	}
}

func TestTokenGoesOnlyToTheEndpoint(t *testing.T) {
	mock, hub := setUp(t)
	expectPulled(t, mock, hub, needed...)
	for _, r := range mock.requests {
		want := "Bearer secret"
		if r.Host != hub.Endpoint.Host {
			want = ""
		}
		if got := r.Header.Get("Authorization"); got != want {
			t.Errorf("%s%s was sent %q", r.Host, r.URL, got)
		}
	}
}

func TestShardsAreThoseOfTheIndex(t *testing.T) {
	mock, hub := setUp(t)
	mock.files = map[string]string{
		"config.json": "{}", "vocab.txt": "a",
		"a b#1.safetensors": "a", "b.safetensors": "b", "consolidated.safetensors": "c",
		hubcache.IndexFile: `{"weight_map": {"x": "a b#1.safetensors", "y": "b.safetensors", "z": "b.safetensors"}}`,
	}
	want := []string{"a b#1.safetensors", "b.safetensors", "config.json", hubcache.IndexFile, "vocab.txt"}
	snapshot := expectPulled(t, mock, hub, want...)
	must(t, os.Remove(filepath.Join(snapshot, "b.safetensors")))
	expectError(t, hubcache.Check(snapshot, true), "it lacks b.safetensors")
}

func TestWithoutWeights(t *testing.T) {
	mock, hub := setUp(t)
	delete(mock.files, "model.safetensors")
	_, err := hub.Pull(t.Context(), model, true)
	expectError(t, err, "it has neither model.safetensors nor")
	snapshot, err := hub.Pull(t.Context(), model, false)
	must(t, err)
	must(t, hubcache.Check(snapshot, false))
	expectError(t, hubcache.Check(snapshot, true), "it lacks model.safetensors")
}

// breakOff sends the first bytes of the weights, and then drops the connection.
func breakOff(w http.ResponseWriter, bytes int) {
	w.Header().Set("Content-Length", "100000")
	_, _ = io.WriteString(w, weights[:bytes])
}

func TestResumesWithinAPull(t *testing.T) {
	mock, hub := setUp(t)
	mock.onWeights(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Range") == "" {
			breakOff(w, 30_000)
		} else {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(weights))
		}
	})
	expectPulled(t, mock, hub, needed...)
	if got := mock.weightRanges(); !slices.Equal(got, []string{"", "bytes=30000-"}) {
		t.Errorf("the ranges were %q", got)
	}
}

func TestResumesAfterAnInterrupt(t *testing.T) {
	mock, hub := setUp(t)
	ctx, interrupt := context.WithCancel(t.Context())
	mock.onWeights(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Range") != "" {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(weights))
			return
		}
		breakOff(w, 30_000)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	hub.Progress = func(_ string, done, _ int64) {
		if done == 30_000 {
			interrupt()
		}
	}
	if _, err := hub.Pull(ctx, model, true); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	_, err := model.Snapshot()
	expectError(t, err, "org/name is not fully downloaded (it has no files of that revision); run: tlua pull org/name")
	expectPulled(t, mock, hub, needed...)
	if got := mock.weightRanges(); !slices.Equal(got, []string{"", "bytes=30000-"}) {
		t.Errorf("the ranges were %q", got)
	}
}

func TestMendsWhatIsInTheCache(t *testing.T) {
	for name, left := range map[string]struct{ suffix, text string }{
		"a damaged blob":          {"", strings.Repeat("x", len(weights))},
		"a short blob":            {"", weights[:10]},
		"a damaged partial file":  {".incomplete", "xxx"},
		"a partial file too long": {".incomplete", weights + "x"},
		"a complete partial file": {".incomplete", weights},
	} {
		t.Run(name, func(t *testing.T) {
			mock, hub := setUp(t)
			expectPulled(t, mock, hub, needed...)
			must(t, os.Remove(blobOfWeights(hub)))
			must(t, os.WriteFile(blobOfWeights(hub)+left.suffix, []byte(left.text), 0o666))
			expectPulled(t, mock, hub, needed...)
		})
	}
}

func TestServerThatDoesNotResume(t *testing.T) {
	mock, hub := setUp(t)
	mock.onWeights(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, weights) })
	must(t, os.MkdirAll(filepath.Dir(blobOfWeights(hub)), 0o777))
	must(t, os.WriteFile(blobOfWeights(hub)+".incomplete", []byte(weights[:500]), 0o666))
	expectPulled(t, mock, hub, needed...)
}

func TestBadDownloadsLeaveTheOldRevision(t *testing.T) {
	sending := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
	}
	answering := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
	}
	for want, handler := range map[string]http.HandlerFunc{
		"does not have the hash":       sending("newer?"),
		"sent 3 of its 6 bytes":        sending("new"),
		"sent more than its 6 bytes":   sending("newer! and more"),
		"503 Service Unavailable":      answering(http.StatusServiceUnavailable),
		"private model needs HF_TOKEN": answering(http.StatusForbidden),
		"the server sent nothing for":  func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		t.Run(want, func(t *testing.T) {
			mock, hub := setUp(t)
			old := expectPulled(t, mock, hub, needed...)
			mock.commit, mock.files["model.safetensors"] = strings.Repeat("f", 40), "newer!"
			mock.onWeights(handler)
			if strings.Contains(want, "nothing") {
				hub.Timeout = 100 * time.Millisecond
			}
			_, err := hub.Pull(t.Context(), model, true)
			expectError(t, err, want)
			if snapshot, err := model.Snapshot(); snapshot != old {
				t.Errorf("the model is now at %q, %v", snapshot, err)
			}
		})
	}
}

func TestNamesFromTheServerStayInTheCache(t *testing.T) {
	for _, name := range []string{"../../../../../escaped.safetensors", "/escaped.safetensors", `..\a`, "a\x1b[2J"} {
		mock, hub := setUp(t)
		quoted := strings.NewReplacer(`\`, `\\`, "\x1b", `\u001b`).Replace(name)
		mock.files = map[string]string{name: "x", hubcache.IndexFile: `{"weight_map": {"w": "` + quoted + `"}}`}
		_, err := hub.Pull(t.Context(), model, true)
		expectError(t, err, "unsafe name")
	}
	for want, answer := range map[string][2]string{
		"for a commit":        {"/revision/", `{"sha": "../../escaped"}`},
		"gives it the hash":   {"/tree/", `[{"type": "file", "path": "model.safetensors", "oid": "../../escaped"}]`},
		"needs HF_TOKEN":      {"/tree/", `[{"type": "file", "path": "model.safetensors", "lfs": {"oid": "****"}}]`},
		"does not answer as ": {"/revision/", "<html>Sign in to this network</html>"},
	} {
		mock, hub := setUp(t)
		mock.intercept = func(w http.ResponseWriter, r *http.Request) bool {
			matches := strings.Contains(r.URL.Path, answer[0])
			if matches {
				_, _ = io.WriteString(w, answer[1])
			}
			return matches
		}
		_, err := hub.Pull(t.Context(), model, true)
		expectError(t, err, want)
		if _, err := os.Stat(hub.Cache); err == nil {
			t.Errorf("%s: something was written", want)
		}
	}
}

func TestUnknownModel(t *testing.T) {
	_, hub := setUp(t)
	_, err := hub.Pull(t.Context(), hubcache.Model{Repository: "org/other", Revision: "main"}, true)
	expectError(t, err, "404 Not Found; check the name and the revision")
}

func TestPullsAtOnceFetchEachFileOnce(t *testing.T) {
	mock, hub := setUp(t)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			if _, err := hub.Pull(t.Context(), model, true); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	expectPulled(t, mock, hub, needed...)
	if got := len(mock.weightRanges()); got != 1 {
		t.Errorf("the weights were fetched %d times", got)
	}
}

func TestRevisions(t *testing.T) {
	for _, revision := range []string{"v1.0", "refs/pr/7", firstCommit} {
		_, hub := setUp(t)
		pinned, err := hubcache.Parse("org/name@" + revision)
		must(t, err)
		snapshot, err := hub.Pull(t.Context(), pinned, false)
		must(t, err)
		if found, err := pinned.Snapshot(); found != snapshot {
			t.Errorf("%s is at %q, %v", pinned, found, err)
		}
		_, err = model.Snapshot()
		expectError(t, err, "run: tlua pull org/name")
	}
}
