package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/archive"
)

// sendUpload freezes a job's folder, if it has one, and stores it on
// the cluster. The spec then names what was stored.
func sendUpload(cmd *cobra.Command, client *sdk.Client, folder string, spec *structs.JobSpec) error {
	if folder == "" {
		return nil
	}
	ctx := cmd.Context()
	meter := render.NewMeter(cmd.ErrOrStderr())
	defer meter.Clear()
	digest, err := packAndSend(ctx, client, folder, spec.Env, meter)
	if err != nil {
		return fmt.Errorf("cannot upload %s: %w", folder, err)
	}
	spec.Upload = &structs.Upload{Digest: digest, Commit: gitCommit(ctx, folder)}
	return nil
}

func packAndSend(ctx context.Context, client *sdk.Client, folder string, env map[string]string, meter *render.Meter) (structs.Digest, error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return "", err
	}
	defer root.Close()
	listing, err := archive.Scan(ctx, root)
	if err != nil {
		return "", err
	}
	searchTheCopy(env, listing)
	// What is sent must be what was hashed, whatever becomes of the folder meanwhile.
	frozen, err := os.CreateTemp("", "muster-upload-")
	if err != nil {
		return "", err
	}
	defer frozen.Close()
	if err := os.Remove(frozen.Name()); err != nil {
		return "", err
	}
	digest, err := listing.Pack(frozen, meter.Start(ctx, fmt.Sprintf("packing %d files", listing.Len()), listing.Bytes))
	if err != nil {
		return "", err
	}
	size, err := frozen.Seek(0, io.SeekCurrent)
	if err != nil {
		return "", err
	}
	return digest, client.Upload(ctx, digest, func() io.Reader {
		return archive.Watch(io.NewSectionReader(frozen, 0, size), meter.Start(ctx, "uploading", structs.Bytes(size)))
	})
}

// searchTheCopy points the search paths that travel with a job at its copy of what is
// uploaded, or it would find the live folder first.
func searchTheCopy(env map[string]string, listing *archive.Listing) {
	for _, name := range []string{"PATH", "PYTHONPATH"} {
		if env[name] == "" || env[name] != os.Getenv(name) {
			continue
		}
		entries := filepath.SplitList(env[name])
		for i, entry := range entries {
			if within, found := listing.Find(entry); found && filepath.IsAbs(entry) {
				entries[i] = filepath.Join("${"+structs.UploadVariable+"}", within)
			}
		}
		env[name] = strings.Join(entries, ":")
	}
}

// gitCommit names the commit that a folder is at, or nothing if git knows of none.
func gitCommit(ctx context.Context, folder string) string {
	git := func(args ...string) string {
		out, err := exec.CommandContext(ctx, "git", append([]string{"--no-optional-locks", "-C", folder}, args...)...).Output()
		if err != nil {
			return ""
		}
		return strings.TrimSpace(string(out))
	}
	commit := git("rev-parse", "--verify", "HEAD")
	if commit != "" && git("status", "--porcelain", "--", ".") != "" {
		commit += "-dirty"
	}
	return commit
}

func describeUpload(upload *structs.Upload) string {
	switch {
	case upload == nil:
		return ""
	case upload.Commit == "":
		return fmt.Sprintf("%.12s", upload.Digest)
	default:
		return fmt.Sprintf("%.12s, from git commit %s", upload.Digest, upload.Commit)
	}
}
