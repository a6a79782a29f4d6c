//go:build linux

// Package rawsys makes socket calls without telling the Go scheduler. With the
// scheduler's bookkeeping, the load generator would limit an unpipelined run, and
// every server would look alike.
package rawsys

import (
	"io"
	"unsafe"

	"golang.org/x/sys/unix"
)

// EpollWait returns the number of events, which is 0 if a signal interrupted it.
func EpollWait(poller int, events []unix.EpollEvent, timeoutMs int) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(poller), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), uintptr(timeoutMs), 0, 0)
	switch errno {
	case 0:
		return int(n), nil
	case unix.EINTR:
		return 0, nil
	default:
		return 0, errno
	}
}

// Receive reads at least one byte into b, or returns an error.
func Receive(fd int, b []byte) (int, error) {
	n, err := transfer(unix.SYS_RECVFROM, fd, b)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

// SendAll writes all of b to a blocking socket.
func SendAll(fd int, b []byte) error {
	for len(b) > 0 {
		n, err := transfer(unix.SYS_SENDTO, fd, b)
		if err != nil {
			return err
		}
		b = b[n:]
	}
	return nil
}

func transfer(call uintptr, fd int, b []byte) (int, error) {
	for {
		n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), 0, 0, 0)
		if errno == 0 {
			return int(n), nil
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}
