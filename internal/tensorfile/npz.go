package tensorfile

import (
	"archive/zip"
	"compress/flate"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tlua/tlua/internal/list"
)

const (
	memberSuffix  = ".npy"
	maxMemberName = math.MaxUint16 - len(memberSuffix)
	maxComment    = math.MaxUint16
	commentPrefix = structureKey + "="
	// Deflate spends at least two bits on a run of 258 bytes.
	maxDeflateRatio = 1032
	encryptedFlag   = 1
)

func parseNPZ(file *io.SectionReader) (*File, error) {
	archive, err := zip.NewReader(file, file.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // No name is used as a path.
		return nil, fmt.Errorf("it is truncated, or not a zip archive: %w", err)
	}
	var members []member
	var extents []extent
	for _, f := range archive.File {
		isDirectory := strings.HasSuffix(f.Name, "/") && f.UncompressedSize64 == 0
		if isDirectory {
			continue
		}
		m := member{File: f, name: strings.TrimSuffix(f.Name, memberSuffix)}
		m.stored, err = locate(f, file)
		if err != nil {
			return nil, withTensorName(m.name, err)
		}
		_, start, size := m.stored.Outer()
		members = append(members, m)
		extents = append(extents, extent{m.name, start, start + size})
	}
	// This comes before any member is read, or a small file could have us inflate one stretch many times.
	if err := checkDisjoint(extents); err != nil {
		return nil, err
	}
	entries := make([]Entry, len(members))
	for i, m := range members {
		entries[i], err = m.entry()
		if err != nil {
			return nil, withTensorName(m.name, err)
		}
	}
	return &File{Entries: entries, Structure: structureIn(archive)}, nil
}

// structureIn joins the comments that [spreadOverComments] made.
func structureIn(archive *zip.Reader) string {
	start, ok := strings.CutPrefix(archive.Comment, commentPrefix)
	if !ok {
		return ""
	}
	rest := list.Map(archive.File, func(f *zip.File) string { return f.Comment })
	return start + strings.Join(rest, "")
}

// spreadOverComments cuts a structure into the comment of the archive, and then one for each member. NumPy would list
// a member of its own as an array, and one comment may be too short.
func spreadOverComments(structure string, members int) ([]string, error) {
	comments := make([]string, 1+members)
	if structure == "" {
		return comments, nil
	}
	rest := commentPrefix + structure
	for i := range comments {
		end := min(len(rest), maxComment)
		for end < len(rest) && !utf8.RuneStart(rest[end]) {
			end-- // A comment that is not UTF-8 would mark its member's name as not UTF-8 either.
		}
		comments[i], rest = rest[:end], rest[end:]
	}
	if rest != "" {
		return nil, errors.New("the tree has too many empty tables for this format; use .safetensors")
	}
	return comments, nil
}

// locate returns the stored bytes of a member, if they could hold its declared size.
func locate(f *zip.File, file *io.SectionReader) (*io.SectionReader, error) {
	start, err := f.DataOffset()
	stored, declared := f.CompressedSize64, f.UncompressedSize64
	switch {
	case err != nil:
		return nil, fmt.Errorf("its zip header is damaged: %w", err)
	case f.Flags&encryptedFlag != 0:
		return nil, errors.New("it is encrypted")
	case f.Method != zip.Store && f.Method != zip.Deflate:
		return nil, fmt.Errorf("zip method %d is not supported, only stored and deflated data", f.Method)
	case start > file.Size() || stored > uint64(file.Size()-start):
		return nil, fmt.Errorf("its %d bytes reach past the end of the file", stored)
	case f.Method == zip.Store && declared != stored, declared/maxDeflateRatio > stored:
		return nil, fmt.Errorf("the archive declares %d bytes, which the %d stored cannot hold", declared, stored)
	}
	return io.NewSectionReader(file, start, int64(stored)), nil
}

// member is a .npy file in an archive.
type member struct {
	*zip.File
	name   string
	stored *io.SectionReader
}

func (m member) stream() io.Reader {
	stored := io.NewSectionReader(m.stored.Outer())
	if m.Method == zip.Deflate {
		return flate.NewReader(stored)
	}
	return stored
}

func (m member) entry() (Entry, error) {
	e, err := parseArray(m.stream(), int64(m.UncompressedSize64))
	verify := sync.OnceValue(m.verify)
	e.Name = m.name
	e.open = func() (io.Reader, error) { return m.stream(), verify() }
	return e, err
}

// verify checks the size and the checksum. It is a pass of its own because only inflating shows
// that a size is false, which must be known before that much is allocated.
func (m member) verify() error {
	r, err := m.Open()
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, r)
	err = errors.Join(err, r.Close())
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, zip.ErrFormat):
		return fmt.Errorf("the data does not have the %d bytes that the archive declares", m.UncompressedSize64)
	case err != nil:
		return fmt.Errorf("the data is damaged: %w", err)
	}
	return nil
}

func checkNPZ(item Item) error {
	// Python cuts a name at a NUL.
	if !utf8.ValidString(item.Name) || strings.Contains(item.Name, "\x00") || len(item.Name) > maxMemberName {
		return fmt.Errorf("a name must be UTF-8 of at most %d bytes, with no NUL", maxMemberName)
	}
	return checkNPY(item)
}

func writeNPZ(w io.Writer, structure string, items []Item) error {
	comments, err := spreadOverComments(structure, len(items))
	if err != nil {
		return err
	}
	archive := zip.NewWriter(w)
	if err := archive.SetComment(comments[0]); err != nil {
		return err
	}
	for i, item := range items {
		header := &zip.FileHeader{Name: item.Name + memberSuffix, Method: zip.Store, Comment: comments[1+i]}
		file, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if err := writeArray(file, item); err != nil {
			return err
		}
	}
	return archive.Close()
}
