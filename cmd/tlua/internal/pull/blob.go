package pull

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/tlua/tlua/internal/hubcache"
	"github.com/tlua/tlua/internal/list"
)

// file is an entry in the hub's list of a commit.
type file struct {
	Type, Path string
	Size       int64
	// OID is Git's hash of the file. For a large file Git has only a pointer, and LFS has the hash of the contents.
	OID string
	LFS *struct{ OID string }
}

// hash is the name of the file's blob.
func (f file) hash() string {
	if f.LFS != nil {
		return f.LFS.OID
	}
	return f.OID
}

func (f file) newHasher() hash.Hash {
	if f.LFS != nil {
		return sha256.New()
	}
	hasher := sha1.New()
	_, _ = fmt.Fprintf(hasher, "blob %d\x00", f.Size) // A hash takes any write.
	return hasher
}

// isAt reports whether a path has exactly the file.
func (f file) isAt(ctx context.Context, path string) (bool, error) {
	const bytesBetweenChecks = 16 << 20
	local, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer local.Close() //nolint:errcheck // It is only read.
	hasher := f.newHasher()
	for err == nil && ctx.Err() == nil {
		_, err = io.CopyN(hasher, local, bytesBetweenChecks)
	}
	if err != io.EOF {
		return false, errors.Join(err, ctx.Err())
	}
	return hex.EncodeToString(hasher.Sum(nil)) == f.hash(), nil
}

// fetch puts a file in the snapshot. What the cache has already is checked, so a pull also mends a damaged model.
func (s snapshot) fetch(ctx context.Context, f file) error {
	if strings.HasPrefix(f.hash(), "*") { // The hub hides the hashes of a gated model.
		return errors.New(gatedAdvice)
	}
	if !hubcache.IsHash(f.hash(), 2*f.newHasher().Size()) || f.Size < 0 {
		return fmt.Errorf("the server gives it the hash %.80q and the size %d", f.hash(), f.Size)
	}
	// huggingface_hub takes the same lock, so neither it nor another pull writes the blob meanwhile.
	lockPath := filepath.Join(s.Cache, ".locks", s.model.FolderName(), f.hash()+".lock")
	blob, link := s.inModel("blobs", f.hash()), s.path(f.Path)
	for _, path := range []string{lockPath, blob, link} {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
	}
	lock := flock.New(lockPath, flock.SetPermissions(0o664))
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return err
	}
	defer lock.Unlock() //nolint:errcheck // The lock ends with the process in any case.

	isLinked, err := f.isAt(ctx, link)
	if err == nil && !isLinked {
		err = s.fetchBlob(ctx, f, blob)
		if err == nil {
			err = linkTo(blob, link)
		}
	}
	if err == nil {
		s.Progress(f.Path, f.Size, f.Size)
	}
	return err
}

// linkTo makes a relative link, so that the cache can be moved.
func linkTo(blob, link string) error {
	target, err := filepath.Rel(filepath.Dir(link), blob)
	if err != nil {
		return err
	}
	if err := os.Remove(link); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if os.Symlink(target, link) == nil {
		return nil
	}
	return os.Link(blob, link) // Windows allows symbolic links only in developer mode.
}

// fetchBlob downloads to a file beside the blob, which becomes the blob once its hash is right.
func (s snapshot) fetchBlob(ctx context.Context, f file, blob string) error {
	if isThere, err := f.isAt(ctx, blob); isThere || err != nil {
		return err
	}
	partial := blob + ".incomplete"
	// If the hash is wrong, an earlier pull may have left bad bytes, so a second round starts from nothing.
	for range 2 {
		if err := s.download(ctx, f, partial); err != nil {
			return fmt.Errorf("%w; another pull goes on from where this one stopped", err)
		}
		isRight, err := f.isAt(ctx, partial)
		if err != nil {
			return err
		}
		if isRight {
			return os.Rename(partial, blob)
		}
		if err := os.Remove(partial); err != nil {
			return err
		}
	}
	return fmt.Errorf("what the server sent does not have the hash %s, and was discarded", f.hash())
}

// download brings a partial file up to its full size.
func (s snapshot) download(ctx context.Context, f file, partial string) error {
	local, err := os.OpenFile(partial, os.O_CREATE|os.O_WRONLY, 0o666)
	if err != nil {
		return err
	}
	d := &download{snapshot: s, file: f, local: local}
	d.done, err = local.Seek(0, io.SeekEnd)
	if err == nil && d.done < f.Size {
		name := strings.Join(list.Map(strings.Split(f.Path, "/"), url.PathEscape), "/")
		address := s.Endpoint.JoinPath(s.model.Repository, "resolve", s.commit, name)
		furthest := d.done
		err = s.retry(ctx, func() (bool, error) {
			err := s.get(ctx, address, d.done, d.receive)
			advanced := d.done > furthest
			furthest = max(furthest, d.done)
			return advanced, err
		})
	}
	return errors.Join(err, local.Sync(), local.Close())
}

// download is a file on its way, of which the first bytes are done.
type download struct {
	snapshot
	file  file
	local *os.File
	done  int64
}

func (d *download) receive(response *http.Response) error {
	if response.StatusCode != http.StatusPartialContent { // The server does not resume, and sends all again.
		d.done = 0
	}
	if _, err := io.Copy(d, response.Body); err != nil {
		return err
	}
	if d.done < d.file.Size {
		return fmt.Errorf("the server sent %d of its %d bytes", d.done, d.file.Size)
	}
	return nil
}

func (d *download) Write(data []byte) (int, error) {
	if d.done+int64(len(data)) > d.file.Size {
		return 0, refusal{fmt.Errorf("the server sent more than its %d bytes", d.file.Size)}
	}
	written, err := d.local.WriteAt(data, d.done)
	d.done += int64(written)
	if err != nil {
		return written, refusal{err}
	}
	if d.done < d.file.Size {
		d.Progress(d.file.Path, d.done, d.file.Size)
	}
	return written, nil
}
