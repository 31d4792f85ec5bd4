package pull

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const firstCommit = "0123456789abcdef0123456789abcdef01234567"

// mockHub serves the model org/name on loopback. As on the real hub, weights redirect to another server.
type mockHub struct {
	commit string
	files  map[string]string
	// intercept, unless nil, may answer a request itself.
	intercept func(w http.ResponseWriter, r *http.Request) (answered bool)

	api, storage *httptest.Server
	mutex        sync.Mutex
	requests     []*http.Request
}

var weights = strings.Repeat("0123456789", 10_000)

func newMockHub(t *testing.T) *mockHub {
	m := &mockHub{commit: firstCommit, files: map[string]string{
		"config.json": `{"model_type": "bert"}`, "tokenizer.json": "{}", "1_Pooling/config.json": "{}",
		"model.safetensors": weights,
		"vocab.txt":         "unused", "pytorch_model.bin": "unused", "onnx/config.json": "unused",
	}}
	m.api, m.storage = httptest.NewServer(m), httptest.NewServer(m)
	t.Cleanup(m.api.Close)
	t.Cleanup(m.storage.Close)
	return m
}

func (m *mockHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mutex.Lock()
	m.requests = append(m.requests, r)
	m.mutex.Unlock()
	if m.intercept != nil && m.intercept(w, r) {
		return
	}
	name, isFile := strings.CutPrefix(r.URL.Path, "/org/name/resolve/"+m.commit+"/")
	stored, isStored := strings.CutPrefix(r.URL.Path, "/storage/")
	switch {
	case strings.HasPrefix(r.URL.Path, "/api/models/org/name/revision/"):
		_, _ = fmt.Fprintf(w, `{"sha": %q}`, m.commit)
	case r.URL.Path == "/api/models/org/name/tree/"+m.commit:
		m.list(w, r)
	case isFile && isLarge(name):
		http.Redirect(w, r, m.storage.URL+"/storage/"+url.PathEscape(name), http.StatusFound)
	case isFile:
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(m.files[name]))
	case isStored:
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(m.files[stored]))
	default:
		http.NotFound(w, r)
	}
}

func isLarge(name string) bool { return strings.HasSuffix(name, ".safetensors") }

func gitHash(text string) string {
	return fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(text), text)))
}

func lfsHash(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// list has two pages.
func (m *mockHub) list(w http.ResponseWriter, r *http.Request) {
	entries := []map[string]any{{"type": "directory", "path": "onnx"}}
	for _, name := range slices.Sorted(maps.Keys(m.files)) {
		entry := map[string]any{"type": "file", "path": name, "size": len(m.files[name]), "oid": gitHash(m.files[name])}
		if isLarge(name) {
			entry["oid"], entry["lfs"] = gitHash("a pointer"), map[string]any{"oid": lfsHash(m.files[name])}
		}
		entries = append(entries, entry)
	}
	page := entries[len(entries)/2:]
	if r.URL.Query().Get("cursor") == "" {
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?recursive=true&cursor=2>; rel="next"`, m.api.URL, r.URL.Path))
		page = entries[:len(entries)/2]
	}
	_ = json.NewEncoder(w).Encode(page)
}

// onWeights has a handler answer for the storage server.
func (m *mockHub) onWeights(handler http.HandlerFunc) {
	m.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		isStored := strings.HasPrefix(r.URL.Path, "/storage/")
		if isStored {
			handler(w, r)
		}
		return isStored
	}
}

// weightRanges returns the Range of each request to the storage server.
func (m *mockHub) weightRanges() (ranges []string) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, r := range m.requests {
		if strings.HasPrefix(r.URL.Path, "/storage/") {
			ranges = append(ranges, r.Header.Get("Range"))
		}
	}
	return ranges
}
