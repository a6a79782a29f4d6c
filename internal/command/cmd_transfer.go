package command

func transferCommands() []*command { return nil }
