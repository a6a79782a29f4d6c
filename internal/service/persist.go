package service

import "fmt"

// Persist implements command.Host. A cluster has nothing to wait for, since it
// commits before every reply.
func (s *Service) Persist() error {
	if s.config.Disk == nil {
		return nil
	}
	if err := s.config.Disk.WaitDurable(); err != nil {
		return fmt.Errorf("the disk is failing: %w", err)
	}
	return nil
}
