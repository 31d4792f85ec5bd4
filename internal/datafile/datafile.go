// Package datafile reads training data: tables of text, images and plain bytes, any of which may be gzipped.
package datafile

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/tlua/tlua/internal/limit"
)

const (
	// maxBytes bounds a file, both as it is and unpacked.
	maxBytes = 2 << 30
	// Past anyRatioUpTo bytes, gzip may unpack to maxRatio times its size. A bomb reaches 1,000.
	anyRatioUpTo = 16 << 20
	maxRatio     = 400
	// bytesPerStep is how much reading counts as one instruction of a script.
	bytesPerStep = 64
)

var errTooLong = limit.Errorf(limit.ErrExceeded, "it is longer than the limit of %d bytes", int64(maxBytes))

// Source is where files come from, and what reading them may take.
type Source struct {
	Files fs.FS
	// Memory is nil for no limit.
	Memory limit.Memory
}

// Bytes returns the contents of a file.
func (s Source) Bytes(ctx context.Context, name string) (data []byte, err error) {
	err = s.read(ctx, name, func(guard *limit.Guard, contents io.Reader) (err error) {
		data, err = readAll(guard, contents)
		return err
	})
	return data, err
}

// read hands the unpacked contents of a file to a function, whose errors it starts with the file's name.
func (s Source) read(ctx context.Context, name string, use func(*limit.Guard, io.Reader) error) error {
	file, err := s.Files.Open(name)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // It is only read.
	err = limit.Run(ctx, s.Memory, func(guard *limit.Guard) error {
		contents, err := unpacked(guard, limit.StepsOf(ctx), file)
		if err != nil {
			return err
		}
		return use(guard, contents)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// unpacked goes by the first bytes of a file, since a browser may unpack a download and keep its name.
// Reading its result stops the guard's kernel at a limit or a fault, so that no decoder can take either for the end.
func unpacked(guard *limit.Guard, steps *limit.Steps, file fs.File) (io.Reader, error) {
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("it is a folder")
	case info.Size() > maxBytes:
		return nil, errTooLong
	}
	bounded := func(n int, total int64, err error) {
		guard.Poll()
		guard.Check(steps.Spend(int64(n / bytesPerStep)))
		if total > maxBytes {
			guard.Check(errTooLong)
		}
		if !errors.Is(err, io.EOF) {
			guard.Check(err)
		}
	}
	stored := &watched{Reader: file, after: bounded}
	buffered := bufio.NewReader(stored)
	if magic, _ := buffered.Peek(2); string(magic) != "\x1f\x8b" {
		return buffered, nil
	}

	inflated, err := gzip.NewReader(buffered)
	if err != nil {
		return nil, gzipFault(err)
	}
	return &watched{Reader: inflated, after: func(n int, total int64, err error) {
		bounded(n, total, gzipFault(err))
		if total > max(anyRatioUpTo, maxRatio*stored.total) {
			const problem = "it unpacks to over %d times its size, which is the limit; gunzip it if that is meant"
			guard.Check(limit.Errorf(limit.ErrExceeded, problem, maxRatio))
		}
	}}, nil
}

func gzipFault(err error) error {
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the gzip file is truncated")
	}
	return fmt.Errorf("the gzip file is damaged: %w", err)
}

// watched calls a function after each read.
type watched struct {
	io.Reader
	total int64
	after func(n int, total int64, err error)
}

func (w *watched) Read(buffer []byte) (int, error) {
	const mostAtOnce = 1 << 20 // So that the function is called often.
	n, err := w.Reader.Read(buffer[:min(len(buffer), mostAtOnce)])
	w.total += int64(n)
	w.after(n, w.total, err)
	return n, err
}

// meter reserves memory for something that grows a little at a time.
type meter struct {
	guard *limit.Guard
	owed  int
}

func (m *meter) add(bytes int) {
	const worthAsking = 1 << 18
	m.owed += bytes
	if m.owed >= worthAsking {
		m.guard.Reserve(m.owed)
		m.owed = 0
	}
}

func readAll(guard *limit.Guard, contents io.Reader) ([]byte, error) {
	const copies = 2 // The pieces, and then the whole.
	memory := meter{guard: guard}
	return io.ReadAll(&watched{Reader: contents, after: func(n int, _ int64, _ error) { memory.add(copies * n) }})
}
