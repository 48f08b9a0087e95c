package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/local"
	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
)

// runLocal runs one job on a cluster that lives only as long as it does.
func runLocal(cmd *cobra.Command, spec *structs.JobSpec, upload string, openCLCPU bool, attend attendant) error {
	// Left alone, each of these would end the process before it had cleaned up.
	// Once SIGPIPE is caught, a closed pipe is an error from a write.
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(interrupts, syscall.SIGHUP)
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	console := newConsole(cmd)
	logger := slog.New(slog.NewTextHandler(console.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	config := local.Config{Ephemeral: true, OpenCLCPU: openCLCPU, Storage: localStorage(logger), Logger: logger}
	if upload != "" {
		copies, err := openCopies()
		if err != nil {
			return fmt.Errorf("there is no place for the job's copy of %s (%w): set XDG_STATE_HOME to a folder that you can write in", upload, err)
		}
		defer closeCopies(copies, console)
		config.Copies = copies.Name()
	}
	cluster, err := local.Start(cmd.Context(), config)
	if err != nil {
		return err
	}
	defer func() {
		if err := cluster.Close(); err != nil {
			console.Notify("cannot clean up: %v", err)
		}
	}()
	client, err := sdk.New(cluster.Admin)
	if err != nil {
		return err
	}
	defer client.Close()
	warnOfNode(cmd.Context(), client, console)
	if err := sendUpload(cmd, client, upload, spec); err != nil {
		return err
	}
	submitted, err := client.SubmitIfFits(cmd.Context(), spec)
	if err != nil {
		return err
	}

	ctx, abandon := context.WithCancelCause(context.WithoutCancel(cmd.Context()))
	defer abandon(nil)
	go func() { abandon(cluster.Wait(ctx)) }()
	go func() { abandon(stopOnInterrupt(ctx, client, console, submitted.ID, interrupts)) }()
	printNotices(console, submitted)
	err = attend(ctx, client, console, submitted.ID, spec)
	if errors.Is(err, syscall.EPIPE) {
		return exitCode(128 + syscall.SIGPIPE) // as any program ends in "| head"
	}
	return err
}

// warnOfNode says what this machine does not enforce, since there is no lasting
// cluster to ask.
func warnOfNode(ctx context.Context, client *sdk.Client, console *render.Console) {
	for node, err := range client.Nodes(ctx) {
		if lacks := unenforced(&node); err == nil && lacks != "" {
			console.Notify("not enforced here: %s (`muster doctor` says why)", lacks)
		}
	}
}

// stopOnInterrupt stops the job at the first interrupt. It returns at the second,
// with the error that gives up waiting for the job.
func stopOnInterrupt(ctx context.Context, client *sdk.Client, console *render.Console, id structs.JobID, interrupts <-chan os.Signal) error {
	for stopped := false; ; stopped = true {
		select {
		case <-ctx.Done():
			return nil
		case <-interrupts:
		}
		if stopped {
			console.Notify("killing the job")
			return exitCode(exitInterrupted)
		}
		console.Notify("stopping the job, which has its grace to finish: Ctrl-C again kills it")
		if _, err := client.Stop(ctx, sdk.Ref(id)); err != nil {
			return err
		}
	}
}
