package tlua_test

import (
	"cmp"
	"context"
	"encoding/json"
	"expvar"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/runtime/tensor"
)

const servedModel = `
	local w = tl.tensor { { 1, 0 }, { 0, 1 }, { 1, 1 } }
	predict = tl.jit(function(x) return x:matmul(w):relu() end)`

// predictor answers a JSON list of numbers with the model's.
func predictor(pool *tlua.Pool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var features []float32
		decodeErr := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<10)).Decode(&features)
		x, shapeErr := tensor.FromSlice(features, 3) // One shape, so that each runtime traces once.
		if err := cmp.Or(decodeErr, shapeErr); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
		defer cancel()
		results, err := pool.Call(ctx, "predict", x)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_ = json.NewEncoder(w).Encode(results[0].(*tensor.Tensor).Floats()) // The client may have left.
	}
}

// Four runtimes serve a script's function to sixteen clients at once.
func ExamplePool_Call() {
	pool, err := tlua.NewPool(4, func(rt *tlua.Runtime) error {
		_, err := rt.Run(context.Background(), "model.lua", servedModel)
		return err
	}, tlua.WithSandbox())
	check(err)
	defer func() { check(pool.Close()) }()
	server := httptest.NewServer(predictor(pool))
	defer server.Close()

	answers := make([]string, 16)
	var clients sync.WaitGroup
	for i := range answers {
		clients.Go(func() {
			features := strings.NewReader(fmt.Sprintf("[%d, -9, 1]", i))
			response, err := server.Client().Post(server.URL, "application/json", features)
			check(err)
			body, err := io.ReadAll(response.Body)
			check(err)
			check(response.Body.Close())
			answers[i] = strings.TrimSpace(string(body))
		})
	}
	clients.Wait()
	fmt.Println(answers)
	// Output: [[1,0] [2,0] [3,0] [4,0] [5,0] [6,0] [7,0] [8,0] [9,0] [10,0] [11,0] [12,0] [13,0] [14,0] [15,0] [16,0]]
}

// A pool takes new weights while it serves.
func ExamplePool_Reload() {
	ctx := context.Background()
	withWeights := func(values ...float32) func(*tlua.Runtime) error {
		return func(rt *tlua.Runtime) error {
			w, err := tensor.FromSlice(values)
			if err == nil {
				_, err = rt.Run(ctx, "model.lua", "local w = ... function predict(x) return w * x end", w)
			}
			return err
		}
	}
	pool, err := tlua.NewPool(2, withWeights(1, 2))
	check(err)
	defer func() { check(pool.Close()) }()

	check(pool.Reload(ctx, withWeights(3, 4)))
	fmt.Println(pool.Call(ctx, "predict", 10))
	// Output: [{30, 40}] <nil>
}

// A pool's figures go to expvar and to Prometheus.
func ExamplePool_Stats() {
	pool, err := tlua.NewPool(2, nil)
	check(err)
	defer func() { check(pool.Close()) }()

	expvar.Publish("tlua", expvar.Func(func() any { return pool.Stats() }))
	http.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		_ = pool.Stats().WritePrometheus(w, "tlua") // The client may have left.
	})

	answer := httptest.NewRecorder()
	http.DefaultServeMux.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	fmt.Println(strings.Split(answer.Body.String(), "\n")[2])
	// Output: tlua_runtimes 2
}
