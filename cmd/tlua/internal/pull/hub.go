package pull

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tlua/tlua/internal/hubcache"
	"github.com/tlua/tlua/internal/printable"
)

// Hub is a server with Hugging Face's API, and the cache to fill from it.
type Hub struct {
	Endpoint *url.URL
	// Token, unless empty, is sent to the endpoint, and to no other server.
	Token string
	// Cache is the folder that has a folder for each model.
	Cache string
	// Timeout is how long the server may be silent.
	Timeout time.Duration
	// RetryPause is the wait before a download that broke off is tried again.
	RetryPause time.Duration
	// Progress is told how many bytes of a file are there, last with all of them.
	Progress func(file string, done, size int64)
}

// FromEnvironment reads the variables that huggingface_hub does.
func FromEnvironment() (*Hub, error) {
	if slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(os.Getenv("HF_HUB_OFFLINE"))) {
		return nil, errors.New("HF_HUB_OFFLINE is set, which forbids downloads")
	}
	endpoint, err := url.Parse(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http" {
		return nil, errors.New("HF_ENDPOINT must be an address such as https://hub.example.com")
	}
	seconds, err := strconv.ParseUint(cmp.Or(os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT"), "60"), 10, 32)
	if err != nil || seconds == 0 {
		return nil, errors.New("HF_HUB_DOWNLOAD_TIMEOUT must be a whole number of seconds")
	}
	cache, err := hubcache.Root()
	return &Hub{
		Endpoint:   endpoint,
		Token:      strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), storedToken())),
		Cache:      cache,
		Timeout:    time.Duration(seconds) * time.Second,
		RetryPause: time.Second,
		Progress:   func(string, int64, int64) {},
	}, err
}

// storedToken returns the token that `hf auth login` saved, or "".
func storedToken() string {
	home, err := hubcache.Home()
	if err != nil {
		return ""
	}
	token, _ := os.ReadFile(cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(home, "token"))) // Most users have none.
	return string(token)
}

// RoundTrip adds the token to each request for the endpoint itself. Large files redirect to other servers, and
// package http would pass a header on to another port or a subdomain.
func (h *Hub) RoundTrip(request *http.Request) (*http.Response, error) {
	if h.Endpoint.Scheme == "https" && request.URL.Scheme != "https" {
		return nil, refusal{errors.New("the server redirects to an address without https")}
	}
	if h.Token != "" && request.URL.Scheme == h.Endpoint.Scheme && request.URL.Host == h.Endpoint.Host {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+h.Token)
	}
	return http.DefaultTransport.RoundTrip(request)
}

// refusal is a failure that trying again would not mend.
type refusal struct{ error }

// get requests an address from a byte on, and gives a successful response to read. It fails if the server is silent
// for too long.
func (h *Hub) get(ctx context.Context, address *url.URL, from int64, read func(*http.Response) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(h.Timeout, func() { cancel(fmt.Errorf("the server sent nothing for %v", h.Timeout)) })
	defer silence.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "tlua")
	request.Header.Set("Accept-Encoding", "identity") // A range counts the bytes of the file itself.
	if from > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", from))
	}
	response, err := (&http.Client{Transport: h}).Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err // Its address may have a signature in it.
	}
	defer response.Body.Close() //nolint:errcheck // It is only read.
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusPartialContent {
		return h.statusError(response)
	}
	response.Body = watchedBody{response.Body, func() { silence.Reset(h.Timeout) }}
	return read(response)
}

type watchedBody struct {
	io.ReadCloser
	onRead func()
}

func (b watchedBody) Read(buffer []byte) (int, error) {
	defer b.onRead()
	return b.ReadCloser.Read(buffer)
}

const gatedAdvice = "a gated or private model needs HF_TOKEN, of an account that has been given access"

func (h *Hub) statusError(response *http.Response) error {
	code := response.StatusCode
	message := fmt.Sprintf("the server answered %d %s", code, http.StatusText(code))
	if reason := response.Header.Get("X-Error-Message"); reason != "" {
		message += fmt.Sprintf(" (%.200s)", printable.Text(reason))
	}
	switch {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return refusal{fmt.Errorf("%s; check the name, and note that %s", message, gatedAdvice)}
	case code == http.StatusNotFound:
		return refusal{fmt.Errorf("%s; check the name and the revision", message)}
	case code == http.StatusTooManyRequests || code >= http.StatusInternalServerError:
		return errors.New(message)
	default:
		return refusal{errors.New(message)}
	}
}

// retry makes attempts until one succeeds or is refused, or a few in a row have failed without advancing.
func (h *Hub) retry(ctx context.Context, attempt func() (advanced bool, err error)) error {
	const maxFailures = 3
	for failures := 1; ; failures++ {
		advanced, err := attempt()
		if advanced {
			failures = 0
		}
		if _, isRefused := errors.AsType[refusal](err); err == nil || isRefused || failures == maxFailures {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(h.RetryPause << failures):
		}
	}
}

// getJSON decodes a page of the API, and returns the address of the next page, or nil.
func (h *Hub) getJSON(ctx context.Context, address *url.URL, value any) (next *url.URL, err error) {
	const maxPageBytes = 64 << 20
	read := func(response *http.Response) error {
		text, err := io.ReadAll(io.LimitReader(response.Body, maxPageBytes))
		if err != nil {
			return err
		}
		if err := json.Unmarshal(text, value); err != nil {
			return refusal{fmt.Errorf("%s does not answer as Hugging Face's API does: %w", address.Host, err)}
		}
		for link := range strings.SplitSeq(response.Header.Get("Link"), ",") {
			if target, relation, _ := strings.Cut(link, ";"); strings.Contains(relation, `rel="next"`) {
				next, err = address.Parse(strings.Trim(target, " <>"))
			}
		}
		return err
	}
	err = h.retry(ctx, func() (bool, error) { return false, h.get(ctx, address, 0, read) })
	return next, err
}

// commit returns the commit that a model's revision stands for now.
func (h *Hub) commit(ctx context.Context, model hubcache.Model) (string, error) {
	var info struct{ SHA string }
	address := h.Endpoint.JoinPath("api/models", model.Repository, "revision", url.PathEscape(model.Revision))
	if _, err := h.getJSON(ctx, address, &info); err != nil {
		return "", err
	}
	if !hubcache.IsHash(info.SHA, hubcache.CommitDigits) {
		return "", fmt.Errorf("the server gives %.60q for a commit", info.SHA)
	}
	return info.SHA, nil
}

func (h *Hub) list(ctx context.Context, model hubcache.Model, commit string) (listing, error) {
	const maxPages = 1000
	address := h.Endpoint.JoinPath("api/models", model.Repository, "tree", commit)
	address.RawQuery = "recursive=true"
	files := listing{}
	for range maxPages {
		var page []file
		next, err := h.getJSON(ctx, address, &page)
		for _, entry := range page {
			if entry.Type == "file" {
				files[entry.Path] = entry
			}
		}
		if err != nil || next == nil {
			return files, err
		}
		address.RawQuery = next.RawQuery // A mirror may pass on a link to the hub that it mirrors.
	}
	return nil, fmt.Errorf("its list of files has more than %d pages", maxPages)
}
