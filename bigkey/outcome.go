package bigkey

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"
)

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

const auditVersion = 1

// auditLine is a line of the audit log.
type auditLine struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Outcome Result    `json:"outcome"`
	Reason  string    `json:"reason,omitempty"`
	nameFields
	DB       int    `json:"db"`
	Node     string `json:"node,omitempty"`
	Master   string `json:"master,omitempty"`
	Type     string `json:"type,omitempty"`
	Bytes    *int64 `json:"bytes"`
	Elements *int64 `json:"elements"`
	Backup   string `json:"backup,omitempty"`
}

// audit writes a line in one call, and syncs it to disk if it is about a deletion.
func audit(log io.Writer, o Outcome, backupFile string) error {
	if log == nil {
		return nil
	}
	k := o.Key
	line := auditLine{
		Version: auditVersion, Time: time.Now().UTC(), Outcome: o.Result, Reason: o.Reason, nameFields: encodeName(k.Name),
		DB: k.DB, Node: k.Node, Master: k.Master, Type: k.Type, Bytes: k.Bytes, Elements: k.Elements,
	}
	deleting := o.Result != Left && o.Result != Skipped
	if deleting {
		line.Backup = backupFile
	}
	err := json.NewEncoder(log).Encode(line)
	if file, ok := log.(*os.File); ok && deleting {
		if info, _ := file.Stat(); info != nil && info.Mode().IsRegular() {
			err = cmp.Or(err, file.Sync())
		}
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errAudit, err)
	}
	return nil
}
