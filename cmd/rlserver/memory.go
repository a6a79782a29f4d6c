package main

import (
	"fmt"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// memoryCap returns --maxmemory, or its default.
func (o *options) memoryCap() (int64, error) {
	if o.MaxMemory != nil {
		return int64(*o.MaxMemory), nil
	}
	size, err := memlimit.ApplyRatio(memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem), 0.75)()
	if err != nil {
		return 0, fmt.Errorf("cannot tell how much memory there is, so set --maxmemory: %w", err)
	}
	return int64(size), nil
}

const (
	// workingBytes is about what the process needs besides its keys: code, buffers,
	// scripts and Pebble.
	workingBytes = 48 << 20
	// replicationBytes is what a node needs on top: larger memtables, the latest
	// entries of its logs, and those on their way to a peer or the disk.
	replicationBytes = 64 << 20
)

// keysShare returns how much of a cap on the process its keys may take.
func (o *options) keysShare(memoryCap int64) int64 {
	kept := int64(workingBytes)
	if o.ClusterAddr != "" {
		kept += replicationBytes
	}
	return memoryCap - min(memoryCap/4, kept)
}
