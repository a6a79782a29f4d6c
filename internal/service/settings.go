package service

import (
	"maps"
	"strconv"

	"rlserver/engine"
)

// Settings implements command.Host.
func (s *Service) Settings() map[string]string {
	settings := map[string]string{
		"appendonly":                "no",
		"databases":                 strconv.Itoa(engine.Databases),
		"latency-monitor-threshold": "0",
		"latency-tracking":          "no",
		"maxclients":                strconv.Itoa(s.config.MaxClients),
		"maxmemory":                 strconv.FormatInt(s.config.MaxMemory, 10),
		"maxmemory-policy":          "noeviction",
		"save":                      "",
		"slowlog-log-slower-than":   "-1",
		"timeout":                   "0",
	}
	maps.Copy(settings, s.config.Settings)
	return settings
}
