//go:build unix

package store

import "golang.org/x/sys/unix"

func mapMemory(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

// releaseMemory lets the system take back the memory behind b. The system rounds
// the length up to its own pages, so b must be whole ones.
func releaseMemory(b []byte) { _ = unix.Madvise(b, unix.MADV_DONTNEED) }

// unmapMemory can fail only for bytes that mapMemory did not return.
func unmapMemory(b []byte) { _ = unix.Munmap(b) }
