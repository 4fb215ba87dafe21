package bigkey

// Result is what became of a key.
type Result string

// The results.
const (
	// Unlinked keys are gone.
	Unlinked Result = "unlinked"
	// Restored keys are back.
	Restored Result = "restored"
	// Skipped keys were ruled out by the options, and are untouched.
	Skipped Result = "skipped"
	// Left keys were asked for, but are untouched.
	Left Result = "left"
	// Unfinished keys may be gone, or partly so; after a restore, they may be back.
	Unfinished Result = "unfinished"

	// started is only for the audit log, which must show a key even if the process dies over it.
	started Result = "started"
)

// Outcome is a key, what became of it, and why.
type Outcome struct {
	Key    Key
	Result Result
	// Reason is printable text, and empty for a key that went as asked.
	Reason string
}
