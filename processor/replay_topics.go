package processor

func deadLetterTopic(app string) string     { return app + "-dlq" }
func replayedTopic(app string) string       { return app + "-replayed" }
func replayTopic(app, source string) string { return app + "-" + source + "-replay" }
