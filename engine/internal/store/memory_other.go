//go:build !unix

package store

// Without mmap the pool lives on the Go heap, and keeps its memory while it is reachable.

func mapMemory(size int) ([]byte, error) { return make([]byte, size), nil }
func releaseMemory([]byte)               {}
func unmapMemory([]byte)                 {}
