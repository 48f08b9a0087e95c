package uploads

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/wire"
)

func oneFile(name string) (structs.Digest, []byte) {
	var content bytes.Buffer
	_ = tar.NewWriter(&content).WriteHeader(&tar.Header{Name: name})
	return structs.Digest(fmt.Sprintf("%x", sha256.Sum256(content.Bytes()))), content.Bytes()
}

func TestCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		digest, content := oneFile("a")
		cache, err := NewCache(t.TempDir(), structs.Bytes(len(content)/2))
		if err != nil {
			t.Fatal(err)
		}
		open := func(ctx context.Context, source Source, digest structs.Digest, alloc structs.AllocID) error {
			file, err := cache.Open(ctx, source, digest, alloc)
			if err != nil {
				return err
			}
			return file.Close()
		}
		var offsets []int64
		breaksOnce := func(_ context.Context, request wire.UploadRequest) (io.ReadCloser, error) {
			if offsets = append(offsets, request.Offset); request.Offset == 0 {
				return io.NopCloser(io.MultiReader(bytes.NewReader(content[:100]), iotest.ErrReader(io.ErrClosedPipe))), nil
			}
			return io.NopCloser(bytes.NewReader(content[request.Offset:])), nil
		}
		var tasks sync.WaitGroup
		for alloc := range structs.AllocID(5) {
			tasks.Go(func() {
				if err := open(t.Context(), breaksOnce, digest, alloc); err != nil {
					t.Error(err)
				}
			})
		}
		tasks.Wait()
		if err := open(t.Context(), breaksOnce, digest, 6); err != nil || !slices.Equal(offsets, []int64{0, 100}) {
			t.Errorf("six tasks fetched from the offsets %v: %v", offsets, err)
		}

		other, _ := oneFile("b")
		if err := open(t.Context(), breaksOnce, other, 7); err == nil || !strings.Contains(err.Error(), "its SHA-256 is") {
			t.Errorf("other content than the digest's: %v", err)
		}
		// The cache was beyond its bound, so the first archive has gone.
		refuses := func(context.Context, wire.UploadRequest) (io.ReadCloser, error) {
			return nil, wire.Refused("no such thing")
		}
		if err := open(t.Context(), refuses, digest, 8); !errors.Is(err, wire.Refused("no such thing")) {
			t.Errorf("a fetch that is always refused: %v", err)
		}

		ctx, stop := context.WithCancel(t.Context())
		hangs := func(ctx context.Context, _ wire.UploadRequest) (io.ReadCloser, error) {
			stop()
			<-ctx.Done()
			return nil, ctx.Err()
		}
		if err := open(ctx, hangs, digest, 9); !errors.Is(err, context.Canceled) {
			t.Errorf("a stop during a fetch: %v", err)
		}
		synctest.Wait()
	})
}
