package datafile

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/tensor"
)

func holding(contents string) Source {
	return Source{Files: fstest.MapFS{"f": {Data: []byte(contents)}}}
}

func gzipped(contents string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(contents))
	_ = w.Close()
	return packed.String()
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

func TestBytesAreUnpacked(t *testing.T) {
	files := map[string]string{"": "", "a": "a", gzipped("ab"): "ab", gzipped("a") + gzipped("b"): "ab"}
	for stored, want := range files {
		if got, err := holding(stored).Bytes(t.Context(), "f"); err != nil || string(got) != want {
			t.Errorf("%q gives %q, %v", stored, got, err)
		}
	}
}

func TestNoPartOfAGzipFileIsATable(t *testing.T) {
	packed := gzipped("a,b\n1,2\n3,4\n")
	for length := 2; length < len(packed); length++ {
		_, err := readTable(packed[:length], TableOptions{})
		wantError(t, err, "f: the gzip file is truncated")
	}
	_, err := readTable(packed[:len(packed)-5]+"wrong", TableOptions{})
	wantError(t, err, "f: the gzip file is damaged")
}

func TestGzipBombIsRefused(t *testing.T) {
	bomb := holding(strings.Repeat(gzipped(strings.Repeat("0", 1<<20)), 10_000))
	_, err := bomb.Bytes(t.Context(), "f")
	wantError(t, err, "over 400 times its size")
	_, err = holding(gzipped("a\n"+strings.Repeat("1\n", 200)+strings.Repeat("0", 2<<20))).
		Table(t.Context(), "f", TableOptions{DType: tensor.F32})
	wantError(t, err, "the row after line 201 is longer than the limit")
}

// hugeFiles has empty files that claim to be too long.
type hugeFiles struct{ fs.File }

type hugeInfo struct{ fs.FileInfo }

func (h hugeFiles) Open(string) (fs.File, error) { return h, nil }
func (hugeFiles) Stat() (fs.FileInfo, error)     { return hugeInfo{}, nil }
func (hugeFiles) Close() error                   { return nil }
func (hugeInfo) IsDir() bool                     { return false }
func (hugeInfo) Size() int64                     { return maxBytes + 1 }

func TestHugeFileIsNotRead(t *testing.T) {
	if _, err := (Source{Files: hugeFiles{}}).Bytes(t.Context(), "f"); !errors.Is(err, limit.ErrExceeded) {
		t.Errorf("got %v", err)
	}
}

// budget is a memory limit. It calls a function, unless that is nil, whenever memory is taken.
type budget struct {
	left   int
	onTake func()
}

func (b *budget) Reserve(bytes int) error {
	if bytes > b.left {
		return limit.ErrMemory
	}
	if b.onTake != nil {
		b.onTake()
	}
	b.left -= bytes
	return nil
}

func (b *budget) Release(bytes int) { b.left += bytes }

func TestReadersKeepToTheirLimits(t *testing.T) {
	table := gzipped(strings.Repeat("1,2,3,4\n", 200_000))
	for name, reader := range map[string]struct {
		contents string
		read     func(context.Context, Source) error
	}{
		"bytes": {table, func(ctx context.Context, s Source) error {
			_, err := s.Bytes(ctx, "f")
			return err
		}},
		"table": {table, func(ctx context.Context, s Source) error {
			_, err := s.Table(ctx, "f", TableOptions{DType: tensor.F32})
			return err
		}},
		"image": {blankPNG(t, 1000), func(ctx context.Context, s Source) error {
			_, err := s.Images(ctx, []string{"f"}, ImageOptions{Channels: 1, DType: tensor.U8})
			return err
		}},
	} {
		source, small := holding(reader.contents), &budget{left: 1 << 20}
		source.Memory = small
		if err := reader.read(t.Context(), source); !errors.Is(err, limit.ErrMemory) || small.left != 1<<20 {
			t.Errorf("%s in 1 MiB gives %v, and leaves %d bytes", name, err, small.left)
		}
		ctx, cancel := context.WithCancel(t.Context())
		source.Memory = &budget{left: 1 << 30, onTake: cancel}
		if err := reader.read(ctx, source); !errors.Is(err, context.Canceled) {
			t.Errorf("%s, cancelled as it goes, gives %v", name, err)
		}
		cancel()
	}
}
