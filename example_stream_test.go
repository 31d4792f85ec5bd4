package tlua_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/runtime/tensor"
)

const languageModels = `
	local decoder = tl.models.load("HuggingFaceTB/SmolLM2-135M-Instruct")
	local encoder = tl.models.load("sentence-transformers/all-MiniLM-L6-v2")

	function chat(messages, on_token) decoder.generate(decoder.params, messages, 256, { on_token = on_token }) end
	function embed(texts) return encoder.embed(encoder.params, texts) end`

const (
	maxRequestBytes = 1 << 16
	maxRequestTime  = 2 * time.Minute
)

// readRequest decodes a JSON body. If it cannot, it answers the client and returns false.
func readRequest(w http.ResponseWriter, r *http.Request, body any) bool {
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes)).Decode(body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
	return err == nil
}

// sendEvent writes a server-sent event. Its text goes as a JSON string, since a line break would end the event.
func sendEvent(w http.ResponseWriter, event, text string) error {
	data, err := json.Marshal(text)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event, data); err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}

// chatHandler answers a JSON list of messages with an event for each token. A client that leaves ends the generation.
func chatHandler(pool *tlua.Pool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var messages []map[string]string
		if !readRequest(w, r, &messages) {
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		onToken := func(text string) error { return sendEvent(w, "token", text) }
		if _, err := pool.Call(r.Context(), "chat", messages, onToken); err != nil {
			_ = sendEvent(w, "error", err.Error()) // The client may have left.
			return
		}
		_ = sendEvent(w, "done", "")
	}
}

// embedHandler answers a JSON list of texts with a tensor that has a row for each.
func embedHandler(pool *tlua.Pool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var texts []string
		if !readRequest(w, r, &texts) {
			return
		}
		results, err := pool.Call(r.Context(), "embed", texts)
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(results[0]) // The client may have left.
	}
}

// modelServer serves both on the loopback interface, until stop is called.
func modelServer(runtimes int) (server *httptest.Server, stop func()) {
	pool, err := tlua.NewPool(runtimes, func(rt *tlua.Runtime) error {
		_, err := rt.Run(context.Background(), "models.lua", languageModels)
		return err
	})
	check(err)
	routes := http.NewServeMux()
	routes.Handle("POST /chat", chatHandler(pool))
	routes.Handle("POST /embed", embedHandler(pool))

	server = httptest.NewUnstartedServer(routes)
	server.Config.WriteTimeout = maxRequestTime // Else a client that stops reading would keep its runtime.
	server.Start()
	return server, func() {
		server.Close()
		check(pool.Close())
	}
}

func post(server *httptest.Server, path, body string) []byte {
	response, err := server.Client().Post(server.URL+path, "application/json", strings.NewReader(body))
	check(err)
	answer, err := io.ReadAll(response.Body)
	check(err)
	check(response.Body.Close())
	return answer
}

// A server streams a chat model's tokens, and embeds texts.
func Example_modelServer() {
	defer useStandIns()()
	server, stop := modelServer(2)
	defer stop()

	events := post(server, "/chat", `[{"role": "user", "content": "What is the capital of France?"}]`)
	for line := range strings.Lines(string(events)) {
		if data, ok := strings.CutPrefix(line, "data: "); ok {
			var text string
			check(json.Unmarshal([]byte(data), &text))
			fmt.Print(text)
		}
	}
	fmt.Println()

	var vectors tensor.Tensor
	check(json.Unmarshal(post(server, "/embed", `["a text", "another", "a third"]`), &vectors))
	fmt.Println(vectors.Shape()[0], "vectors")
	// Output:
	// The capital of France is Paris.
	// 3 vectors
}
