package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/hashicorp/go-msgpack/v2/codec"

	"github.com/muster/muster/structs"
)

const (
	nomadCoreMHz    = 3000
	nomadDatacenter = "dc1"
	// nomadRPCByte opens a connection for plain RPC.
	nomadRPCByte = 0x01
)

// registerNomadNodes makes the calls with which a Nomad client joins, and no
// others: the nodes are then ready, and silent.
func registerNomadNodes(ctx context.Context, leader netip.AddrPort, nodes int) error {
	return inParallel(ctx, nodes, func(ctx context.Context, _, n int) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", leader.String())
		if err != nil {
			return err
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		if _, err := conn.Write([]byte{nomadRPCByte}); err != nil {
			return err
		}
		handle := &codec.MsgpackHandle{}
		rpc := nomadRPC{codec.NewEncoder(conn, handle), codec.NewDecoder(conn, handle)}
		id, secret := uuid(), uuid()
		if err := rpc.call("Node.Register", object{"Node": nomadNode(n, id, secret)}); err != nil {
			return err
		}
		return rpc.call("Node.UpdateStatus", object{"NodeID": id, "Status": "ready", "AuthToken": secret})
	})
}

type nomadRPC struct {
	*codec.Encoder
	*codec.Decoder
}

// call sends a header and a body, and is answered with the same.
func (r nomadRPC) call(method string, body object) error {
	body["Region"] = "global"
	if err := errors.Join(r.Encode(object{"ServiceMethod": method, "Seq": 0}), r.Encode(body)); err != nil {
		return fmt.Errorf("%s: %w", method, err)
	}
	var header struct{ Error string }
	var reply struct{}
	if err := errors.Join(r.Decode(&header), r.Decode(&reply)); err != nil {
		return fmt.Errorf("%s: %w", method, err)
	}
	if header.Error != "" {
		return fmt.Errorf("%s: %s", method, header.Error)
	}
	return nil
}

func nomadNode(n int, id, secret string) object {
	var numa []byte
	var cores, gpus []object
	for node := range nodeNUMA {
		numa = append(numa, byte(node))
	}
	for core := range nodeCPUs {
		node := core * nodeNUMA / nodeCPUs
		cores = append(cores, object{"ID": core, "NodeID": node, "SocketID": node, "Grade": true, "BaseSpeed": nomadCoreMHz})
	}
	for range nodeGPUs {
		gpus = append(gpus, object{"ID": "GPU-" + uuid(), "Healthy": true})
	}
	return object{
		"ID": id, "SecretID": secret, "Name": nodeName(n), "Datacenter": nomadDatacenter, "Status": "initializing",
		"Attributes":        object{"kernel.name": "linux", "nomad.version": "1.11.3", "driver.raw_exec": "1"},
		"Drivers":           object{"raw_exec": object{"Detected": true, "Healthy": true}},
		"ReservedResources": object{},
		"NodeResources": object{
			"Processors": object{"Topology": object{"Nodes": numa, "Cores": cores}},
			"Memory":     object{"MemoryMB": int(nodeMemory / structs.MiB)},
			"Disk":       object{"DiskMB": int(structs.TiB / structs.MiB)},
			"Devices":    []object{{"Vendor": "nvidia", "Type": "gpu", "Name": gpuModel, "Instances": gpus}},
			// Without a network, every job blocks.
			"Networks": []object{{"Mode": "host", "Device": "lo", "IP": "127.0.0.1", "CIDR": "127.0.0.1/32", "MBits": 1000}},
		},
	}
}

func uuid() string {
	var b [16]byte
	rand.Read(b[:])
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
