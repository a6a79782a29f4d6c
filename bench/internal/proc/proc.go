//go:build linux

// Package proc starts the servers under test, each pinned to its cores, and reads
// what the kernel knows of them.
package proc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sys/unix"

	"rlserver/internal/freeport"
)

const startTimeout = time.Minute

// A Program is a server that takes --port.
type Program struct {
	Name string
	Path string
	Args []string
	// Each process gets a new working directory Under this one, with Files in it.
	Under string
	Files map[string][]byte
	// Env, if it is set, returns the whole environment of a server that takes its port from there.
	Env func(port int) []string
	// NoPing is set for a server that cannot answer PING. It is ready once it listens.
	NoPing bool
}

// With returns the program with more arguments.
func (p Program) With(args ...string) Program {
	p.Args = slices.Concat(p.Args, args)
	return p
}

// A Process is a running Program.
type Process struct {
	Port int
	// Client is for setting up and inspecting, not for load.
	Client *redis.Client

	program Program
	port    *freeport.Port
	cores   []int
	dir     string
	cmd     *exec.Cmd
	output  bytes.Buffer
	exited  chan struct{}
}

// SharesCore reports whether the process may run on the load generator's core too.
func (s *Process) SharesCore() bool { return len(s.cores) > 1 }

// Start runs the program on some cores, and waits until it answers.
func (p Program) Start(ctx context.Context, cores []int) (_ *Process, err error) {
	if p.Path, err = exec.LookPath(p.Path); err != nil {
		return nil, err
	}
	if p.Path, err = filepath.Abs(p.Path); err != nil {
		return nil, err
	}
	port, err := freeport.Reserve()
	if err != nil {
		return nil, err
	}
	s := &Process{Port: port.Number, program: p, port: port, cores: cores}
	if err := s.makeDir(); err != nil {
		port.Release()
		return nil, err
	}
	return s, s.run(ctx)
}

func (s *Process) makeDir() (err error) {
	if s.dir, err = os.MkdirTemp(s.program.Under, "bench-"); err != nil {
		return err
	}
	for name, contents := range s.program.Files {
		path := filepath.Join(s.dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, contents, 0o600))
	}
	return err
}

func (s *Process) run(ctx context.Context) error {
	s.exited = make(chan struct{})
	s.cmd = exec.CommandContext(ctx, s.program.Path, append([]string{"--port", strconv.Itoa(s.Port)}, s.program.Args...)...)
	s.cmd.Dir, s.cmd.Stdout, s.cmd.Stderr = s.dir, &s.output, &s.output
	if s.program.Env != nil {
		s.cmd.Env = s.program.Env(s.Port)
	}
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := onCores(s.cores, s.cmd.Start); err != nil {
		return err
	}
	go func() {
		_ = s.cmd.Wait() // it is killed in the end, so there is always an error
		close(s.exited)
	}()

	addr := s.port.Addr()
	s.Client = redis.NewClient(&redis.Options{Addr: addr, Protocol: 2, ReadTimeout: startTimeout})
	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); {
		if listening(ctx, addr) && (s.program.NoPing || s.Client.Ping(ctx).Err() == nil) {
			return nil
		}
		select {
		case <-s.exited:
			deadline = time.Now()
		case <-time.After(2 * time.Millisecond):
		}
	}
	s.Stop()
	return fmt.Errorf("%s did not start:\n%s", s.program.Name, &s.output)
}

// Restart kills the process, and returns how long another takes to answer in its place.
func (s *Process) Restart(ctx context.Context) (time.Duration, error) {
	s.kill()
	start := time.Now()
	err := s.run(ctx)
	return time.Since(start), err
}

func listening(ctx context.Context, addr string) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	return err == nil && conn.Close() == nil
}

// Signal sends the process a signal.
func (s *Process) Signal(signal os.Signal) error { return s.cmd.Process.Signal(signal) }

// Stop kills the process, and deletes what it wrote.
func (s *Process) Stop() {
	s.kill()
	s.port.Release()
	_ = os.RemoveAll(s.dir) // what is left does no harm
}

func (s *Process) kill() {
	_ = errors.Join(s.Client.Close(), s.cmd.Process.Kill()) // it may have died already
	<-s.exited
}

// CPU returns the processor time that the process has used, in and out of the kernel.
func (s *Process) CPU() (time.Duration, error) {
	const schedClock = 2 // as clock_getcpuclockid(3) builds it
	var t unix.Timespec
	err := unix.ClockGettime(int32(^s.cmd.Process.Pid<<3|schedClock), &t)
	return time.Duration(t.Nano()), err
}

// Resident returns the bytes of memory that the process has.
func (s *Process) Resident() (int64, error) {
	kib, err := s.procField("smaps_rollup", "Rss") // unlike statm, this is exact
	return kib << 10, err
}

// Written returns the bytes that the process has written, to files and to its peers.
func (s *Process) Written() (int64, error) { return s.procField("io", "wchar") }

// Descriptors returns how many files and sockets the process has open.
func (s *Process) Descriptors() (int64, error) {
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.cmd.Process.Pid))
	return int64(len(entries)), err
}

// DiskUsage returns the space taken by the files in a directory under the process's own.
func (s *Process) DiskUsage(dir string) (total int64, err error) {
	const blockBytes = 512
	dir = filepath.Join(s.dir, dir)
	files, err := os.ReadDir(dir)
	for _, file := range files {
		var stat unix.Stat_t
		if err := unix.Stat(filepath.Join(dir, file.Name()), &stat); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
		total += stat.Blocks * blockBytes
	}
	return total, err
}

func (s *Process) procField(file, name string) (n int64, err error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", s.cmd.Process.Pid, file))
	if err != nil {
		return 0, err
	}
	_, field, _ := bytes.Cut(text, []byte("\n"+name+":"))
	_, err = fmt.Sscan(string(field), &n)
	return n, err
}
