package api

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/archive"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/structs/wire"
	"github.com/muster/muster/test/testenv"
)

// Copy gives a few bytes, and for the path "unreadable" then fails.
func (*nodes) Copy(_ context.Context, _ structs.NodeID, request wire.CopyRequest) (io.ReadCloser, error) {
	return wire.FromParts(wire.InParts(func(w io.Writer) error {
		_, err := w.Write(make([]byte, 100_000))
		if request.Path == "unreadable" {
			return errors.New("permission denied")
		}
		return err
	})), nil
}

// oneFile makes an archive of an empty file.
func oneFile(name string) (structs.Digest, string) {
	var content bytes.Buffer
	_ = tar.NewWriter(&content).WriteHeader(&tar.Header{Name: name})
	return structs.Digest(fmt.Sprintf("%x", sha256.Sum256(content.Bytes()))), content.String()
}

func TestUploadsAreCheckedOwnedReplicatedAndCollected(t *testing.T) {
	c := newCluster(t, 3)
	alice, bob := c.addUser("alice"), c.addUser("bob")
	named, content := oneFile("train.py")
	job := spec("uploaded", 1)
	job.Upload = &structs.Upload{Digest: named}
	refused := func(what string, got answer, status int, want string) {
		t.Helper()
		if got.status != status || !strings.Contains(got.problem().Detail, want) {
			t.Errorf("%s: %d %s, want %d with %q", what, got.status, got.body, status, want)
		}
	}
	escaping, bad := oneFile("../../escape")
	refused("a path that escapes", c.send(c.leader(), alice, "PUT /v1/uploads/"+string(escaping), bad), 422, `"../../escape" leads out`)
	refused("other content", c.send(c.leader(), alice, "PUT /v1/uploads/"+string(named), bad), 422, "its SHA-256 is "+string(escaping))

	sends := 0
	for range 2 {
		if err := c.as(alice).Upload(t.Context(), named, func() io.Reader { sends++; return strings.NewReader(content) }); err != nil || sends != 1 {
			t.Fatalf("sent %d times: %v", sends, err)
		}
	}
	refused("another user's", c.send(c.leader(), bob, "GET /v1/uploads/"+string(named), ""), 404, "you have not sent it")
	if _, err := c.as(bob).Submit(t.Context(), job); err == nil || !strings.Contains(err.Error(), "you have not sent it") {
		t.Errorf("a job that names another user's upload: %v", err)
	}
	must(c.as(alice).Submit(t.Context(), job))

	// Both of these are past their grace, and only one is named. A third is new.
	stale, content := oneFile("stale")
	fresh, other := oneFile("fresh")
	for digest, content := range map[structs.Digest]string{stale: content, fresh: other} {
		if got := c.send(c.leader(), alice, "PUT /v1/uploads/"+string(digest), content); got.status != http.StatusCreated {
			t.Fatal(got)
		}
	}
	path := func(s *server, digest structs.Digest) string {
		return archive.Folder(filepath.Join(s.files, "archives")).Path(digest)
	}
	holders := func(digest structs.Digest) (count int) {
		for _, s := range c.servers {
			if _, err := os.Stat(path(s, digest)); err == nil {
				count++
			}
		}
		return count
	}
	testenv.Eventually(t, "every server has them", func() bool { return holders(named)+holders(stale)+holders(fresh) == 9 })
	if err := os.Remove(path(c.follower(), named)); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the leader restores one and drops the other", func() bool {
		for _, s := range c.servers {
			_ = os.Chtimes(path(s, named), time.Time{}, time.Now().AddDate(0, 0, -2))
			_ = os.Chtimes(path(s, stale), time.Time{}, time.Now().AddDate(0, 0, -2))
		}
		if leader := c.leader(); leader.node.Term() != nil {
			ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			defer cancel()
			leader.uploads.Lead(ctx, leader.node.Term())
		}
		return holders(named) == 3 && holders(stale) == 0
	})
	if holders(fresh) != 3 {
		t.Error("an upload that may yet be submitted was dropped")
	}

	c.start(1, 0, c.addNode("n1"))
	err := c.client(alice, c.follower()).Copy(t.Context(), "1", sdk.CopyOptions{Path: "unreadable"}, func(r io.Reader) error {
		_, err := io.Copy(io.Discard, r)
		return err
	})
	if err == nil || !strings.Contains(err.Error(), "on node n1: permission denied") {
		t.Errorf("a copy that fails midway: %v", err)
	}
}

func TestLogsFallBackToTheTail(t *testing.T) {
	c := newCluster(t, 1)
	node, stranger := c.addNode("n1"), c.addNode("n2")
	alloc := c.start(c.submit(c.admin, "x", 1), 0, node)
	next := int64(0)
	add := func(from structs.NodeID, text string) {
		next += int64(view.LogHeaderBytes + len(text))
		chunks := view.LogChunk{Stream: view.LogStdout, Next: next, Data: []byte(text)}.Append(nil)
		if err := c.leader().uploads.AddTails(t.Context(), from, []wire.Tail{{Instance: alloc.Instance, Attempt: 1, Chunks: chunks}}); err != nil {
			t.Fatal(err)
		}
	}
	add(node, "first\n")
	for range 6 {
		add(node, strings.Repeat("x", view.TailBytes-1)+"\n")
	}
	add(node, "one\ntw")
	offset := next
	c.nodes.fail(errors.New("not connected"))
	if got := c.send(c.leader(), c.admin, "GET /v1/jobs/1/logs?tail=2", "").body; !strings.Contains(got, "cannot be reached") || !strings.HasSuffix(got, "one\ntw") {
		t.Errorf("the log of an attempt that is still running: %.200q", got)
	}
	c.exit(alloc, 1)
	add(node, "o\nthree\n")
	add(stranger, "forged\n")

	for query, want := range map[string]string{
		"tail=2":                      "two\nthree\n",
		fmt.Sprint("offset=", offset): "o\nthree\n",
		"":                            "muster: some output before this is only on the node\n" + strings.Repeat("x", view.TailBytes-1) + "\none\ntwo\nthree\n",
	} {
		notice, got, _ := strings.Cut(c.send(c.leader(), c.admin, "GET /v1/jobs/1/logs?"+query, "").body, "\n")
		if !strings.HasPrefix(notice, "muster: node n1 cannot be reached") || got != want {
			t.Errorf("%s: %q, and then %.100q", query, notice, got)
		}
	}
}
