package service

import (
	"maps"
	"strconv"

	"rlserver/engine"
)

// Settings implements command.Host.
func (s *Service) Settings() map[string]string {
	settings := map[string]string{
		"appendonly":       "no",
		"databases":        strconv.Itoa(engine.Databases),
		"maxclients":       strconv.Itoa(s.config.MaxClients),
		"maxmemory":        strconv.FormatInt(s.config.MaxMemory, 10),
		"maxmemory-policy": "noeviction",
		"save":             "",
		"timeout":          "0",
	}
	maps.Copy(settings, s.config.Settings)
	return settings
}
