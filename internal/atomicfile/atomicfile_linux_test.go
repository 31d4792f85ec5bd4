package atomicfile

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const nobody = 65534

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// oldFile makes a file that holds "old", alone in its directory, and makes that the current one.
func oldFile(t *testing.T, permissions fs.FileMode) string {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("file", []byte("old"), permissions))
	must(t, os.Chmod("file", permissions))
	return "file"
}

func wantAlone(t *testing.T, path, contents string) {
	t.Helper()
	got, err := os.ReadFile(path)
	must(t, err)
	files, err := os.ReadDir(filepath.Dir(path))
	must(t, err)
	if string(got) != contents || len(files) != 1 {
		t.Errorf("the file holds %.20q, want %q, and the directory has %v", got, contents, files)
	}
}

func wantAccess(t *testing.T, path string, owner, group uint32, permissions fs.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	status := info.Sys().(*syscall.Stat_t)
	if status.Uid != owner || status.Gid != group || info.Mode() != permissions {
		t.Errorf("got %d:%d %v, want %d:%d %v", status.Uid, status.Gid, info.Mode(), owner, group, permissions)
	}
}

func needRoot(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can give a file away")
	}
}

// writeAsNobody writes from a thread whose file accesses are those of an ordinary user.
func writeAsNobody(t *testing.T, path string) error {
	must(t, os.Chmod(".", 0o777))
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // Never unlocked, so the thread ends with the goroutine.
		done <- errors.Join(unix.Setfsgid(nobody), unix.Setfsuid(nobody), Write(path, []byte("new")))
	}()
	return <-done
}

// What the directory holds in the middle of a write is what any signal would leave.
func TestAKillLeavesNothingBehind(t *testing.T) {
	path := oldFile(t, 0o600)
	probe, ok := createUnnamed(".", 0o600)
	if !ok {
		t.Skip("this file system has no files without a name")
	}
	must(t, probe.Close())
	must(t, Replace(t.Context(), path, func(w io.Writer) error {
		_, err := w.Write(make([]byte, 1<<16))
		wantAlone(t, path, "old")
		return err
	}))
}

func TestCancelledWriteStopsAndLeavesTheOldFile(t *testing.T) {
	path := oldFile(t, 0o600)
	ctx, cancel := context.WithCancel(t.Context())
	err := Replace(ctx, path, func(w io.Writer) error {
		cancel()
		_, err := w.Write([]byte("new"))
		return err
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	wantAlone(t, path, "old")
}

func TestOwnerIsKept(t *testing.T) {
	needRoot(t)
	path := oldFile(t, 0o640)
	must(t, os.Chown(path, 1234, 5678))
	must(t, Write(path, []byte("new")))
	wantAlone(t, path, "new")
	wantAccess(t, path, 1234, 5678, 0o640)
}

func TestAnotherGroupGainsNothing(t *testing.T) {
	needRoot(t)
	path := oldFile(t, 0o660)
	must(t, os.Chown(path, nobody, 5678))
	must(t, writeAsNobody(t, path))
	wantAccess(t, path, nobody, nobody, 0o600)
}

func TestWriteProtectedFileIsRefused(t *testing.T) {
	needRoot(t)
	path := oldFile(t, 0o444)
	must(t, os.Chown(path, nobody, nobody))
	if err := writeAsNobody(t, path); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("got %v", err)
	}
	wantAlone(t, path, "old")
}

func TestAccessControlListIsKept(t *testing.T) {
	const attribute = "system.posix_acl_access"
	// After the version, each entry is a tag, permissions and an id.
	acl := []byte("\x02\x00\x00\x00" +
		"\x01\x00\x06\x00\xff\xff\xff\xff" + // The owner reads and writes.
		"\x02\x00\x06\x00\xd2\x04\x00\x00" + // So does user 1234.
		"\x04\x00\x00\x00\xff\xff\xff\xff" + // The group does not,
		"\x10\x00\x06\x00\xff\xff\xff\xff" + // although the mask would let it,
		"\x20\x00\x00\x00\xff\xff\xff\xff") // nor do others.
	path := oldFile(t, 0o600)
	if err := unix.Setxattr(path, attribute, acl, 0); err != nil {
		t.Skip("this file system has no access control lists:", err)
	}
	must(t, Write(path, []byte("new")))
	got := make([]byte, len(acl))
	if _, err := unix.Getxattr(path, attribute, got); err != nil || !slices.Equal(got, acl) {
		t.Errorf("got %q, %v", got, err)
	}
}
