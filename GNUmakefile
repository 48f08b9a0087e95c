# NVML's headers mark much of their own API as deprecated.
CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations
export CGO_CFLAGS

MODULE  := github.com/muster/muster
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS := $(if $(VERSION),-X $(MODULE)/structs.Version=$(VERSION))

# How many seeds `make sim` tries.
SEEDS ?= 60
# Flags for `make bench`; `go run ./test/bench -help` lists them.
BENCH ?=

# The benchmark takes Nomad from $(NOMAD), else from PATH, else from conda-forge.
NOMAD_VERSION := 1.11.3
FETCHED_NOMAD := bin/peers/bin/nomad
NOMAD ?= $(or $(shell command -v nomad),$(FETCHED_NOMAD))

.PHONY: build run test lint cross sim traces guest training bench clean

build:
	go build -buildvcs=false -ldflags '$(LDFLAGS)' -o bin/muster ./cmd/muster

run: build
	bin/muster run --local docs/examples/hello.hcl

test:
	go test -race ./...

lint:
	golangci-lint run --allow-serial-runners

cross:
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build -buildvcs=false -ldflags '$(LDFLAGS)' -o bin/darwin-arm64/muster ./cmd/muster
	CGO_ENABLED=0 GOOS=linux GOARCH=arm64 go build -buildvcs=false -ldflags '$(LDFLAGS)' -o bin/linux-arm64/muster ./cmd/muster

sim:
	go test ./test/sim -seeds $(SEEDS)
	go test ./server/planner -run 'AnyQueues|WhatFits' -seeds $(SEEDS) -rapid.checks $(SEEDS)

traces:
	go test -count=1 -v -tags traces ./test/traces

guest:
	$(if $(MUSTER_TEST_KERNEL),,$(error set MUSTER_TEST_KERNEL to the Linux kernel image that the guest should boot))
	go test -count=1 -tags guest ./test/guest

# Needs PyTorch's python3 and torchrun, and Open MPI's mpicc and mpirun, on PATH.
training: build
	MUSTER_TEST_BINARY='$(CURDIR)/bin/muster' go test -count=1 -tags training ./test/training

bench: build $(filter $(FETCHED_NOMAD),$(NOMAD))
	go run ./test/bench -nomad '$(NOMAD)' $(BENCH)

$(FETCHED_NOMAD):
	$(if $(shell command -v micromamba),,$(error the benchmark needs Nomad $(NOMAD_VERSION): put nomad on PATH, or set NOMAD to its path, or install micromamba, which will fetch it. For Muster alone: make bench NOMAD= BENCH='-systems muster'))
	micromamba create --yes --prefix '$(CURDIR)/bin/peers' --channel conda-forge nomad=$(NOMAD_VERSION)

clean:
	rm -rf bin
