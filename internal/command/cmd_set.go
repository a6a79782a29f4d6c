package command

func setCommands() []*command { return nil }
