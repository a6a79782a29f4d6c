package service

import (
	"errors"
	"time"

	"rlserver/persist"
)

// backups returns nil, and why, if none can be made.
func (s *Service) backups() (*persist.Backups, error) {
	switch {
	case s.config.Disk != nil:
		return s.config.Disk.Backups, nil
	case s.config.Cluster != nil:
		return s.config.Cluster.Backups()
	}
	return nil, errors.New("there is nowhere to save to: start the server with --dir")
}

func (s *Service) backupStatus() persist.BackupStatus {
	if backups, _ := s.backups(); backups != nil {
		return backups.BackupStatus()
	}
	return persist.BackupStatus{SavedAt: s.started}
}

// Backup implements command.Host.
func (s *Service) Backup() (<-chan error, error) {
	backups, err := s.backups()
	if err != nil {
		return nil, err
	}
	done, err := backups.Save()
	if errors.Is(err, persist.ErrSaving) {
		return nil, errors.New("Background save already in progress")
	}
	return done, err
}

// LastBackup implements command.Host.
func (s *Service) LastBackup() time.Time { return s.backupStatus().SavedAt }
