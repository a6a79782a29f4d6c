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
	size, err := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)()
	if err != nil {
		return 0, fmt.Errorf("cannot tell how much memory there is, so set --maxmemory: %w", err)
	}
	return o.defaultCap(int64(size)), nil
}

// defaultCap is three quarters of the memory that there is. Where that is little, it
// is less, so that what the process may take past its cap still fits. The executable
// needs no room, since the kernel can reclaim it.
func (o *options) defaultCap(size int64) int64 {
	headroom := int64(48 << 20)
	if o.ClusterAddr != "" {
		headroom = 96 << 20
	}
	return max(size/4, size-max(size/4, headroom))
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
