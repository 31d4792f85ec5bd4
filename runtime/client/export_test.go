package client

func init() { checkPasses = true }
